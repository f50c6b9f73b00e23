package io.dyetrace.source;

import java.nio.charset.StandardCharsets;

/** Something that a format could not read. */
final class Fault {
    static final String SKIPPED_ROW = "skipped-row";
    static final String NULLED_FIELD = "nulled-field";
    static final String EXCEPTION = "exception";

    private static final int EXCERPT_LENGTH = 200;

    final String errorClass;
    /** For a nulled field, the value. */
    final String text;
    /** The nulled field's name, where the format tells it. */
    final String column;

    long offset;
    /** How many rows its split had before it. */
    long rowsBefore;

    private Fault(String errorClass, String text, String column) {
        this.errorClass = errorClass;
        this.text = text;
        this.column = column;
    }

    static Fault nulled(String column, String value) {
        return new Fault(NULLED_FIELD, excerpt(value), column);
    }

    static Fault skipped(String reason) {
        return new Fault(SKIPPED_ROW, reason, null);
    }

    /** Null for a blank message, which holds no row to lose. */
    static Fault skipped(byte[] message, int start, int length) {
        String text = new String(message, start, Math.min(length, 4 * EXCERPT_LENGTH), StandardCharsets.UTF_8);
        return text.isBlank() ? null : skipped("the format could not read " + excerpt(text.strip()));
    }

    static Fault thrown(Throwable thrown) {
        return new Fault(EXCEPTION, describe(thrown), null);
    }

    /** The first lines of the root cause and of its nearest wrapper, which names the field or shows the message. */
    static String describe(Throwable thrown) {
        Throwable outer = null;
        Throwable root = thrown;
        for (int depth = 0; root.getCause() != null && depth < 16; depth++) {
            outer = root;
            root = root.getCause();
        }
        boolean adds = outer != null && !firstLine(outer).contains(firstLine(root));
        return adds ? firstLine(outer) + " " + firstLine(root) : firstLine(root);
    }

    private static String firstLine(Throwable thrown) {
        String line =
                (thrown.getMessage() == null ? thrown.toString() : thrown.getMessage()).lines().findFirst().orElse("");
        return line.length() > EXCERPT_LENGTH ? line.substring(0, EXCERPT_LENGTH) + "…" : line;
    }

    private static String excerpt(String text) {
        return text.length() > EXCERPT_LENGTH ? '"' + text.substring(0, EXCERPT_LENGTH) + "\"…" : '"' + text + '"';
    }
}
