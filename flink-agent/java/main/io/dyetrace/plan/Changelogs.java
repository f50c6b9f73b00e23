package io.dyetrace.plan;

import java.util.Collections;
import java.util.Comparator;
import java.util.Map;
import java.util.WeakHashMap;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.types.RowKind;

/** Which changes a node emits, and by which key. The optimised plan knows; the nodes made from it do not. */
final class Changelogs {
    private static final String PLAN = "org.apache.flink.table.planner.plan.";
    private static final Map<Object, Changelogs> OF_NODE = Collections.synchronizedMap(new WeakHashMap<>());

    private final String changelog;
    private final int[] upsertKey;

    private Changelogs(String changelog, int[] upsertKey) {
        this.changelog = changelog;
        this.upsertKey = upsertKey;
    }

    static void remember(Mirror relation, Object execNode) {
        if (!Mirror.of(execNode).className().startsWith("StreamExec") || OF_NODE.containsKey(execNode)) {
            return;
        }
        Mirror mode = relation.callStatic(PLAN + "utils.ChangelogPlanUtils", "getChangelogMode", relation);
        Mirror query = relation.callStatic(
                PLAN + "metadata.FlinkRelMetadataQuery", "reuseOrCreate", relation.call("getCluster").call("getMetadataQuery"));
        int[] shortestKey = query.call("getUpsertKeys", relation).items().stream()
                .map(Mirror::ints)
                .min(Comparator.comparingInt(key -> key.length))
                .orElse(null);
        OF_NODE.put(execNode, new Changelogs(mode.call("isEmpty").isTrue() ? null : name(mode.call("get")), shortestKey));
    }

    /** Gives {@code operator} the changes that {@code execNode} emits, if they are known. */
    static void apply(Mirror execNode, PlannedOperator operator) {
        Changelogs known = OF_NODE.get(execNode.as(Object.class));
        if (known != null) {
            operator.changelog = known.changelog;
            operator.upsertKey = known.upsertKey;
        }
    }

    static String name(Mirror changelogMode) {
        ChangelogMode mode = changelogMode.as(ChangelogMode.class);
        if (mode.containsOnly(RowKind.INSERT)) {
            return "append";
        }
        return mode.contains(RowKind.UPDATE_AFTER) && !mode.contains(RowKind.UPDATE_BEFORE) ? "upsert" : "retract";
    }
}
