package io.dyetrace.source;

import java.io.IOException;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectReader;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.dataformat.csv.CsvMapper;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.dataformat.csv.CsvParser;

/** Cuts the text of one record into fields again, as the parser of its file did. */
final class CsvDialect {
    private static final CsvMapper MAPPER = new CsvMapper();
    private static final ObjectReader RECORDS = MAPPER.readerFor(JsonNode.class);

    private final ObjectReader records;
    private final int features;

    CsvDialect(CsvParser original) {
        // The text starts after any comment, and what looked like a record to that parser is one.
        records = RECORDS.with(original.getSchema().withoutHeader().withoutComments());
        features = original.getFormatFeatures();
    }

    JsonNode parse(char[] text, int start, int end) throws IOException {
        try (CsvParser parser = MAPPER.getFactory().createParser(text, start, end - start)) {
            parser.overrideFormatFeatures(features, ~0);
            return records.readValue(parser);
        }
    }
}
