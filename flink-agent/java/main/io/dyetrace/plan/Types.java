package io.dyetrace.plan;

import static io.dyetrace.plan.Json.kind;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import java.util.Locale;
import org.apache.flink.table.types.logical.DistinctType;
import org.apache.flink.table.types.logical.IntType;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.utils.LogicalTypeChecks;

/** Flink's types as the graph's. */
final class Types {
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
            Mirror logical = type.callStatic("org.apache.flink.table.planner.calcite.FlinkTypeFactory", "toLogicalType", type);
            return of(logical.as(LogicalType.class));
        } catch (IllegalStateException noFlinkType) {
            return kind("opaque", "name", type.toString());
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
                return kind("decimal", "precision", LogicalTypeChecks.getPrecision(type), "scale", LogicalTypeChecks.getScale(type));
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
