package io.dyetrace.source;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;

/**
 * One Kafka partition, whose records are parsed on the task's thread as they are emitted. The connector is often in
 * the job's own jar, and its client shaded, so a record is read through method handles, and only when asked for.
 */
final class KafkaSplit extends Split {
    private final MethodHandle offset;
    private final MethodHandle value;
    private Object record;
    private int part;

    KafkaSplit(Object record) throws ReflectiveOperationException {
        super(record.getClass().getMethod("topic").invoke(record)
                + ":" + record.getClass().getMethod("partition").invoke(record));
        offset = getter(record, "offset", long.class);
        value = getter(record, "value", Object.class);
    }

    private static MethodHandle getter(Object record, String name, Class<?> type) throws ReflectiveOperationException {
        MethodHandle getter = MethodHandles.publicLookup().unreflect(record.getClass().getMethod(name));
        return getter.asType(MethodType.methodType(type, Object.class));
    }

    void begin(Object next) {
        record = next;
        part = -1;
    }

    /** What is thrown after a row was emitted comes from the operators downstream. */
    void end(SourceRows rows, Throwable thrown) {
        if (part < 0 && (thrown != null || rows.hasFormat())) {
            byte[] message = (byte[]) raw();
            Fault fault = thrown != null ? Fault.thrown(thrown)
                    : message == null ? null : Fault.skipped(message, 0, message.length);
            if (fault != null) {
                report(fault, rows);
            }
        }
        nulled.clear();
    }

    @Override
    void next(SourceRows rows) {
        part++;
        if (!nulled.isEmpty()) {
            nulled.forEach(fault -> report(fault, rows));
            nulled.clear();
        }
    }

    private void report(Fault fault, SourceRows rows) {
        fault.offset = offset();
        rows.report(fault, name);
    }

    @Override
    long offset() {
        try {
            return (long) offset.invokeExact(record);
        } catch (Throwable e) {
            throw new IllegalStateException(e);
        }
    }

    @Override
    Object raw() {
        try {
            return (Object) value.invokeExact(record);
        } catch (Throwable e) {
            throw new IllegalStateException(e);
        }
    }

    @Override
    int part() {
        return part;
    }
}
