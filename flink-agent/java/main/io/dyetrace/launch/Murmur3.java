package io.dyetrace.launch;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** The 128-bit MurmurHash3 with seed 0, by which Flink turns a uid into an id, run backwards. */
final class Murmur3 {
    private static final long C1 = 0x87c37b91114253d5L;
    private static final long C2 = 0x4cf5ad432745937fL;
    private static final long ADD1 = 0x52dce729;
    private static final long ADD2 = 0x38495ab5;
    private static final long UNDO_C1 = inverse(C1);
    private static final long UNDO_C2 = inverse(C2);
    private static final long UNDO_5 = inverse(5);
    private static final long NOT_ASCII = 0x8080808080808080L;
    private static final long PREFIX =
            ByteBuffer.wrap("dyetrace".getBytes(US_ASCII)).order(ByteOrder.LITTLE_ENDIAN).getLong();
    private static final int LENGTH = 32;

    private Murmur3() {}

    /**
     * A text of two blocks. Whatever the first is, one second block gives the hash; first blocks are tried until that
     * one is ASCII, which takes about 65,000.
     */
    static String textWithHash(long hash1, long hash2) {
        long end2 = unmix(hash2 - hash1);
        long end1 = unmix(hash1 - (hash2 - hash1));
        end2 -= end1;
        end1 = (end1 - end2) ^ LENGTH;
        end2 ^= LENGTH;
        long middle1 = Long.rotateLeft(Long.rotateLeft(PREFIX * C1, 31) * C2, 27) * 5 + ADD1;
        for (long attempt = 0; ; attempt++) {
            long letters = letters(attempt);
            long middle2 = (Long.rotateLeft(Long.rotateLeft(letters * C2, 33) * C1, 31) + middle1) * 5 + ADD2;
            long mixed1 = Long.rotateRight((end1 - ADD1) * UNDO_5 - middle2, 27) ^ middle1;
            long mixed2 = Long.rotateRight((end2 - ADD2) * UNDO_5 - end1, 31) ^ middle2;
            long third = Long.rotateRight(mixed1 * UNDO_C2, 31) * UNDO_C1;
            long fourth = Long.rotateRight(mixed2 * UNDO_C1, 33) * UNDO_C2;
            if (((third | fourth) & NOT_ASCII) == 0) {
                ByteBuffer text = ByteBuffer.allocate(LENGTH).order(ByteOrder.LITTLE_ENDIAN);
                text.putLong(PREFIX).putLong(letters).putLong(third).putLong(fourth);
                return new String(text.array(), US_ASCII);
            }
        }
    }

    /** Eight letters from a to p, one for each four bits. */
    private static long letters(long number) {
        long letters = 0;
        for (int at = 0; at < Long.BYTES; at++) {
            letters = letters << 8 | 'a' + (number >>> 4 * at & 15);
        }
        return letters;
    }

    /** Undoes the final mixing of one half. */
    private static long unmix(long half) {
        half = (half ^ half >>> 33) * inverse(0xc4ceb9fe1a85ec53L);
        half = (half ^ half >>> 33) * inverse(0xff51afd7ed558ccdL);
        return half ^ half >>> 33;
    }

    private static long inverse(long odd) {
        return BigInteger.valueOf(odd).modInverse(BigInteger.ONE.shiftLeft(Long.SIZE)).longValue();
    }
}
