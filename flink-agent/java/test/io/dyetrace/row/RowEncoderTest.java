package io.dyetrace.row;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.dyetrace.send.Buffer;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.apache.flink.table.data.GenericArrayData;
import org.apache.flink.table.data.GenericMapData;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.utils.LogicalTypeParser;
import org.apache.flink.util.StringUtils;
import org.junit.jupiter.api.Test;

class RowEncoderTest {
    private static LogicalType type(String name) {
        return LogicalTypeParser.parse(name, RowEncoderTest.class.getClassLoader());
    }

    private static String encoded(String type, Object value) {
        return StringUtils.byteToHexString(new SqlEncoder(List.of(type(type)), Mask.NONE)
                .encode(GenericRowData.of(value), new Buffer())
                .toArray());
    }

    @Test
    void scalarsParsePrintAndEncodeAsTheProtocolSays() {
        String[][] cases = {
            {"BOOLEAN", "TRUE", "true", "02"},
            {"TINYINT", "-1", "-1", "03ff"},
            {"SMALLINT", "258", "258", "040201"},
            {"INT", " 7", "7", "0507000000"},
            {"BIGINT", "-2", "-2", "06feffffffffffffff"},
            {"FLOAT", "1", "1.0", "070000803f"},
            {"DOUBLE", "10000000", "1.0E7", "0800000000d0126341"},
            {"DECIMAL(5, 2)", "-.5", "-0.50", "09ceffffffffffffffffffffffffffffff02"},
            {"STRING", "é", "é", "0a02c3a9"},
            {"DATE", "1970-01-03", "1970-01-03", "0c02000000"},
            {"TIME", "00:00:01", "00:00:01", "0de8030000"},
            {
                "TIMESTAMP(9)",
                "1970-01-01 00:00:00.001000002",
                "1970-01-01T00:00:00.001000002",
                "0e010000000000000002000000"
            },
            {"TIMESTAMP_LTZ(3)", "1970-01-01 01:00+01:00", "1970-01-01T00:00:00Z", "0f000000000000000000000000"},
        };
        for (String[] row : cases) {
            Object value = SqlValues.parse(type(row[0]), row[1]);
            assertEquals(row[2], SqlValues.print(type(row[0]), value));
            assertEquals(row[3], encoded(row[0], value), row[0]);
        }
    }

    @Test
    void collectionsNest() {
        assertEquals("10020002", encoded("ARRAY<BOOLEAN>", new GenericArrayData(new Boolean[] {null, true})));
        assertEquals("1103030101", encoded("MAP<TINYINT, BOOLEAN>", new GenericMapData(Map.of((byte) 1, false))));
        assertEquals("120100", encoded("ROW<a INT NOT NULL>", new GenericRowData(1)));
    }

    @Test
    void aHugeRowKeepsItsColumnsWithinBounds() {
        StringData large = StringData.fromString("x".repeat(200_000));
        Object[] values = Collections.nCopies(20, large).toArray();
        Buffer row = new SqlEncoder(Collections.nCopies(20, type("STRING")), Mask.NONE)
                .encode(GenericRowData.of(values), new Buffer());
        assertTrue(row.size() > 200_000 && row.size() < Tags.MAX_ROW_BYTES, "" + row.size());
    }

    @Test
    void aRowOfTheWrongTypeIsOneOpaqueValue() {
        assertTrue(encoded("INT", "seven").startsWith("14"));
    }

    /** The vectors of SipHash's paper and reference code. */
    @Test
    void masksAreSipHash() {
        MaskKey key = new MaskKey("000102030405060708090a0b0c0d0e0f");
        assertEquals(0x726fdb47dd0e0e31L, key.hash(new byte[0]));
        assertEquals(0xa129ca6149be45e5L, key.hash(StringUtils.hexStringToByte("000102030405060708090a0b0c0d0e")));
    }
}
