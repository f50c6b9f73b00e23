package io.dyetrace.send;

/** The layout of an event's id: operator (12 bits), subtask (11), attempt (7) and sequence (34), from the top. */
public final class Ids {
    public static final long MAX_SEQUENCE = (1L << 34) - 1;

    private static final int MAX_OPERATOR = 4095;
    private static final int MAX_SUBTASK = 2047;
    private static final int MAX_ATTEMPT = 127;

    private Ids() {}

    /** The operator's id for a node of Flink's stream graph. */
    public static int ofVertex(int vertexId) {
        return Math.floorMod(vertexId - 1, MAX_OPERATOR) + 1;
    }

    public static boolean fit(int subtask, int attempt) {
        return subtask <= MAX_SUBTASK && attempt <= MAX_ATTEMPT;
    }

    /** An id with a sequence of 0. */
    public static long stream(int operator, int subtask, int attempt) {
        return (long) operator << 52 | (long) subtask << 41 | (long) attempt << 34;
    }

    public static int operator(long id) {
        return (int) (id >>> 52);
    }

    public static long sequence(long id) {
        return id & MAX_SEQUENCE;
    }
}
