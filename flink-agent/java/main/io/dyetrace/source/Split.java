package io.dyetrace.source;

/** A file or partition, as the task sees it while it emits a row. */
abstract class Split {
    final String name;

    Split(String name) {
        this.name = name;
    }

    /** Moves on to this row, which is being emitted, and hands over the faults that come before it or with it. */
    abstract void next(SourceRows rows, Object row);

    abstract long offset();

    /** What the row was made from: a message's bytes or a CSV record; null where that was not kept. Not cheap. */
    abstract Object raw() throws Exception;

    /** False only if the text that the row was made from cannot hold this value. */
    abstract boolean mayHold(Needle value);

    /** Which of the rows made from {@link #raw} this is, from 0. */
    abstract int part();
}
