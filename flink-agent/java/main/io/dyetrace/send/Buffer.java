package io.dyetrace.send;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.util.Arrays;

/** Bytes that grow and are reused, with the little-endian and varint forms that rows and events are made of. */
public final class Buffer {
    private static final VarHandle INTS = MethodHandles.byteArrayViewVarHandle(int[].class, ByteOrder.LITTLE_ENDIAN);
    private static final VarHandle LONGS = MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);

    private byte[] data = new byte[64];
    private int size;

    public int size() {
        return size;
    }

    public void truncate(int length) {
        size = length;
    }

    public Buffer clear() {
        size = 0;
        return this;
    }

    public Buffer putByte(int value) {
        reserve(1);
        data[size++] = (byte) value;
        return this;
    }

    public Buffer putInt(int value) {
        reserve(Integer.BYTES);
        INTS.set(data, size, value);
        size += Integer.BYTES;
        return this;
    }

    public Buffer putLong(long value) {
        reserve(Long.BYTES);
        LONGS.set(data, size, value);
        size += Long.BYTES;
        return this;
    }

    public Buffer putVarint(long value) {
        reserve(10);
        long rest = value;
        for (; (rest & ~0x7FL) != 0; rest >>>= 7) {
            data[size++] = (byte) (rest | 0x80);
        }
        data[size++] = (byte) rest;
        return this;
    }

    public Buffer put(byte[] bytes, int offset, int length) {
        reserve(length);
        System.arraycopy(bytes, offset, data, size, length);
        size += length;
        return this;
    }

    public Buffer putSized(byte[] bytes) {
        return putVarint(bytes.length).put(bytes, 0, bytes.length);
    }

    public Buffer putSized(Buffer bytes) {
        return putVarint(bytes.size).put(bytes.data, 0, bytes.size);
    }

    void set(int index, int value) {
        data[index] = (byte) value;
    }

    public boolean startsWith(byte[] bytes) {
        return bytes.length <= size && Arrays.equals(data, 0, bytes.length, bytes, 0, bytes.length);
    }

    public boolean endsWith(byte[] bytes) {
        return bytes.length <= size && Arrays.equals(data, size - bytes.length, size, bytes, 0, bytes.length);
    }

    public byte[] toArray() {
        return Arrays.copyOf(data, size);
    }

    private void reserve(int more) {
        if (size + more > data.length) {
            data = Arrays.copyOf(data, Math.max(size + more, data.length * 2));
        }
    }
}
