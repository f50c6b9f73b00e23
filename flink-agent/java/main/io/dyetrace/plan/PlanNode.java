package io.dyetrace.plan;

import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.dag.Transformation;
import org.apache.flink.streaming.api.operators.SimpleOperatorFactory;
import org.apache.flink.streaming.api.transformations.OneInputTransformation;
import org.apache.flink.streaming.api.transformations.TwoInputTransformation;
import org.apache.flink.table.api.TableConfig;
import org.apache.flink.table.api.config.ExecutionConfigOptions;
import org.apache.flink.table.types.logical.RowType;

/** One of the planner's {@code ExecNode}s, just after it was translated. */
final class PlanNode {
    final Mirror exec;
    final TableConfig config;
    /** The last of the transformations that it became. */
    final Transformation<?> result;

    PlanNode(Mirror exec, TableConfig config, Transformation<?> result) {
        this.exec = exec;
        this.config = config;
        this.result = result;
    }

    /** Such as {@code Calc} or {@code WindowJoin}. */
    String kind() {
        return exec.className().replace("StreamExec", "");
    }

    Mirror field(String name) {
        return exec.field(name);
    }

    List<Mirror> inputEdges() {
        return exec.call("getInputEdges").items();
    }

    RowType inputType() {
        return inputEdges().get(0).call("getOutputType").as(RowType.class);
    }

    RowType outputType() {
        return exec.call("getOutputType").as(RowType.class);
    }

    /** A hint or an edited plan can give each input's state a TTL of its own. */
    long ttlMs(int input) {
        if (exec.has("stateMetadataList")) {
            for (Mirror state : field("stateMetadataList").items()) {
                if (state.field("stateIndex").asInt() == input) {
                    return state.field("stateTtl").as(Duration.class).toMillis();
                }
            }
        }
        return config.get(ExecutionConfigOptions.IDLE_STATE_RETENTION).toMillis();
    }

    Map<String, String> options() {
        Map<String, String> options = new HashMap<>(config.getRootConfiguration().toMap());
        options.putAll(config.getConfiguration().toMap());
        return options;
    }

    boolean isMiniBatch() {
        String operator = operatorClass(result);
        return operator.contains("Bundle") || operator.contains("MiniBatch");
    }

    /** The name of the class that does a transformation's work; empty for a source or a sink. */
    static String operatorClass(Transformation<?> transformation) {
        Object factory;
        if (transformation instanceof OneInputTransformation) {
            factory = ((OneInputTransformation<?, ?>) transformation).getOperatorFactory();
        } else if (transformation instanceof TwoInputTransformation) {
            factory = ((TwoInputTransformation<?, ?, ?>) transformation).getOperatorFactory();
        } else {
            return "";
        }
        boolean simple = factory instanceof SimpleOperatorFactory;
        return Mirror.of(simple ? ((SimpleOperatorFactory<?>) factory).getOperator() : factory).className();
    }
}
