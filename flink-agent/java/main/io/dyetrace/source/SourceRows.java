package io.dyetrace.source;

import com.google.gson.JsonObject;
import io.dyetrace.agent.Level;
import io.dyetrace.row.Mask;
import io.dyetrace.row.RowEncoder;
import io.dyetrace.send.Buffer;
import java.util.List;

/** What one source subtask knows of the row that it is emitting. Used on the task's thread only. */
public final class SourceRows {
    /** Takes the rows and fields that did not parse. */
    public interface Errors {
        /** {@code errorClass} is {@code skipped-row}, {@code nulled-field} or {@code exception}. */
        void report(String errorClass, String text, String split, long offset);
    }

    private final RowEncoder emitted;

    /**
     * Called on the task's thread, before the source opens.
     *
     * @param operator the source as the graph has it
     * @param emitted encodes the rows that flow downstream, with their masks
     * @param mask covers the columns of the whole row
     */
    public SourceRows(JsonObject operator, RowEncoder emitted, Mask mask, ClassLoader userCode, Errors errors) {
        this.emitted = emitted;
    }

    /** Called for every row, first. Reports what was skipped before it, and its nulled fields. */
    public void next(Object row) {}

    /** The file, or {@code topic:partition}, of the row in hand; empty if unknown. The same object for a whole split. */
    public String split() {
        return "";
    }

    /** Its line from 1, or its Kafka offset. */
    public long offset() {
        return 0;
    }

    /** Replaces the buffer's content with the whole row in hand. */
    public Buffer encode(Object row, Buffer out) {
        return emitted.encode(row, out);
    }

    /** Takes the dye rules for this table. One that cannot apply becomes a note. */
    public void setDyes(List<Level> dyes) {}

    /** Asked for every row while there are dye rules. */
    public boolean isDyed(Object row) {
        return false;
    }

    /** Reports the errors that no later row has; called about five times a second, and last. */
    public void reportErrors() {}

    /** The task has ended. */
    public void close() {}
}
