package io.dyetrace.source;

import java.util.ArrayList;
import java.util.List;

/** A file or partition, as the task sees it while it emits a row. */
abstract class Split {
    private static final int MAX_NULLED_PER_RECORD = 100;

    final String name;
    /** The fields that the record being parsed has lost. They count only if it gives a row. */
    final List<Fault> nulled = new ArrayList<>();

    Split(String name) {
        this.name = name;
    }

    /** Moves on to the row that is being emitted, and hands over the faults that come before it or with it. */
    abstract void next(SourceRows rows);

    abstract long offset();

    /** What the row was made from: a message's bytes or a CSV record; null where that was not kept. */
    abstract Object raw();

    /** Which of the rows made from {@link #raw} this is, from 0. */
    abstract int part();

    /** Called on the thread that parses. {@code column} is null where the format does not tell it. */
    final void fieldNulled(String column, String value) {
        if (nulled.size() < MAX_NULLED_PER_RECORD) {
            nulled.add(Fault.nulled(column, value));
        }
    }

    /** The column that a Jackson node of the record being parsed stands for, or null. */
    String columnOf(Object node) {
        return null;
    }
}
