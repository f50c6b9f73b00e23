package io.dyetrace.source;

/**
 * Where some consecutive rows of a file came from, and their text. Pages are used again and hold no object per row,
 * because whatever lives while Flink reads ahead is copied by the garbage collector.
 */
final class Page {
    private static final int ROWS = 256;
    private static final int TEXT = 32 * 1024;

    final long[] lines = new long[ROWS];
    final int[] parts = new int[ROWS];
    /** A row's text runs from its bound to the next. */
    final int[] bounds = new int[ROWS + 1];
    /** A format has its text as one or the other. */
    byte[] bytes = {};

    char[] chars = {};
    int rows;
    Page next;

    boolean hasRoom(int byteCount, int charCount) {
        return rows < ROWS && (byteCount == 0 || byteCount <= bytes.length - bounds[rows])
                && (charCount == 0 || charCount <= chars.length - bounds[rows]);
    }

    /** Empties it, with room for at least this text. */
    void reset(int byteCount, int charCount) {
        rows = 0;
        next = null;
        if (byteCount > bytes.length || bytes.length > TEXT) {
            bytes = new byte[Math.max(byteCount, TEXT)];
        }
        if (charCount > chars.length || chars.length > TEXT) {
            chars = new char[Math.max(charCount, TEXT)];
        }
    }

    /** Returns where the row's text goes. */
    int add(long line, int part, int length) {
        int start = bounds[rows];
        lines[rows] = line;
        parts[rows] = part;
        bounds[++rows] = start + length;
        return start;
    }
}
