package io.dyetrace.launch;

import io.dyetrace.agent.Fields;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Map;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.streaming.api.graph.StreamGraphHasherV2;

/**
 * Keeps the ids under which a job's state is saved.
 *
 * <p>Flink derives an operator's id from how the job is chained, which a plan changes, or else from its uid. So each
 * operator gets a uid that gives its former id. {@code setUidHash} would not do: it serves only to restore, so the next
 * savepoint would have the new ids.
 */
final class OperatorIds {
    private final StreamGraph job;
    private final Map<Integer, byte[]> former;

    OperatorIds(StreamGraph job) {
        this.job = job;
        former = current();
    }

    void restore() {
        if (areKept()) {
            return;
        }
        job.getStreamNodes().stream().filter(node -> node.getTransformationUID() == null).forEach(node -> {
            ByteBuffer id = ByteBuffer.wrap(former.get(node.getId())).order(ByteOrder.LITTLE_ENDIAN);
            job.setTransformationUID(node.getId(), Murmur3.textWithHash(id.getLong(), id.getLong()));
        });
        if (!areKept()) {
            throw new IllegalStateException(
                    "on this Flink, the plan's parallelism or chaining would keep savepoints from restoring");
        }
    }

    private boolean areKept() {
        return current().entrySet().stream().allMatch(id -> Arrays.equals(id.getValue(), former.get(id.getKey())));
    }

    private Map<Integer, byte[]> current() {
        Map<Integer, byte[]> ids = new StreamGraphHasherV2().traverseStreamGraphAndGenerateHashes(job);
        // That left a note of each chain's head, which an edit outdates.
        Map<?, ?> heads = (Map<?, ?>) Fields.read(job, "nodeToHeadOperatorCache");
        if (heads != null) {
            heads.clear();
        }
        return ids;
    }
}
