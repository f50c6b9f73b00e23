package io.dyetrace.plan;

import static io.dyetrace.plan.Json.kind;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import org.apache.flink.table.types.logical.RowType;

/** Top-N, LIMIT, deduplication and sorting. */
final class Ranks {
    private Ranks() {}

    static PlannedOperator topN(PlanNode node) {
        return new PlannedOperator(ranked(node)).keyedBy(partition(node), node.ttlMs(0));
    }

    static PlannedOperator windowTopN(PlanNode node) {
        return new PlannedOperator(windowed(node, ranked(node))).keyedBy(partition(node), 0);
    }

    static PlannedOperator deduplicate(PlanNode node) {
        RowType input = node.inputType();
        int time = -1;
        for (int i = 0; i < input.getFieldCount() && time < 0 && node.field("isRowtime").isTrue(); i++) {
            time = Aggregates.isEventTime(input.getTypeAt(i)) ? i : -1;
        }
        return new PlannedOperator(keepOne(node, time)).keyedBy(node.field("uniqueKeys").ints(), node.ttlMs(0));
    }

    static PlannedOperator windowDeduplicate(PlanNode node) {
        JsonObject spec = windowed(node, keepOne(node, node.field("orderKey").asInt()));
        return new PlannedOperator(spec).keyedBy(node.field("partitionKeys").ints(), 0);
    }

    static PlannedOperator sort(PlanNode node) {
        return new PlannedOperator(kind("sort", "order", order(node))).keyedBy(new int[0], 0);
    }

    private static JsonObject ranked(PlanNode node) {
        Mirror range = node.field("rankRange");
        return kind("rank",
                "order", order(node),
                "first", range.has("rankStart") ? range.field("rankStart").asLong() : 1,
                "last", range.has("rankEnd") ? range.field("rankEnd").asLong() : Long.MAX_VALUE,
                "outputs_rank", node.field("outputRankNumber").isTrue());
    }

    /** A negative {@code timeColumn} is processing time. */
    private static JsonObject keepOne(PlanNode node, int timeColumn) {
        boolean last = node.field("keepLastRow").isTrue();
        JsonArray order = new JsonArray();
        if (timeColumn >= 0) {
            order.add(Json.object("column", timeColumn, "descending", last));
        }
        return kind("rank", "order", order, "first", 1, "last", 1, "keep", last ? "last" : "first");
    }

    private static JsonObject windowed(PlanNode node, JsonObject spec) {
        return Json.with(spec, "window", Windows.ofStrategy(node.field("windowing")));
    }

    private static int[] partition(PlanNode node) {
        return node.field("partitionSpec").field("fields").ints();
    }

    private static JsonArray order(PlanNode node) {
        return Json.array(node.field("sortSpec").field("fieldSpecs").items(), key -> Json.object(
                "column", key.field("fieldIndex").asInt(),
                "descending", !key.field("isAscendingOrder").isTrue(),
                "nulls_first", !key.field("nullIsLast").isTrue()));
    }
}
