package io.dyetrace.task;

import static io.dyetrace.send.EventStream.UNSET;

import io.dyetrace.send.Buffer;
import io.dyetrace.wire.Kind;
import io.dyetrace.wire.Selection;

/** The watermarks of one channel, split or output. Below {@code all} they are thinned, but the last is never lost. */
final class WatermarkLog {
    private static final int FIRST = 1000;
    private static final long SPACING_MS = 100;

    private final OperatorTrace operator;
    private final Kind kind;
    private final int side;
    private final String name;

    private long value = UNSET;
    private boolean idle;
    private long parent;
    private long head;
    private long timeMs;
    private long combined = UNSET;
    private boolean withheld;
    private long written;
    private long writtenMs;

    WatermarkLog(OperatorTrace operator, Kind kind, int side, String name) {
        this.operator = operator;
        this.kind = kind;
        this.side = side;
        this.name = name;
    }

    long value() {
        return value;
    }

    /** Shows that there is such an input, before it has a watermark. */
    void announce() {
        timeMs = System.currentTimeMillis();
        write(null);
    }

    void advance(long watermark) {
        advance(watermark, 0, 0, null);
    }

    /** Takes the record that moved it, and that record's fields if the flight recorder wants them. */
    void advance(long watermark, long moverId, long moverHead, Buffer jumped) {
        if (watermark <= value) {
            return;
        }
        long now = System.currentTimeMillis();
        if (now - timeMs >= SPACING_MS || jumped != null) {
            flush();
        }
        value = watermark;
        parent = moverId;
        head = moverHead;
        timeMs = now;
        combined = operator.watermarks.combined;
        withheld = true;
        if (jumped != null || operator.recording.all || written < FIRST || now - writtenMs >= SPACING_MS) {
            write(jumped);
        }
    }

    void setIdle(boolean nowIdle) {
        if (idle != nowIdle) {
            flush();
            idle = nowIdle;
            parent = 0;
            head = 0;
            announce();
        }
    }

    void flush() {
        if (withheld) {
            write(null);
        }
    }

    private void write(Buffer jumped) {
        if (operator.untimed) {
            return;
        }
        Selection selection =
                jumped == null || operator.recording.all ? Selection.SELECTION_ALL : Selection.SELECTION_ANOMALY;
        operator.stream
                .begin(kind, selection, timeMs)
                .side(side)
                .name(name)
                .eventTime(value)
                .watermark(combined)
                .flag(idle)
                .parent(parent)
                .head(head)
                .fields(jumped)
                .end();
        withheld = false;
        written++;
        writtenMs = timeMs;
    }
}
