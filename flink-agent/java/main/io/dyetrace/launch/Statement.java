package io.dyetrace.launch;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** One statement's text, which can be edited and still be traced back to its place in the script. */
final class Statement {
    /** What comes before a literal that names a file. */
    private static final Pattern BEFORE_PATH = Pattern.compile(
            "'path'\\s*=\\s*(?=')|(?i:\\b(JAR|(EXECUTE|COMPILE)\\s+PLAN)\\s+)(?=')");
    private static final Pattern ABSOLUTE = Pattern.compile("'(/|[A-Za-z][A-Za-z0-9+.-]*:/)");

    private final String script;
    private final int start;
    private final StringBuilder text;
    /** Each edit's offset, and the lengths of what it removed and put in, in order. */
    private final List<int[]> edits = new ArrayList<>();

    Statement(String script, int start, int end) {
        this.script = script;
        this.start = start;
        this.text = new StringBuilder(script.substring(start, end));
    }

    String text() {
        return text.toString();
    }

    void replace(int from, int to, String replacement) {
        text.replace(from, to, replacement);
        edits.add(new int[] {from, to - from, replacement.length()});
    }

    void resolvePaths(Path directory) {
        String folder = directory.toString().replace("'", "''") + "/";
        String current = text();
        for (int at = 0; at < current.length(); at = Script.endOfToken(current, at)) {
            Matcher before = BEFORE_PATH.matcher(current).useTransparentBounds(true).region(at, current.length());
            if (before.lookingAt() && !ABSOLUTE.matcher(current).region(before.end(), current.length()).lookingAt()) {
                replace(before.end() + 1, before.end() + 1, folder);
                current = text();
            }
        }
    }

    /** The script's line and column, from 1, of a line and column of {@link #text}. */
    int[] placeInScript(int line, int column) {
        int offset = 0;
        for (int skipped = 1; skipped < line && text.indexOf("\n", offset) >= 0; skipped++) {
            offset = text.indexOf("\n", offset) + 1;
        }
        offset = Math.min(offset + Math.max(column, 1) - 1, text.length());
        for (int i = edits.size() - 1; i >= 0; i--) {
            int[] edit = edits.get(i);
            if (offset > edit[0]) {
                offset = offset < edit[0] + edit[2] ? edit[0] : offset - edit[2] + edit[1];
            }
        }
        String before = script.substring(0, start + offset);
        int lines = (int) before.chars().filter(c -> c == '\n').count();
        return new int[] {lines + 1, before.length() - before.lastIndexOf('\n')};
    }
}
