package io.dyetrace.launch;

import java.util.Map;
import java.util.Set;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** The environment under a script's tables, which hands its jobs to a {@link Submitter}. */
@SuppressWarnings("try") // Its close() throws Exception.
final class Streams extends StreamExecutionEnvironment {
    private static final Map<String, String> DEFAULTS = Map.of(
            "execution.target", "local",
            "execution.attached", "true",
            "parallelism.default", "1",
            // With checkpoints on, Flink would retry a row that crashes the job for ever.
            "restart-strategy.type", "none");

    Streams(Submitter submitter) {
        super(submitter, Configuration.fromMap(DEFAULTS), Streams.class.getClassLoader());
    }

    /** Each job leaves its options here, where they would outlast a RESET. */
    void reset(Set<String> keys) {
        keys.forEach(configuration::removeKey);
        DEFAULTS.forEach(configuration::setString);
    }
}
