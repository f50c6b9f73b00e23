package io.dyetrace.send;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.CodedInputStream;
import java.io.IOException;
import java.util.Arrays;
import org.junit.jupiter.api.Test;

class BufferTest {
    @Test
    void varintsOfEveryLengthAreProtobufs() throws IOException {
        for (int bit = 0; bit < Long.SIZE; bit++) {
            for (long value : new long[] {1L << bit, (1L << bit) - 1, 0x9e3779b97f4a7c15L >>> bit}) {
                CodedInputStream in = CodedInputStream.newInstance(new Buffer().putVarint(value).toArray());
                assertEquals(value, in.readRawVarint64());
                assertTrue(in.isAtEnd());
            }
        }
    }

    @Test
    void aLengthCanBeFilledInAfterwards() {
        for (int length : new int[] {0, 1, 127, 128, 16_383, 16_384}) {
            byte[] bytes = new byte[length];
            Arrays.fill(bytes, (byte) 7);
            Buffer buffer = new Buffer().putByte(1);
            int start = buffer.beginSized();
            buffer.put(bytes, 0, length).endSized(start);
            assertArrayEquals(new Buffer().putByte(1).putSized(bytes).toArray(), buffer.toArray());
        }
    }
}
