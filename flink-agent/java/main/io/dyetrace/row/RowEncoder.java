package io.dyetrace.row;

import io.dyetrace.agent.Faults;
import io.dyetrace.agent.Fields;
import io.dyetrace.send.Buffer;
import io.dyetrace.send.EventStream;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.base.ListSerializer;
import org.apache.flink.api.java.typeutils.runtime.TupleSerializer;

/** Writes a record, a key or a state's value as a row of the trace. */
public abstract class RowEncoder {
    /** By what Flink itself serializes the objects with, which may be null. */
    public static RowEncoder of(TypeSerializer<?> serializer, Mask mask) {
        if (Fields.isA(serializer, "RowDataSerializer")) {
            try {
                return SqlEncoder.ofSerializer(serializer, mask);
            } catch (RuntimeException | LinkageError e) {
                Faults.note("SQL rows cannot be decoded on this Flink, and are recorded as text: " + e);
            }
        } else if (serializer instanceof TupleSerializer) {
            return new ObjectEncoder.OfTuple(((TupleSerializer<?>) serializer).getFieldSerializers(), mask);
        } else if (serializer instanceof ListSerializer) {
            return new ObjectEncoder.OfList(of(((ListSerializer<?>) serializer).getElementSerializer(), mask));
        }
        return new ObjectEncoder(mask);
    }

    /** Replaces the buffer's content. An object that cannot be read becomes one opaque value, with a note. */
    public final Buffer encode(Object value, Buffer out) {
        try {
            writeFields(value, out.clear());
        } catch (RuntimeException | LinkageError | StackOverflowError e) {
            String type = value == null ? "null" : value.getClass().getName();
            Faults.note("a value of " + type + " cannot be decoded ("
                    + e.getClass().getName() + "); only its type is recorded");
            Tags.opaque(out.clear(), type);
        }
        return out;
    }

    /** Flink 2's JSON format emits null for some broken messages, and swallows what the next operator then throws. */
    public final boolean isNoRow(Object value) {
        return value == null && this instanceof SqlEncoder;
    }

    /** The number of a {@code RowKind} in the protocol. */
    public int rowKind(Object value) {
        return 0;
    }

    /** A column that holds a time, in milliseconds. */
    public long time(Object value, int column) {
        return EventStream.UNSET;
    }

    abstract void writeFields(Object value, Buffer out);

    /** Writes the object as one value of a larger row. */
    void writeValue(Object value, Buffer out) {
        if (value == null) {
            out.putByte(Tags.NULL);
            return;
        }
        int start = Tags.beginNested(out, Tags.ROW);
        writeFields(value, out);
        Tags.endNested(out, start);
    }
}
