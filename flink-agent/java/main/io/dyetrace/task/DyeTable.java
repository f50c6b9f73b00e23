package io.dyetrace.task;

import static io.dyetrace.send.EventStream.UNSET;

import io.dyetrace.agent.Faults;
import io.dyetrace.send.Buffer;
import io.dyetrace.wire.Selection;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The keys of one operator subtask that chosen records have reached. It is bounded, and no part of the job's state. */
final class DyeTable {
    private static final int NEIGHBOURS = 100;
    private static final int MAX_WAITING = 256;
    private static final long MAX_BYTES = 16 << 20;
    private static final int OVERHEAD_BYTES = 128;
    private static final int FILTER_BITS = 1 << 20;

    /** Chosen records that the operator may still hold. */
    static final class Waiting {
        Selection chosen;
        /** Where outputs show it, the row; else null. */
        byte[] row;
        /** Whether a flush is still to come, and of what slice. */
        boolean buffered;

        long bufferedAt = UNSET;
        /** The ends of its first and last windows, or without windows the times of its first and last timers. */
        long from = UNSET;

        long to = UNSET;
        boolean windowed;

        boolean isLike(Waiting other) {
            return row == null
                    && chosen == other.chosen
                    && buffered == other.buffered
                    && bufferedAt == other.bufferedAt
                    && from == other.from
                    && to == other.to;
        }

        boolean isShownBy(Buffer output) {
            return row != null && (output.startsWith(row) || output.endsWith(row));
        }
    }

    /** One key. */
    static final class Entry {
        final List<Waiting> waiting = new ArrayList<>(1);
        /** Whether a dyed row reached it, so that other rows on it are recorded. */
        boolean watched;

        int neighbours = NEIGHBOURS;
        private Buffer key;
        private long bytes;
    }

    private final Map<Buffer, Entry> entries = new LinkedHashMap<>(16, 0.75f, true);
    /** By the hash that Flink has for a key, so that a key which is not here is turned away unencoded. */
    private final BitSet filter = new BitSet();

    private long bytes;
    private boolean watches;

    boolean isEmpty() {
        return entries.isEmpty();
    }

    /** Whether a dyed row has reached any key. */
    boolean watches() {
        return watches;
    }

    void clear() {
        entries.clear();
        filter.clear();
        bytes = 0;
        watches = false;
    }

    boolean mayHold(Object key) {
        return filter.get(key.hashCode() & (FILTER_BITS - 1));
    }

    Entry find(Buffer key) {
        return entries.get(key);
    }

    void add(Object key, Buffer encodedKey, Waiting waiting) {
        filter.set(key.hashCode() & (FILTER_BITS - 1));
        Entry entry = entries.get(encodedKey);
        if (entry == null) {
            entry = new Entry();
            entry.key = encodedKey.copy();
            entries.put(entry.key, entry);
        }
        entry.watched |= waiting.chosen == Selection.SELECTION_DYED;
        watches |= entry.watched;
        if (entry.waiting.stream().noneMatch(waiting::isLike)) {
            if (entry.waiting.size() == MAX_WAITING) {
                entry.waiting.remove(0);
                overflowed();
            }
            entry.waiting.add(waiting);
        }
        settle(entry);
        for (Iterator<Entry> oldest = entries.values().iterator(); bytes > MAX_BYTES && oldest.hasNext(); ) {
            bytes -= oldest.next().bytes;
            oldest.remove();
            overflowed();
        }
    }

    /** Accounts for a change to an entry, and forgets one that has nothing left to say. */
    void settle(Entry entry) {
        if (entries.get(entry.key) != entry) {
            return;
        }
        bytes -= entry.bytes;
        if (entry.waiting.isEmpty() && !entry.watched) {
            entries.remove(entry.key);
            if (entries.isEmpty()) {
                filter.clear();
            }
            return;
        }
        entry.bytes = OVERHEAD_BYTES + entry.key.size();
        for (Waiting waiting : entry.waiting) {
            entry.bytes += OVERHEAD_BYTES + (waiting.row == null ? 0 : waiting.row.length);
        }
        bytes += entry.bytes;
    }

    private static void overflowed() {
        Faults.note(
                "more chosen rows wait in an operator than can be followed, so some of their results are not recorded");
    }
}
