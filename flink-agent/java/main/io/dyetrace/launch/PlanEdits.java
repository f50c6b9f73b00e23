package io.dyetrace.launch;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import io.dyetrace.agent.Fields;
import io.dyetrace.plan.Retranslations;
import io.dyetrace.send.Ids;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.streaming.api.graph.StreamEdge;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.streaming.api.graph.StreamNode;
import org.apache.flink.streaming.api.operators.ChainingStrategy;
import org.apache.flink.streaming.api.operators.StreamOperatorFactory;
import org.apache.flink.streaming.runtime.partitioner.ForwardPartitioner;
import org.apache.flink.streaming.runtime.partitioner.RebalancePartitioner;

/** Makes a job that is about to be submitted what a plan wants, under the operator ids that it would have had. */
final class PlanEdits {
    private static final String[] PLACEMENT = {"parallelism", "unchained", "slot_sharing_group"};

    private final StreamGraph job;
    private final Map<Integer, StreamNode> nodes = new HashMap<>();

    private PlanEdits(StreamGraph job) {
        this.job = job;
        job.getStreamNodes().forEach(node -> nodes.put(Ids.ofVertex(node.getId()), node));
    }

    /** Changes {@code graph} too, which describes the job in its trace. {@code edited} has the same operators. */
    static void apply(StreamGraph job, JsonObject graph, JsonArray edited) {
        OperatorIds ids = new OperatorIds(job);
        PlanEdits edits = new PlanEdits(job);
        JsonArray planned = graph.getAsJsonArray("operators");
        for (int i = 0; i < planned.size(); i++) {
            edits.edit(planned.get(i).getAsJsonObject(), edited.get(i).getAsJsonObject());
        }
        job.getStreamNodes().forEach(node -> node.getInEdges().forEach(edits::rebalanceIfUneven));
        ids.restore();
    }

    private void edit(JsonObject operator, JsonObject wanted) {
        StreamNode node = nodes.get(wanted.get("id").getAsInt());
        setTtls(node, operator.getAsJsonArray("inputs"), wanted.getAsJsonArray("inputs"));
        if (wanted.get("unchained").getAsBoolean()) {
            node.getOperatorFactory().setChainingStrategy(ChainingStrategy.HEAD);
        }
        int parallelism = wanted.get("parallelism").getAsInt();
        if (parallelism != operator.get("parallelism").getAsInt()) {
            if (!allows(node, parallelism)) {
                throw new IllegalArgumentException(
                        "Flink cannot give " + node.getOperatorName() + " the plan's parallelism of " + parallelism);
            }
            job.setParallelism(node.getId(), parallelism, true);
        }
        if (!wanted.get("slot_sharing_group").isJsonNull()) {
            node.setSlotSharingGroup(wanted.get("slot_sharing_group").getAsString());
        }
        if (wanted.getAsJsonObject("spec").get("kind").getAsString().equals("sink")) {
            takeAlong(node);
        }
        for (String key : PLACEMENT) {
            operator.add(key, wanted.get(key));
        }
    }

    private static void setTtls(StreamNode node, JsonArray inputs, JsonArray wanted) {
        long[] ttlsMs = new long[wanted.size()];
        boolean edited = false;
        for (int side = 0; side < ttlsMs.length; side++) {
            JsonObject input = wanted.get(side).getAsJsonObject();
            JsonElement ttl = input.get("ttl_ms");
            ttlsMs[side] = ttl.isJsonNull() ? 0 : ttl.getAsLong();
            edited |= input.get("ttl_edited").getAsBoolean();
            inputs.set(side, input);
        }
        if (edited) {
            StreamOperatorFactory<?> factory = Retranslations.withTtls(node.getId(), ttlsMs);
            factory.setChainingStrategy(node.getOperatorFactory().getChainingStrategy());
            Fields.write(node, "operatorFactory", factory);
        }
    }

    /** What commits for a sink is in no plan, and goes where its writer goes. */
    private void takeAlong(StreamNode writer) {
        for (StreamEdge edge : writer.getOutEdges()) {
            StreamNode next = job.getTargetVertex(edge);
            next.setSlotSharingGroup(writer.getSlotSharingGroup());
            if (isUnevenForward(edge) && allows(next, writer.getParallelism())) {
                job.setParallelism(next.getId(), writer.getParallelism(), true);
            }
            takeAlong(next);
        }
    }

    private static boolean allows(StreamNode node, int parallelism) {
        int most = (Integer) Fields.read(node, "maxParallelism");
        return most <= 0 || parallelism <= most;
    }

    private boolean isUnevenForward(StreamEdge edge) {
        return edge.getPartitioner() instanceof ForwardPartitioner
                && job.getSourceVertex(edge).getParallelism() != job.getTargetVertex(edge).getParallelism();
    }

    private void rebalanceIfUneven(StreamEdge edge) {
        if (isUnevenForward(edge)) {
            edge.setPartitioner(new RebalancePartitioner<>());
        }
    }
}
