package io.dyetrace.row;

import io.dyetrace.agent.Fields;
import io.dyetrace.send.Buffer;
import io.dyetrace.send.EventStream;
import java.math.BigInteger;
import java.util.List;
import org.apache.flink.table.data.ArrayData;
import org.apache.flink.table.data.DecimalData;
import org.apache.flink.table.data.MapData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.runtime.keyselector.RowDataKeySelector;
import org.apache.flink.table.types.logical.DistinctType;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.LogicalTypeRoot;

/** A row of Flink SQL, column by column. A longer row is cut to the known columns. */
public final class SqlEncoder extends RowEncoder {
    private final LogicalType[] types;
    private final LogicalTypeRoot[] roots;
    private final RowData.FieldGetter[] getters;
    private final Mask mask;

    public SqlEncoder(List<LogicalType> columns, Mask mask) {
        this.mask = mask;
        types = columns.toArray(new LogicalType[0]);
        roots = columns.stream().map(LogicalType::getTypeRoot).toArray(LogicalTypeRoot[]::new);
        getters = new RowData.FieldGetter[types.length];
        for (int i = 0; i < types.length; i++) {
            getters[i] = SqlValues.getter(types[i], i);
        }
    }

    static RowEncoder ofSerializer(Object serializer, Mask mask) {
        return new SqlEncoder(List.of((LogicalType[]) Fields.read(serializer, "types")), mask);
    }

    /** For the keys of an operator that groups rows without a key context. */
    public static RowEncoder ofKeySelector(Object selector, Mask mask) {
        return new SqlEncoder(((RowDataKeySelector) selector).getProducedType().toRowType().getChildren(), mask);
    }

    public List<LogicalType> types() {
        return List.of(types);
    }

    @Override
    public int rowKind(Object value) {
        return value instanceof RowData ? ((RowData) value).getRowKind().toByteValue() : 0;
    }

    @Override
    public long time(Object value, int column) {
        Object time = column < getters.length ? getters[column].getFieldOrNull((RowData) value) : null;
        if (time instanceof TimestampData) {
            return ((TimestampData) time).getMillisecond();
        }
        return time instanceof Long ? (Long) time : EventStream.UNSET;
    }

    @Override
    void writeFields(Object value, Buffer out) {
        RowData row = (RowData) value;
        for (int i = 0; i < types.length; i++) {
            if (row.isNullAt(i)) {
                out.putByte(Tags.NULL);
            } else if (mask.covers(i)) {
                mask.key.write(out, SqlValues.print(types[i], getters[i].getFieldOrNull(row)));
            } else if (roots[i] == LogicalTypeRoot.INTEGER) {
                out.putByte(Tags.INT).putInt(row.getInt(i));
            } else if (roots[i] == LogicalTypeRoot.BIGINT) {
                out.putByte(Tags.BIGINT).putLong(row.getLong(i));
            } else {
                write(types[i], getters[i].getFieldOrNull(row), out);
            }
        }
    }

    private static void write(LogicalType type, Object value, Buffer out) {
        switch (value == null ? LogicalTypeRoot.NULL : type.getTypeRoot()) {
            case CHAR:
            case VARCHAR:
                Tags.sized(out, Tags.STRING, ((StringData) value).toBytes());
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
                writeElements(Tags.ARRAY, type.getChildren(), out, (ArrayData) value);
                break;
            case MAP:
            case MULTISET:
                MapData map = (MapData) value;
                writeElements(Tags.MAP, SqlValues.entryTypes(type), out, map.keyArray(), map.valueArray());
                break;
            case ROW:
            case STRUCTURED_TYPE:
                new SqlEncoder(type.getChildren(), Mask.NONE).writeValue(value, out);
                break;
            case DISTINCT_TYPE:
                write(((DistinctType) type).getSourceType(), value, out);
                break;
            default:
                if (!Tags.scalar(out, value)) {
                    Tags.opaque(out, SqlValues.print(type, value));
                }
        }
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
    private static void writeElements(int tag, List<LogicalType> types, Buffer out, ArrayData... arrays) {
        Buffer elements = new Buffer();
        for (int i = 0; i < arrays[0].size() && elements.size() <= Tags.MAX_ROW_BYTES; i++) {
            for (int part = 0; part < arrays.length; part++) {
                write(types.get(part), SqlValues.element(types.get(part), arrays[part], i), elements);
            }
        }
        Tags.nested(out, tag, elements);
    }
}
