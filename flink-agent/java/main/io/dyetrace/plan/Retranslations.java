package io.dyetrace.plan;

import io.dyetrace.agent.Fields;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.dag.Transformation;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.operators.StreamOperatorFactory;
import org.apache.flink.table.api.config.ExecutionConfigOptions;

/** Has the planner make one operator again, from a node with other TTLs: those of a compiled plan's {@code state}. */
public final class Retranslations {
    /** By the id of a transformation. Null in any JVM but the launcher's, which alone edits plans. */
    private static Map<Integer, Origin> origins;

    private static final class Origin {
        final PlanNode node;
        final Mirror planner;
        /** Among the node's own operators. */
        final int place;

        Origin(PlanNode node, Mirror planner, int place) {
            this.node = node;
            this.planner = planner;
            this.place = place;
        }
    }

    private Retranslations() {}

    /** Keeps the nodes of the statement that is planned next, and forgets those of the last. */
    public static synchronized void keepNextStatement() {
        origins = new HashMap<>();
    }

    static synchronized void note(PlanNode node, Mirror planner) {
        List<Transformation<?>> own = origins == null ? List.of() : Translations.ownOperators(node);
        for (int place = 0; place < own.size(); place++) {
            origins.put(own.get(place).getId(), new Origin(node, planner, place));
        }
    }

    /** Takes one TTL for each input, where zero is none. */
    public static synchronized StreamOperatorFactory<?> withTtls(int transformationId, long[] ttlsMs) {
        Origin origin = origins.get(transformationId);
        Mirror exec = origin.node.exec;
        List<Mirror> states = exec.has("stateMetadataList") ? exec.field("stateMetadataList").items() : List.of();
        for (Mirror state : states) {
            Duration ttl = Duration.ofMillis(ttlsMs[state.field("stateIndex").asInt()]);
            Fields.write(state.as(Object.class), "stateTtl", ttl);
        }
        if (states.isEmpty()) {
            Configuration ownOptions = exec.field("persistedConfig").as(Configuration.class);
            ownOptions.set(ExecutionConfigOptions.IDLE_STATE_RETENTION, Duration.ofMillis(ttlsMs[0]));
        }
        Fields.write(exec.as(Object.class), "transformation", null);
        Transformation<?> result = exec.call("translateToPlan", origin.planner).as(Transformation.class);
        List<Transformation<?>> own = Translations.ownOperators(new PlanNode(exec, origin.node.config, result));
        return Mirror.of(own.get(origin.place)).call("getOperatorFactory").as(StreamOperatorFactory.class);
    }
}
