package io.dyetrace.row;

import java.util.BitSet;

/** Which columns of a row are hashed, and under what key. */
public final class Mask {
    public static final Mask NONE = new Mask(null, new BitSet());

    final MaskKey key;
    /** Null for every column. */
    private final BitSet columns;

    private Mask(MaskKey key, BitSet columns) {
        this.key = key;
        this.columns = columns;
    }

    public static Mask of(MaskKey key, BitSet columns) {
        return new Mask(key, columns);
    }

    public static Mask all(MaskKey key) {
        return new Mask(key, null);
    }

    public boolean covers(int column) {
        return columns == null || columns.get(column);
    }

    public boolean isEmpty() {
        return columns != null && columns.isEmpty();
    }
}
