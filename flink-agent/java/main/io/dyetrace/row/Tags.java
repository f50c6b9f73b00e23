package io.dyetrace.row;

import io.dyetrace.send.Buffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/** The tags of the row format in docs/events.md, and the bounds on what one row may take. */
final class Tags {
    static final int NULL = 0;
    static final int FALSE = 1;
    static final int TRUE = 2;
    static final int TINYINT = 3;
    static final int SMALLINT = 4;
    static final int INT = 5;
    static final int BIGINT = 6;
    static final int FLOAT = 7;
    static final int DOUBLE = 8;
    static final int DECIMAL = 9;
    static final int STRING = 10;
    static final int BYTES = 11;
    static final int DATE = 12;
    static final int TIME = 13;
    static final int TIMESTAMP = 14;
    static final int TIMESTAMP_LTZ = 15;
    static final int ARRAY = 16;
    static final int MAP = 17;
    static final int ROW = 18;
    static final int MASKED = 19;
    static final int OPAQUE = 20;

    /** A value that would take a row past this is cut. An event's three rows then fit its three-byte length. */
    static final int MAX_ROW_BYTES = 256 * 1024;

    private static final int MAX_OPAQUE_CHARS = 1024;
    private static final int CUT_BYTES = 64;

    private Tags() {}

    static void opaque(Buffer out, String text) {
        int limit = out.size() > MAX_ROW_BYTES ? CUT_BYTES : MAX_OPAQUE_CHARS;
        String bounded = text.length() > limit ? text.substring(0, limit) + "…" : text;
        out.putByte(OPAQUE).putSized(bounded.getBytes(StandardCharsets.UTF_8));
    }

    /** Writes a STRING or BYTES, or its start if the row has no room for it. */
    static void sized(Buffer out, int tag, byte[] bytes) {
        if (bytes.length <= CUT_BYTES || out.size() + bytes.length <= MAX_ROW_BYTES) {
            out.putByte(tag).putSized(bytes);
            return;
        }
        byte[] start = Arrays.copyOf(bytes, Math.min(bytes.length, MAX_OPAQUE_CHARS));
        opaque(out, (tag == STRING ? new String(start, StandardCharsets.UTF_8) : Arrays.toString(start)) + "…");
    }

    /** Starts an ARRAY, MAP or ROW. {@link #endNested} takes what this returns. */
    static int beginNested(Buffer out, int tag) {
        return out.putByte(tag).beginSized();
    }

    /** Takes its values back if the row has no room for them. */
    static void endNested(Buffer out, int start) {
        if (out.size() <= MAX_ROW_BYTES) {
            out.endSized(start);
        } else {
            out.truncate(start - 2);
            opaque(out, "[…]");
        }
    }

    /** Writes one of Java's own scalars under its own tag. False for any other object. */
    static boolean scalar(Buffer out, Object value) {
        if (value == null) {
            out.putByte(NULL);
        } else if (value instanceof Integer) {
            out.putByte(INT).putInt((Integer) value);
        } else if (value instanceof Long) {
            out.putByte(BIGINT).putLong((Long) value);
        } else if (value instanceof Double) {
            out.putByte(DOUBLE).putLong(Double.doubleToLongBits((Double) value));
        } else if (value instanceof Boolean) {
            out.putByte((Boolean) value ? TRUE : FALSE);
        } else if (value instanceof Float) {
            out.putByte(FLOAT).putInt(Float.floatToIntBits((Float) value));
        } else if (value instanceof Short) {
            out.putByte(SMALLINT).putByte((Short) value).putByte((Short) value >> 8);
        } else if (value instanceof Byte) {
            out.putByte(TINYINT).putByte((Byte) value);
        } else if (value instanceof String) {
            sized(out, STRING, ((String) value).getBytes(StandardCharsets.UTF_8));
        } else {
            return false;
        }
        return true;
    }
}
