package io.dyetrace.plan;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import org.apache.flink.table.api.config.ExecutionConfigOptions;
import org.apache.flink.table.types.logical.RowType;

/** A table's WATERMARK clause. */
final class Watermarks {
    private Watermarks() {}

    static PlannedOperator assigner(PlanNode node) {
        int index = node.field("rowtimeFieldIndex").asInt();
        RowType.RowField column = node.inputType().getFields().get(index);
        JsonObject spec = describe(
                column.getName(),
                Expressions.column(index, Types.of(column.getType())),
                Expressions.PLAIN.of(node.field("watermarkExpr")),
                node.config.get(ExecutionConfigOptions.TABLE_EXEC_SOURCE_IDLE_TIMEOUT).toMillis());
        return new PlannedOperator(Json.with(spec, "kind", "watermark"));
    }

    /** Where {@code knownTime} is null, the time is what the expression takes a constant from. */
    static JsonObject describe(String column, JsonObject knownTime, JsonObject expression, long idleMs) {
        JsonObject time = knownTime;
        Long delayMs = expression.equals(time) ? Long.valueOf(0) : null;
        if (delayMs == null && expression.has("function") && expression.get("function").getAsString().equals("-")) {
            JsonArray args = expression.getAsJsonArray("args");
            JsonObject from = args.get(0).getAsJsonObject();
            JsonObject less = args.get(args.size() - 1).getAsJsonObject();
            boolean constant =
                    less.has("text") && Json.kindOf(less.getAsJsonObject("type")).equals("interval_day_time");
            if (constant && (time == null || time.equals(from))) {
                time = from;
                delayMs = less.get("text").getAsLong();
            }
        }
        return Json.object("column_name", column, "time", time, "expression", expression,
                "delay_ms", delayMs, "idle_timeout_ms", idleMs > 0 ? idleMs : null);
    }
}
