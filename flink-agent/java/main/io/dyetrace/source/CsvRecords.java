package io.dyetrace.source;

import io.dyetrace.agent.Fields;
import java.io.IOException;
import java.util.Iterator;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.MappingIterator;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.dataformat.csv.impl.CsvDecoder;

/** Takes the place of a CSV file's iterator, to see each record whole, and the errors that Flink's reader swallows. */
final class CsvRecords extends MappingIterator<Object> {
    private final MappingIterator<?> original;
    private final FileSplit split;
    private final CsvDecoder decoder;
    /** Until Flink has made a row of it. */
    private Object record;
    private RuntimeException unreadable;

    private CsvRecords(MappingIterator<?> original, FileSplit split) {
        super(null, null, null, null, false, null);
        this.original = original;
        this.split = split;
        decoder = (CsvDecoder) Fields.read(original.getParser(), "_reader");
    }

    static Object inPlaceOf(Object original, FileSplit split) {
        CsvRecords records = new CsvRecords((MappingIterator<?>) original, split);
        if (records.decoder == null) {
            throw new IllegalStateException("the CSV parser has no decoder");
        }
        split.readBy(records);
        return records;
    }

    @Override
    public Object next() {
        if (record != null) {
            split.add(Fault.skipped("the format could not convert the row"));
            record = null;
        }
        long line = decoder.getCurrentRow();
        split.beginRecord(line, null);
        try {
            record = original.next();
        } catch (RuntimeException e) {
            // Whether the reader goes on is not known yet.
            unreadable = e;
            throw e;
        }
        split.beginRecord(line, record);
        return record;
    }

    @Override
    public boolean hasNext() {
        if (unreadable != null) {
            split.add(Fault.skipped(Fault.describe(unreadable)));
            unreadable = null;
        }
        return original.hasNext();
    }

    @Override
    public void close() throws IOException {
        original.close();
    }

    /** Flink's reader returned this row, or threw. */
    static void read(Object iterator, Object row, Throwable thrown) {
        if (iterator instanceof CsvRecords) {
            CsvRecords records = (CsvRecords) iterator;
            records.record = null;
            if (thrown != null) {
                records.split.failed(thrown);
            } else if (row != null) {
                records.split.produced();
            }
        }
    }

    /** Null where it cannot be told. */
    String columnOf(Object node) {
        // All empty values are one object.
        if (record instanceof JsonNode && !((JsonNode) node).asText().isEmpty()) {
            for (Iterator<String> names = ((JsonNode) record).fieldNames(); names.hasNext(); ) {
                String name = names.next();
                if (((JsonNode) record).get(name) == node) {
                    return name;
                }
            }
        }
        return null;
    }
}
