package io.dyetrace.launch;

import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;

/** Cuts a script into the statements that Flink takes one at a time. */
final class Script {
    private static final Pattern SET_START = words("(EXECUTE|EXPLAIN|COMPILE)\\b.*\\bSTATEMENT\\s+SET\\s+BEGIN\\b.*");
    private static final Pattern CLIENT_SET_START = words("BEGIN\\s+STATEMENT\\s+SET");
    private static final Pattern SET_END = words("END");

    private Script() {}

    /** A statement set, in either of its spellings, is one statement. */
    static List<Statement> split(String script) {
        String code = withoutComments(script);
        List<Statement> statements = new ArrayList<>();
        int setStart = -1;
        int setBody = -1;
        for (int from = 0; from < code.length(); ) {
            int end = nextSemicolon(code, from);
            String piece = code.substring(from, end).trim();
            int start = code.indexOf(piece, from);
            from = end + 1;
            if (piece.isEmpty()) {
                continue;
            }
            if (setStart >= 0) {
                if (SET_END.matcher(piece).matches()) {
                    statements.add(statementSet(code, setStart, setBody, end));
                    setStart = -1;
                }
            } else if (CLIENT_SET_START.matcher(piece).matches()) {
                setStart = start;
                setBody = from;
            } else if (SET_START.matcher(piece).matches()) {
                setStart = start;
                setBody = start;
            } else {
                statements.add(new Statement(code, start, end));
            }
        }
        if (setStart >= 0) {
            statements.add(statementSet(code, setStart, Math.min(setBody, code.length()), code.length()));
        }
        return statements;
    }

    /** {@code BEGIN STATEMENT SET;} is known to Flink's SQL client alone. */
    private static Statement statementSet(String code, int start, int body, int end) {
        Statement set = new Statement(code, start, end);
        if (body > start) {
            set.replace(0, body - start, "EXECUTE STATEMENT SET BEGIN ");
        }
        return set;
    }

    /** Blanks comments out, so that every place stays the same. Hints stay. */
    private static String withoutComments(String script) {
        StringBuilder code = new StringBuilder(script.replace('\uFEFF', ' '));
        for (int at = 0; at < script.length(); ) {
            int end = endOfToken(script, at);
            boolean comment = script.startsWith("--", at) || script.startsWith("//", at)
                    || (script.startsWith("/*", at) && !script.startsWith("/*+", at));
            for (; comment && at < end; at++) {
                if (script.charAt(at) != '\n') {
                    code.setCharAt(at, ' ');
                }
            }
            at = end;
        }
        return code.toString();
    }

    private static int nextSemicolon(String code, int from) {
        int at = from;
        while (at < code.length() && code.charAt(at) != ';') {
            at = endOfToken(code, at);
        }
        return at;
    }

    /** The end of the quoted text or comment that starts at {@code at}, or else of one character. */
    static int endOfToken(String text, int at) {
        char first = text.charAt(at);
        if (first == '\'' || first == '`' || first == '"') {
            int end = after(text, String.valueOf(first), at + 1);
            while (end < text.length() && text.charAt(end) == first) {
                end = after(text, String.valueOf(first), end + 1);
            }
            return end;
        }
        if (text.startsWith("--", at) || text.startsWith("//", at)) {
            return after(text, "\n", at);
        }
        return text.startsWith("/*", at) && !text.startsWith("/*+", at) ? after(text, "*/", at + 2) : at + 1;
    }

    private static int after(String text, String closer, int from) {
        int found = text.indexOf(closer, from);
        return found < 0 ? text.length() : found + closer.length();
    }

    private static Pattern words(String regex) {
        return Pattern.compile(regex, Pattern.CASE_INSENSITIVE | Pattern.DOTALL);
    }
}
