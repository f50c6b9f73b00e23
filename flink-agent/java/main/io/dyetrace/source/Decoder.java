package io.dyetrace.source;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.functions.util.ListCollector;
import org.apache.flink.api.common.serialization.DeserializationSchema;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.formats.common.Converter;
import org.apache.flink.formats.csv.CsvToRowDataConverters;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.factories.DeserializationFormatFactory;
import org.apache.flink.table.factories.FactoryUtil;
import org.apache.flink.table.runtime.connector.source.ScanRuntimeProviderContext;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.utils.TypeConversions;

/** Reads columns of a row with Flink's own format. A field that the job never reads may be bad, and is NULL. */
interface Decoder {
    List<RowData> decode(Object raw) throws Exception;

    /** For the records of a CSV file, which arrive already cut into fields. */
    static Decoder ofCsvRecords(RowType columns) {
        Converter<JsonNode, Object, Void> converter =
                new CsvToRowDataConverters(true).createRowConverter(columns, true);
        return raw -> List.of((RowData) converter.convert((JsonNode) raw, null));
    }

    /** Takes the format's options without their prefix. */
    static Decoder ofMessages(RowType columns, String format, Map<String, String> options, ClassLoader userCode)
            throws Exception {
        Decoder lenient = open(columns, format, options, userCode, true);
        if (!format.equals("json")) {
            return lenient;
        }
        // The streaming parser is much the faster, but loses its place after a value of the wrong shape.
        Decoder strict = open(columns, format, options, userCode, false);
        return raw -> {
            try {
                return strict.decode(raw);
            } catch (Exception badField) {
                return lenient.decode(raw);
            }
        };
    }

    private static Decoder open(
            RowType columns, String format, Map<String, String> given, ClassLoader userCode, boolean lenient)
            throws Exception {
        Map<String, String> options = new HashMap<>(given);
        options.remove("fail-on-missing-field");
        options.put("ignore-parse-errors", String.valueOf(lenient));
        options.put("decode.json-parser.enabled", String.valueOf(!lenient));
        DeserializationSchema<RowData> schema = FactoryUtil
                .discoverFactory(userCode, DeserializationFormatFactory.class, format)
                .createDecodingFormat(null, Configuration.fromMap(options))
                .createRuntimeDecoder(
                        ScanRuntimeProviderContext.INSTANCE, TypeConversions.fromLogicalToDataType(columns));
        schema.open(null);
        return raw -> {
            List<RowData> rows = new ArrayList<>(2);
            schema.deserialize((byte[]) raw, new ListCollector<>(rows));
            return rows;
        };
    }
}
