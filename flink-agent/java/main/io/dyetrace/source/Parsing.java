package io.dyetrace.source;

import java.util.ArrayList;
import java.util.List;

/** A split, as the thread that parses it sees it. */
class Parsing {
    private static final int MAX_NULLED_PER_RECORD = 100;

    /** The fields that the record being parsed has lost. They count only if it gives a row. */
    final List<Fault> nulled = new ArrayList<>();

    /** {@code column} is null where the format does not tell it. */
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
