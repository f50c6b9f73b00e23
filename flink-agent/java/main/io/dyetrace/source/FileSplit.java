package io.dyetrace.source;

import java.util.Arrays;
import java.util.Queue;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.connector.file.src.FileSourceSplit;
import org.apache.flink.connector.file.src.util.CheckpointedPosition;

/**
 * One file. A fetcher thread parses it some batches ahead of the task, and queues here where each row came from.
 *
 * <p>That queue needs no lock and no bound of its own: the task takes an entry only for a row that Flink has handed
 * over, and the fetcher waits when Flink's own queue is full.
 */
final class FileSplit extends Split {
    private static final int MAX_WAITING_FAULTS = 10_000;

    private static final class Page {
        static final int SIZE = 256;

        final long[] lines = new long[SIZE];
        final int[] parts = new int[SIZE];
        final Object[] raws = new Object[SIZE];
        Page next;
    }

    private final boolean keepsRaw;
    /** A restored reader reads these rows again, and drops them. */
    private final long restoredRows;
    private final AtomicLong unqueuedSkips = new AtomicLong();
    private final AtomicLong unqueuedNulls = new AtomicLong();
    private volatile Queue<Fault> faults;
    private volatile Fault failure;
    private volatile boolean parsed;

    // The fetcher's.
    private Page tail;
    private long produced;
    private long line;
    private Object parsing;
    private int rowsOfLine;
    private CsvRecords csv;

    // The task's.
    private volatile Page first;
    private Page head;
    private int slot = Page.SIZE;
    private long emitted;

    FileSplit(FileSourceSplit split, boolean keepsRaw) {
        super(nameOf(split));
        this.keepsRaw = keepsRaw;
        restoredRows = split.getReaderPosition().map(CheckpointedPosition::getRecordsAfterOffset).orElse(0L);
        emitted = restoredRows;
    }

    /** Lines are counted from where a split starts, so a later part of a file says where that is. */
    private static String nameOf(FileSourceSplit split) {
        String path = split.path().toString().replaceFirst("^file:", "").replaceFirst("//[^/]*@", "//");
        return split.offset() == 0 ? path : path + "@" + split.offset();
    }

    // ---- On the fetcher's thread ----

    void readBy(CsvRecords records) {
        csv = records;
    }

    void beginRecord(long atLine, Object raw) {
        line = atLine;
        parsing = keepsRaw ? raw : null;
        rowsOfLine = 0;
        nulled.clear();
    }

    void beginLine(byte[] bytes, int start, int length) {
        beginRecord(line + 1, keepsRaw ? Arrays.copyOfRange(bytes, start, start + length) : null);
    }

    void endLine(byte[] bytes, int start, int length, Throwable thrown) {
        if (thrown != null) {
            failed(thrown);
        } else if (rowsOfLine == 0) {
            add(Fault.skipped(bytes, start, length));
        }
    }

    void produced() {
        if (!nulled.isEmpty()) {
            nulled.forEach(this::add);
            nulled.clear();
        }
        long index = produced++ - restoredRows;
        int part = rowsOfLine++;
        if (index < 0) {
            return;
        }
        int at = (int) (index % Page.SIZE);
        if (at == 0) {
            Page page = new Page();
            if (tail == null) {
                first = page;
            } else {
                tail.next = page;
            }
            tail = page;
        }
        tail.lines[at] = line;
        tail.parts[at] = part;
        tail.raws[at] = parsing;
    }

    @Override
    String columnOf(Object node) {
        return csv == null ? null : csv.columnOf(node);
    }

    void add(Fault fault) {
        if (fault == null || produced < restoredRows) {
            return;
        }
        if (faults == null) {
            faults = new ArrayBlockingQueue<>(MAX_WAITING_FAULTS);
        }
        fault.offset = line;
        fault.rowsBefore = produced;
        if (!faults.offer(fault)) {
            (fault.errorClass.equals(Fault.SKIPPED_ROW) ? unqueuedSkips : unqueuedNulls).incrementAndGet();
        }
    }

    void failed(Throwable thrown) {
        Fault fault = Fault.thrown(thrown);
        fault.offset = line;
        failure = fault;
    }

    void endOfFile() {
        parsed = true;
    }

    // ---- On the task's thread ----

    @Override
    void next(SourceRows rows) {
        reportFaults(rows, true);
        emitted++;
        if (++slot >= Page.SIZE) {
            slot = 0;
            head = head == null ? first : head.next;
            if (head != null) {
                first = null;
            }
        }
    }

    /** A format without hooks has no lines, and its rows are counted instead. */
    @Override
    long offset() {
        return head == null ? emitted : head.lines[slot];
    }

    @Override
    Object raw() {
        return head == null ? null : head.raws[slot];
    }

    @Override
    int part() {
        return head == null ? 0 : head.parts[slot];
    }

    /** Reports what no row will bring along. Says whether there can be no more. */
    boolean reportLeftovers(SourceRows rows) {
        boolean over = parsed;
        reportFaults(rows, false);
        Fault thrown = failure;
        if (thrown != null) {
            failure = null;
            rows.report(thrown, name);
        }
        for (long left = unqueuedSkips.getAndSet(0); left > 0; left--) {
            rows.report(Fault.skipped("one of too many in a row to place"), name);
        }
        for (long left = unqueuedNulls.getAndSet(0); left > 0; left--) {
            rows.report(Fault.nulled(null, "…"), name);
        }
        return over && (faults == null || faults.isEmpty());
    }

    private void reportFaults(SourceRows rows, boolean rowInHand) {
        Queue<Fault> waiting = faults;
        for (Fault fault; waiting != null && (fault = waiting.peek()) != null && fault.rowsBefore <= emitted; ) {
            if (!rowInHand && fault.errorClass.equals(Fault.NULLED_FIELD)) {
                return;
            }
            rows.report(waiting.poll(), name);
        }
    }
}
