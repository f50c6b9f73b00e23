package io.dyetrace.task;

import io.dyetrace.send.Buffer;
import io.dyetrace.wire.Selection;

/** What travels with a record to the operators that read it. One object serves record after record. */
final class Label {
    /** The id of the operator of this task that emits the record; else 0. */
    final int emitter;
    /** The record's OUTPUT, or 0. */
    long id;
    /** The earliest recorded OUTPUT that it comes from through stateless operators, or 0. */
    long head;
    /** DYED or SAMPLED where it descends from a chosen row. */
    Selection chosen;
    /** For a partial aggregate, the rows in it; else 0. */
    long rows;
    /** Where the emitter encodes its rows. */
    final Buffer fields = new Buffer();
    /** Whether those are this record's, unmasked, so that the next operator need not encode it again. */
    boolean hasFields;

    Label(int emitter) {
        this.emitter = emitter;
    }

    void clear() {
        id = 0;
        head = 0;
        chosen = null;
        rows = 0;
        hasFields = false;
    }

    boolean isBlank() {
        return head == 0 && chosen == null && rows <= 1;
    }
}
