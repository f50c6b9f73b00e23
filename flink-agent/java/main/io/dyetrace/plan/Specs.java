package io.dyetrace.plan;

import static io.dyetrace.plan.Json.kind;

import com.google.gson.JsonObject;
import java.util.Locale;

/** What each kind of plan node does. */
final class Specs {
    private Specs() {}

    static PlannedOperator of(PlanNode node) {
        Expressions expressions = Expressions.PLAIN;
        switch (node.kind()) {
            case "TableSourceScan":
                return Tables.source(node);
            case "Values":
                return new PlannedOperator(
                        kind("values", "rows", Json.array(node.field("tuples").items(), expressions::list)));
            case "WatermarkAssigner":
                return Watermarks.assigner(node);
            case "Calc":
                return new PlannedOperator(kind("calc",
                        "filter", expressions.condition(node.field("condition")),
                        "projection", expressions.list(node.field("projection"))));
            case "Correlate":
                return new PlannedOperator(correlate(node));
            case "Expand":
                return new PlannedOperator(
                        kind("expand", "projections", Json.array(node.field("projects").items(), expressions::list)));
            case "WindowTableFunction":
                return windowAssign(node);
            case "MiniBatchAssigner":
            case "DropUpdateBefore":
                return new PlannedOperator(kind("stateless"));
            case "LookupJoin":
                boolean immediate =
                        node.field("asyncLookupOptions").isNull() && !node.field("upsertMaterialize").isTrue();
                return new PlannedOperator(kind(immediate ? "stateless" : "unknown"));
            case "GroupAggregate":
                return Aggregates.group(node, "whole");
            case "LocalGroupAggregate":
                return Aggregates.group(node, "local");
            case "GlobalGroupAggregate":
                return Aggregates.group(node, "global");
            case "WindowAggregate":
                return Aggregates.window(node, "whole");
            case "LocalWindowAggregate":
                return Aggregates.window(node, "local");
            case "GlobalWindowAggregate":
                return Aggregates.window(node, "global");
            case "GroupWindowAggregate":
                return Aggregates.groupWindow(node);
            case "OverAggregate":
                return Aggregates.over(node);
            case "Join":
                return Joins.regular(node);
            case "IntervalJoin":
                return Joins.interval(node);
            case "TemporalJoin":
                return Joins.temporal(node);
            case "WindowJoin":
                return Joins.window(node);
            case "Rank":
            case "Limit":
            case "SortLimit":
                return Ranks.topN(node);
            case "WindowRank":
                return Ranks.windowTopN(node);
            case "Deduplicate":
                return Ranks.deduplicate(node);
            case "WindowDeduplicate":
                return Ranks.windowDeduplicate(node);
            case "TemporalSort":
                return Ranks.sort(node);
            case "ChangelogNormalize":
                return new PlannedOperator(kind("normalize")).keyedBy(node.field("uniqueKeys").ints(), node.ttlMs(0));
            case "IncrementalGroupAggregate":
                return unknown().keyedBy(node.field("partialAggGrouping").ints(), node.ttlMs(0));
            case "GroupTableAggregate":
                return unknown().keyedBy(node.field("grouping").ints(), node.ttlMs(0));
            case "Match":
                return unknown().keyedBy(node.field("matchSpec").field("partition").field("fields").ints(), 0);
            default:
                return unknown();
        }
    }

    static PlannedOperator unknown() {
        return new PlannedOperator(kind("unknown"));
    }

    private static JsonObject correlate(PlanNode node) {
        JsonObject call = Expressions.PLAIN.of(node.field("invocation"));
        if (!call.get("function").getAsString().toUpperCase(Locale.ROOT).contains("UNNEST_ROWS")) {
            return kind("stateless");
        }
        boolean outer = node.field("joinType").call("name").toString().equals("LEFT");
        return kind("unnest", "collection", call.getAsJsonArray("args").get(0), "outer", outer);
    }

    private static PlannedOperator windowAssign(PlanNode node) {
        Mirror strategy = node.field("windowingStrategy");
        PlannedOperator operator = new PlannedOperator(kind("window_assign", "window", Windows.ofStrategy(strategy)));
        Mirror window = strategy.field("window");
        return window.is("SessionWindowSpec")
                ? operator.keyedBy(window.field("partitionKeyIndices").ints(), 0) : operator;
    }
}
