package io.dyetrace.source;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import io.dyetrace.agent.Faults;
import io.dyetrace.plan.Types;
import io.dyetrace.row.Mask;
import io.dyetrace.row.RowEncoder;
import io.dyetrace.row.SqlEncoder;
import io.dyetrace.row.SqlValues;
import io.dyetrace.send.Buffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.BiPredicate;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.LogicalTypeFamily;
import org.apache.flink.table.types.logical.RowType;

/** A SQL source's row with the columns that the planner pruned. Those that it kept are taken as the job saw them. */
final class WholeRow {
    private final List<String> names;
    private final List<LogicalType> types = new ArrayList<>();
    /** Each reads a column from the emitted row, or for a pruned one from the row that was read again. */
    private final RowData.FieldGetter[] getters;
    private final boolean[] pruned;
    private final int physicalColumns;
    private final Map<String, String> options = new HashMap<>();
    private final ClassLoader userCode;
    private final RowEncoder encoder;
    private final GenericRowData whole;

    private Decoder decoder;
    private boolean broken;
    private Object lastRaw;
    private List<RowData> lastRows = List.of();

    WholeRow(JsonObject operator, List<String> names, RowEncoder emitted, Mask mask, ClassLoader userCode) {
        this.names = names;
        this.userCode = userCode;
        JsonObject spec = operator.getAsJsonObject("spec");
        JsonObject table = spec.has("table") ? spec.getAsJsonObject("table") : new JsonObject();
        if (table.has("options")) {
            table.getAsJsonObject("options").asMap().forEach((key, value) -> options.put(key, value.getAsString()));
        }
        physicalColumns = names.size() - (table.has("metadata") ? table.getAsJsonArray("metadata").size() : 0);

        List<LogicalType> emittedTypes = ((SqlEncoder) emitted).types();
        int[] places = placesInEmittedRow(spec.getAsJsonArray("emits"), names.size());
        getters = new RowData.FieldGetter[places.length];
        pruned = new boolean[places.length];
        for (int i = 0; i < places.length; i++) {
            JsonObject declared = operator.getAsJsonArray("columns").get(i).getAsJsonObject().getAsJsonObject("type");
            pruned[i] = places[i] < 0;
            types.add(pruned[i] ? Types.parse(declared) : emittedTypes.get(places[i]));
            getters[i] = SqlValues.getter(types.get(i), pruned[i] ? i : places[i]);
        }
        encoder = new SqlEncoder(types, mask);
        whole = spec.has("emits") ? new GenericRowData(places.length) : null;
    }

    private static int[] placesInEmittedRow(JsonArray emits, int columns) {
        int[] places = new int[columns];
        Arrays.setAll(places, column -> emits == null ? column : -1);
        for (int place = 0; emits != null && place < emits.size(); place++) {
            places[emits.get(place).getAsInt()] = place;
        }
        return places;
    }

    boolean hasFormat() {
        return options.containsKey("format") || options.containsKey("value.format");
    }

    boolean hasPrunedColumns() {
        for (boolean isPruned : pruned) {
            if (isPruned) {
                return true;
            }
        }
        return false;
    }

    Buffer encode(Object row, Split split, Buffer out) {
        if (whole == null) {
            return encoder.encode(row, out);
        }
        for (int i = 0; i < getters.length; i++) {
            whole.setField(i, value(i, row, split));
        }
        return encoder.encode(whole, out);
    }

    /** Throws a {@link RuntimeException} for text that is no value of the column. */
    BiPredicate<Object, Split> matcher(int column, String text) {
        LogicalType type = types.get(column);
        Object wanted = text.equalsIgnoreCase("null") ? null : SqlValues.parse(type, text);
        boolean spelledOneWay = type.isAnyOf(LogicalTypeFamily.CHARACTER_STRING, LogicalTypeFamily.INTEGER_NUMERIC);
        if (!pruned[column] || wanted == null || !spelledOneWay) {
            return (row, split) -> Objects.equals(value(column, row, split), wanted);
        }
        // Reading each row again would double the cost of parsing, so first look for the text.
        String spelled = wanted.toString();
        byte[] bytes = spelled.getBytes(StandardCharsets.UTF_8);
        String name = names.get(column);
        return (row, split) -> split != null && mayHold(split.raw(), name, spelled, bytes)
                && wanted.equals(value(column, row, split));
    }

    private static boolean mayHold(Object raw, String column, String text, byte[] bytes) {
        if (raw instanceof JsonNode) {
            return ((JsonNode) raw).path(column).asText().contains(text.startsWith("-") ? text.substring(1) : text);
        }
        byte[] message = raw == null ? new byte[0] : (byte[]) raw;
        for (int at = 0; at < message.length; at++) {
            boolean escaped = message[at] == '\\' || (message[at] == '"' && text.indexOf('"') >= 0);
            if (escaped || bytes.length == 0 || (message[at] == bytes[0]
                    && Arrays.equals(
                            message, at, Math.min(at + bytes.length, message.length), bytes, 0, bytes.length))) {
                return true;
            }
        }
        return false;
    }

    /**
     * Not every format says which field it nulled; then it is among those that are NULL in {@code row}, if there is
     * one.
     */
    String explain(Fault nulled, Object row) {
        List<Integer> candidates = new ArrayList<>();
        for (int i = 0; i < physicalColumns; i++) {
            boolean isNull = row != null && !pruned[i] && getters[i].getFieldOrNull((RowData) row) == null;
            if (nulled.column == null ? isNull : nulled.column.equals(names.get(i))) {
                candidates.add(i);
            }
        }
        if (candidates.size() == 1) {
            int column = candidates.get(0);
            String type = types.get(column).copy(true).asSummaryString();
            return "column " + names.get(column) + ": " + nulled.text + " is not a value of type " + type;
        }
        return (nulled.column == null ? "a field" : "field " + nulled.column) + ": " + nulled.text
                + " is not of its type";
    }

    private Object value(int column, Object row, Split split) {
        RowData from = pruned[column] ? readAgain(split) : (RowData) row;
        return from == null ? null : getters[column].getFieldOrNull(from);
    }

    private RowData readAgain(Split split) {
        Object raw = split == null ? null : split.raw();
        if (raw != lastRaw) {
            lastRaw = raw;
            lastRows = raw == null || broken ? List.of() : decode(raw);
        }
        if (raw != null && split.part() < lastRows.size()) {
            return lastRows.get(split.part());
        }
        Faults.note(
                "some source rows could not be read again, so the columns that the query does not use show as NULL");
        return null;
    }

    private List<RowData> decode(Object raw) {
        Split parsing = SourceEvents.PARSING.get();
        // What this reading nulls is no fault of the job's.
        SourceEvents.PARSING.set(null);
        try {
            if (decoder == null) {
                broken = true;
                RowType physical = RowType.of(
                        types.subList(0, physicalColumns).toArray(new LogicalType[0]),
                        names.subList(0, physicalColumns).toArray(new String[0]));
                decoder = raw instanceof byte[]
                        ? Decoder.ofMessages(physical, options, userCode) : Decoder.ofCsvRecords(physical);
                broken = false;
            }
            return decoder.decode(raw);
        } catch (Exception | LinkageError e) {
            Faults.hookFailed(e);
            return List.of();
        } finally {
            SourceEvents.PARSING.set(parsing);
        }
    }
}
