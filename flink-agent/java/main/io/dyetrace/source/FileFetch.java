package io.dyetrace.source;

/** The fetcher thread's side of a {@link FileSplit}. Apart, so that the two threads write to different cache lines. */
final class FileFetch extends Parsing {
    final FileSplit split;

    /** Copied, because the task writes next to the split's own with every row. */
    private final boolean keepsText;

    private final long restoredRows;
    private Page page;
    private long produced;
    private long line;
    private int rowsOfLine;
    private CsvRecords csv;

    FileFetch(FileSplit split) {
        this.split = split;
        keepsText = split.keepsText;
        restoredRows = split.restoredRows;
    }

    void readBy(CsvRecords records) {
        csv = records;
    }

    @Override
    String columnOf(Object node) {
        return csv == null ? null : csv.columnOf(node);
    }

    void beginRecord(long atLine) {
        line = atLine;
        rowsOfLine = 0;
        if (!nulled.isEmpty()) {
            nulled.clear();
        }
    }

    void beginLine() {
        beginRecord(line + 1);
    }

    /** The record being parsed has given a row. */
    void produced() {
        if (!nulled.isEmpty()) {
            nulled.forEach(this::add);
            nulled.clear();
        }
        produced++;
        rowsOfLine++;
    }

    void endLine(byte[] bytes, int start, int length, Throwable thrown) {
        if (thrown != null) {
            failed(thrown);
        } else if (rowsOfLine == 0) {
            add(Fault.skipped(bytes, start, length));
        }
        int kept = keepsText ? length : 0;
        for (int part = 0; part < rowsOfLine; part++) {
            if (produced - rowsOfLine + part >= restoredRows) {
                Page into = pageWithRoom(kept, 0);
                System.arraycopy(bytes, start, into.bytes, into.add(line, part, kept), kept);
            }
        }
    }

    /** A CSV record with this text has given its row. */
    void endRecord(char[] chars, int start, int length) {
        produced();
        if (produced > restoredRows) {
            int kept = keepsText ? length : 0;
            Page into = pageWithRoom(0, kept);
            System.arraycopy(chars, start, into.chars, into.add(line, 0, kept), kept);
        }
    }

    private Page pageWithRoom(int bytes, int chars) {
        if (page == null || !page.hasRoom(bytes, chars)) {
            page = split.append(page, bytes, chars);
        }
        return page;
    }

    void add(Fault fault) {
        if (fault != null && produced >= restoredRows) {
            fault.offset = line;
            fault.rowsBefore = produced;
            split.queue(fault);
        }
    }

    void failed(Throwable thrown) {
        Fault fault = Fault.thrown(thrown);
        fault.offset = line;
        split.failure = fault;
    }
}
