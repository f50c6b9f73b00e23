package io.dyetrace.row;

import io.dyetrace.send.Buffer;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.util.List;
import org.apache.flink.table.data.ArrayData;
import org.apache.flink.table.data.DecimalData;
import org.apache.flink.table.data.MapData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.data.binary.BinaryStringData;
import org.apache.flink.table.types.logical.DistinctType;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.LogicalTypeRoot;

/** Writes the values of one SQL type. All that the type decides is decided once. */
final class SqlWriter {
    private final LogicalType type;
    private final LogicalTypeRoot root;
    private final MaskKey mask;
    /** For a ROW. */
    private final SqlEncoder fields;
    /** For an ARRAY's elements, or the keys and values of a MAP. */
    private final SqlWriter[] elements;

    /** {@code mask} is null where values are not masked. */
    SqlWriter(LogicalType declared, MaskKey mask) {
        this.mask = mask;
        type = declared instanceof DistinctType ? ((DistinctType) declared).getSourceType() : declared;
        root = type.getTypeRoot();
        fields = type.isAnyOf(LogicalTypeRoot.ROW, LogicalTypeRoot.STRUCTURED_TYPE)
                ? new SqlEncoder(type.getChildren(), Mask.NONE)
                : null;
        List<LogicalType> parts = type.isAnyOf(LogicalTypeRoot.MAP, LogicalTypeRoot.MULTISET)
                ? SqlValues.entryTypes(type)
                : root == LogicalTypeRoot.ARRAY ? type.getChildren() : List.of();
        elements = parts.stream().map(part -> new SqlWriter(part, null)).toArray(SqlWriter[]::new);
    }

    /** The commonest types are read without boxing. */
    void writeField(RowData row, int column, RowData.FieldGetter getter, Buffer out) {
        if (row.isNullAt(column)) {
            out.putByte(Tags.NULL);
        } else if (mask != null) {
            mask.write(out, SqlValues.print(type, getter.getFieldOrNull(row)));
        } else if (root == LogicalTypeRoot.BIGINT) {
            out.putByte(Tags.BIGINT).putLong(row.getLong(column));
        } else if (root == LogicalTypeRoot.VARCHAR) {
            writeString(row.getString(column), out);
        } else if (root == LogicalTypeRoot.INTEGER) {
            out.putByte(Tags.INT).putInt(row.getInt(column));
        } else {
            write(getter.getFieldOrNull(row), out);
        }
    }

    private void write(Object value, Buffer out) {
        switch (value == null ? LogicalTypeRoot.NULL : root) {
            case CHAR:
            case VARCHAR:
                writeString((StringData) value, out);
                break;
            case BINARY:
            case VARBINARY:
                Tags.sized(out, Tags.BYTES, (byte[]) value);
                break;
            case DECIMAL:
                writeDecimal((DecimalData) value, out);
                break;
            case DATE:
                out.putByte(Tags.DATE).putInt((Integer) value);
                break;
            case TIME_WITHOUT_TIME_ZONE:
                out.putByte(Tags.TIME).putInt((Integer) value);
                break;
            case TIMESTAMP_WITHOUT_TIME_ZONE:
                writeTimestamp(Tags.TIMESTAMP, (TimestampData) value, out);
                break;
            case TIMESTAMP_WITH_LOCAL_TIME_ZONE:
                writeTimestamp(Tags.TIMESTAMP_LTZ, (TimestampData) value, out);
                break;
            case ARRAY:
                writeElements(Tags.ARRAY, out, (ArrayData) value);
                break;
            case MAP:
            case MULTISET:
                writeElements(Tags.MAP, out, ((MapData) value).keyArray(), ((MapData) value).valueArray());
                break;
            case ROW:
            case STRUCTURED_TYPE:
                fields.writeValue(value, out);
                break;
            default:
                if (!Tags.scalar(out, value)) {
                    Tags.opaque(out, SqlValues.print(type, value));
                }
        }
    }

    private static void writeString(StringData value, Buffer out) {
        BinaryStringData string = (BinaryStringData) value;
        // Flink's own way to the bytes of a Java string is several times slower.
        boolean onlyInJava = string.getBinarySection() == null;
        byte[] bytes = onlyInJava ? string.toString().getBytes(StandardCharsets.UTF_8) : string.toBytes();
        Tags.sized(out, Tags.STRING, bytes);
    }

    private static void writeDecimal(DecimalData decimal, Buffer out) {
        out.putByte(Tags.DECIMAL);
        if (decimal.isCompact()) {
            long unscaled = decimal.toUnscaledLong();
            out.putLong(unscaled).putLong(unscaled >> 63);
        } else {
            BigInteger unscaled = decimal.toBigDecimal().unscaledValue();
            out.putLong(unscaled.longValue()).putLong(unscaled.shiftRight(Long.SIZE).longValue());
        }
        out.putByte(decimal.scale());
    }

    private static void writeTimestamp(int tag, TimestampData time, Buffer out) {
        out.putByte(tag).putLong(time.getMillisecond()).putInt(time.getNanoOfMillisecond());
    }

    /** Writes one element of each array in turn. */
    private void writeElements(int tag, Buffer out, ArrayData... arrays) {
        int start = Tags.beginNested(out, tag);
        for (int i = 0; i < arrays[0].size() && out.size() <= Tags.MAX_ROW_BYTES; i++) {
            for (int part = 0; part < arrays.length; part++) {
                elements[part].write(SqlValues.element(elements[part].type, arrays[part], i), out);
            }
        }
        Tags.endNested(out, start);
    }
}
