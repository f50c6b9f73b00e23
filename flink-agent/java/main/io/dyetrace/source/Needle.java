package io.dyetrace.source;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Map;

/**
 * A dye's value, to look for in the text of a row. Reading each row again would double the cost of parsing, so only
 * those that may hold the value are.
 */
final class Needle {
    private static final VarHandle WORDS = MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);
    private static final long LOW_BITS = 0x0101010101010101L;
    private static final long HIGH_BITS = 0x8080808080808080L;
    private static final int NONE = -1;

    private final char[] chars;
    private final byte[] bytes;
    private final boolean number;
    private final int escape;
    /** In JSON, most characters have no escape but their code. */
    private final boolean onlyCodesHideIt;

    private Needle(String text, boolean number, int escape, boolean onlyCodesHideIt) {
        chars = text.toCharArray();
        bytes = text.getBytes(StandardCharsets.UTF_8);
        this.number = number;
        this.escape = escape;
        this.onlyCodesHideIt = onlyCodesHideIt;
    }

    /** Takes a string or an integer, and the format's options without their prefix. Null if looking cannot tell. */
    static Needle of(Object value, String format, Map<String, String> options) {
        boolean number = value instanceof Number;
        // Zeros may come between a sign and the digits.
        String text = number ? value.toString().replace("-", "") : value.toString();
        if (text.isEmpty() || text.contains(options.getOrDefault("quote-character", "\""))) {
            return null;
        }
        if (!format.equals("csv")) {
            return new Needle(text, number, '\\', text.chars().noneMatch(c -> c < ' ' || c == '/' || c == '\\'));
        }
        int escape = options.containsKey("escape-character") ? options.get("escape-character").charAt(0) : NONE;
        return escape > Byte.MAX_VALUE ? null : new Needle(text, number, escape, false);
    }

    /** Tries eight places at a time for its first and last bytes, and for an escape. */
    boolean mayBeIn(byte[] text, int start, int end) {
        int last = bytes.length - 1;
        long firsts = LOW_BITS * (bytes[0] & 0xFF);
        long lasts = LOW_BITS * (bytes[last] & 0xFF);
        long escapes = LOW_BITS * (escape & 0xFF);
        int at = start;
        for (; at <= end - last - Long.BYTES; at += Long.BYTES) {
            long word = (long) WORDS.get(text, at);
            long hits = zeros(word ^ firsts | (long) WORDS.get(text, at + last) ^ lasts) | zeros(word ^ escapes);
            for (; hits != 0; hits &= hits - 1) {
                if (mayBeAt(text, at + Long.numberOfTrailingZeros(hits) / Byte.SIZE, start, end)) {
                    return true;
                }
            }
        }
        for (; at < end; at++) {
            if (mayBeAt(text, at, start, end)) {
                return true;
            }
        }
        return false;
    }

    /** Sets the high bit of each byte that is zero, and perhaps of some after it. */
    private static long zeros(long word) {
        return (word - LOW_BITS) & ~word & HIGH_BITS;
    }

    private boolean mayBeAt(byte[] text, int at, int start, int end) {
        if ((text[at] & 0xFF) == escape && (!onlyCodesHideIt || (at + 1 < end && text[at + 1] == 'u'))) {
            return true;
        }
        int after = at + bytes.length;
        return after <= end
                && text[at] == bytes[0]
                && Arrays.equals(text, at, after, bytes, 0, bytes.length)
                && standsAlone(at > start ? text[at - 1] : NONE, after < end ? text[after] : NONE);
    }

    boolean mayBeIn(char[] text, int start, int end) {
        int last = chars.length - 1;
        char firstChar = chars[0];
        char lastChar = chars[last];
        for (int at = start; at < end - last; at++) {
            int after = at + chars.length;
            if ((text[at] ^ firstChar | text[at + last] ^ lastChar) == 0
                    && Arrays.equals(text, at, at + last, chars, 0, last)
                    && standsAlone(at > start ? text[at - 1] : NONE, after < end ? text[after] : NONE)) {
                return true;
            }
        }
        for (int at = start; escape != NONE && at < end; at++) {
            if (text[at] == escape) {
                return true;
            }
        }
        return false;
    }

    /** False for digits that are part of a larger number. */
    private boolean standsAlone(int before, int after) {
        return !number || ((before < '1' || before > '9') && (after < '0' || after > '9'));
    }
}
