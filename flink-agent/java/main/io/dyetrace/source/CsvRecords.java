package io.dyetrace.source;

import io.dyetrace.agent.Fields;
import io.dyetrace.agent.Hand;
import java.io.IOException;
import java.util.Iterator;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.MappingIterator;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.dataformat.csv.CsvParser;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.dataformat.csv.impl.CsvDecoder;

/** Takes the place of a CSV file's iterator, to see each record's text, and the errors that Flink's reader swallows. */
final class CsvRecords extends MappingIterator<Object> {
    private final MappingIterator<?> original;
    private final FileFetch fetch;
    private final CsvDecoder decoder;
    private final CsvText text;
    private final Hand record = new Hand();
    /** Whether Flink has yet to make a row of the record. */
    private boolean converting;

    private RuntimeException unreadable;

    private CsvRecords(MappingIterator<?> original, FileFetch fetch) {
        super(null, null, null, null, false, null);
        this.original = original;
        this.fetch = fetch;
        decoder = (CsvDecoder) Fields.read(original.getParser(), "_reader");
        text = CsvText.attach(decoder);
    }

    static Object inPlaceOf(Object original, FileFetch fetch) {
        CsvRecords records = new CsvRecords((MappingIterator<?>) original, fetch);
        fetch.split.csv = new CsvDialect((CsvParser) records.original.getParser());
        fetch.readBy(records);
        return records;
    }

    @Override
    public Object next() {
        if (converting) {
            converting = false;
            fetch.add(Fault.skipped("the format could not convert the row"));
        }
        fetch.beginRecord(decoder.getCurrentRow());
        text.beginRecord();
        try {
            Object next = original.next();
            record.hold(next);
            converting = true;
            return next;
        } catch (RuntimeException e) {
            // Whether the reader goes on is not known yet.
            unreadable = e;
            throw e;
        }
    }

    @Override
    public boolean hasNext() {
        if (unreadable != null) {
            fetch.add(Fault.skipped(Fault.describe(unreadable)));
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
            records.converting = false;
            if (thrown != null) {
                records.fetch.failed(thrown);
            } else if (row != null) {
                records.text.endRecord(records.fetch);
            }
        }
    }

    /** Null where it cannot be told. */
    String columnOf(Object node) {
        // All empty values are one object.
        if (converting && record.get() instanceof JsonNode && !((JsonNode) node).asText().isEmpty()) {
            JsonNode fields = (JsonNode) record.get();
            for (Iterator<String> names = fields.fieldNames(); names.hasNext(); ) {
                String name = names.next();
                if (fields.get(name) == node) {
                    return name;
                }
            }
        }
        return null;
    }
}
