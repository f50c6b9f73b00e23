package io.dyetrace.plan;

import static io.dyetrace.plan.Json.kind;

import com.google.gson.JsonObject;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.stream.IntStream;

/** The joins of two streams. */
final class Joins {
    private Joins() {}

    static PlannedOperator regular(PlanNode node) {
        Mirror join = node.field("joinSpec");
        PlannedOperator operator = join(join, kind("regular"), node.ttlMs(0), node.ttlMs(1));
        int[][] uniqueKeys = {
            stateKey(node.field("leftUpsertKeys"), join.field("leftKeys").ints()),
            stateKey(node.field("rightUpsertKeys"), join.field("rightKeys").ints()),
        };
        Json.with(operator.spec, "unique_keys", uniqueKeys, "mini_batch", node.isMiniBatch());
        return operator;
    }

    static PlannedOperator interval(PlanNode node) {
        Mirror bounds = node.field("intervalJoinSpec").field("windowBounds");
        int[] times = {bounds.field("leftTimeIdx").asInt(), bounds.field("rightTimeIdx").asInt()};
        JsonObject timing = kind("interval",
                "time_columns", bounds.field("isEventTime").isTrue() ? times : null,
                "lower_ms", bounds.field("leftLowerBound").asLong(),
                "upper_ms", bounds.field("leftUpperBound").asLong());
        return join(node.field("intervalJoinSpec").field("joinSpec"), timing, 0, 0);
    }

    static PlannedOperator temporal(PlanNode node) {
        int[] times = {node.field("leftTimeAttributeIndex").asInt(), node.field("rightTimeAttributeIndex").asInt()};
        JsonObject timing = kind("temporal", "time_columns", times[1] < 0 ? null : times);
        return join(node.field("joinSpec"), timing, node.ttlMs(0), node.ttlMs(1));
    }

    static PlannedOperator window(PlanNode node) {
        int[] ends = {
            node.field("leftWindowing").field("windowEnd").asInt(),
            node.field("rightWindowing").field("windowEnd").asInt(),
        };
        return join(node.field("joinSpec"), kind("window", "end_columns", ends), 0, 0);
    }

    private static PlannedOperator join(Mirror join, JsonObject timing, long leftTtlMs, long rightTtlMs) {
        boolean[] filtersNull = join.field("filterNulls").as(boolean[].class);
        JsonObject spec = kind("join",
                "join_type", join.field("joinType").call("name").toString().toLowerCase(Locale.ROOT),
                "condition", Expressions.PLAIN.condition(join.field("nonEquiCondition")),
                "null_safe_keys", IntStream.range(0, filtersNull.length).filter(key -> !filtersNull[key]).toArray(),
                "timing", timing);
        return new PlannedOperator(spec)
                .keyedBy(join.field("leftKeys").ints(), leftTtlMs)
                .keyedBy(join.field("rightKeys").ints(), rightTtlMs);
    }

    /** As Flink chooses: the shortest upsert key within the join key, else the shortest of all. */
    private static int[] stateKey(Mirror upsertKeys, int[] joinKey) {
        List<Mirror> keys = upsertKeys.items();
        Comparator<int[]> withinJoinKeyFirst = Comparator.comparing(
                key -> !Arrays.stream(key)
                        .allMatch(column -> Arrays.stream(joinKey).anyMatch(other -> other == column)));
        return keys.stream().map(Mirror::ints).min(withinJoinKeyFirst.thenComparingInt(key -> key.length)).orElse(null);
    }
}
