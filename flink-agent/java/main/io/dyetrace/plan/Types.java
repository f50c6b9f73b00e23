package io.dyetrace.plan;

import static io.dyetrace.plan.Json.kind;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import io.dyetrace.agent.Fields;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import org.apache.flink.table.types.logical.ArrayType;
import org.apache.flink.table.types.logical.BigIntType;
import org.apache.flink.table.types.logical.DecimalType;
import org.apache.flink.table.types.logical.DistinctType;
import org.apache.flink.table.types.logical.IntType;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.MapType;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.utils.LogicalTypeChecks;
import org.apache.flink.table.types.logical.utils.LogicalTypeParser;

/** Flink's types as the graph's, and back. */
public final class Types {
    private Types() {}

    static JsonArray columns(LogicalType row) {
        JsonArray columns = new JsonArray();
        for (String name : LogicalTypeChecks.getFieldNames(row)) {
            columns.add(column(name, LogicalTypeChecks.getFieldTypes(row).get(columns.size())));
        }
        return columns;
    }

    static JsonObject column(String name, LogicalType type) {
        return Json.object("name", name, "type", of(type));
    }

    /** The type of one of Calcite's expressions. A keyword argument is a string. */
    static JsonObject ofExpression(Mirror expression) {
        Mirror type = expression.call("getType");
        if (type.call("getSqlTypeName").toString().equals("SYMBOL")) {
            return kind("string");
        }
        try {
            Mirror logical =
                    type.callStatic("org.apache.flink.table.planner.calcite.FlinkTypeFactory", "toLogicalType", type);
            return of(logical.as(LogicalType.class));
        } catch (IllegalStateException noFlinkType) {
            return kind("opaque", "name", type.toString());
        }
    }

    static JsonArray ofSerializer(Object rowSerializer) {
        return Json.array(Arrays.asList((LogicalType[]) Fields.read(rowSerializer, "types")), Types::of);
    }

    /** A type that holds all values of the one that was described. */
    public static LogicalType parse(JsonObject type) {
        String kind = Json.kindOf(type);
        switch (kind) {
            case "array":
                return new ArrayType(parse(type.getAsJsonObject("element")));
            case "map":
                return new MapType(parse(type.getAsJsonObject("key")), parse(type.getAsJsonObject("value")));
            case "row":
                List<RowType.RowField> fields = new ArrayList<>();
                for (JsonElement field : type.getAsJsonArray("fields")) {
                    JsonObject column = field.getAsJsonObject();
                    LogicalType fieldType = parse(column.getAsJsonObject("type"));
                    fields.add(new RowType.RowField(column.get("name").getAsString(), fieldType));
                }
                return new RowType(fields);
            case "decimal":
                return new DecimalType(type.get("precision").getAsInt(), type.get("scale").getAsInt());
            case "interval_year_month":
                return new IntType();
            case "interval_day_time":
                return new BigIntType();
            default:
                String name = kind.equals("char") || kind.equals("opaque") ? "string" : kind;
                String precision = type.has("precision") ? "(" + type.get("precision") + ")" : "";
                return LogicalTypeParser.parse(name + precision, Types.class.getClassLoader());
        }
    }

    static JsonObject of(LogicalType type) {
        switch (type.getTypeRoot()) {
            case NULL:
            case BOOLEAN:
            case TINYINT:
            case SMALLINT:
            case BIGINT:
            case FLOAT:
            case DOUBLE:
            case DATE:
            case INTERVAL_YEAR_MONTH:
            case INTERVAL_DAY_TIME:
                return kind(type.getTypeRoot().name().toLowerCase(Locale.ROOT));
            case INTEGER:
                return kind("int");
            case DECIMAL:
                return kind("decimal", "precision", LogicalTypeChecks.getPrecision(type), "scale",
                        LogicalTypeChecks.getScale(type));
            case CHAR:
                return kind("char", "length", LogicalTypeChecks.getLength(type));
            case VARCHAR:
                return kind("string");
            case BINARY:
            case VARBINARY:
                return kind("bytes");
            case TIME_WITHOUT_TIME_ZONE:
                return kind("time", "precision", LogicalTypeChecks.getPrecision(type));
            case TIMESTAMP_WITHOUT_TIME_ZONE:
                return kind("timestamp", "precision", LogicalTypeChecks.getPrecision(type));
            case TIMESTAMP_WITH_LOCAL_TIME_ZONE:
                return kind("timestamp_ltz", "precision", LogicalTypeChecks.getPrecision(type));
            case ARRAY:
                return kind("array", "element", of(type.getChildren().get(0)));
            case MAP:
                return kind("map", "key", of(type.getChildren().get(0)), "value", of(type.getChildren().get(1)));
            case MULTISET:
                return kind("map", "key", of(type.getChildren().get(0)), "value", of(new IntType()));
            case ROW:
            case STRUCTURED_TYPE:
                return kind("row", "fields", columns(type));
            case DISTINCT_TYPE:
                return of(((DistinctType) type).getSourceType());
            default:
                return kind("opaque", "name", type.getTypeRoot().name());
        }
    }
}
