package io.dyetrace.agent;

import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** The agent's few lines. They go to standard error, because it starts before Flink has set up logging. */
public final class Log {
    private static final int MAX_TOPICS = 100;
    private static final Set<String> TOPICS = ConcurrentHashMap.newKeySet();

    private Log() {}

    /** Writes one line, unless this topic has had one. */
    public static void once(String topic, String message) {
        if (TOPICS.size() < MAX_TOPICS && TOPICS.add(topic)) {
            System.err.println("dyetrace: " + message.replaceAll("\\p{Cntrl}", " "));
        }
    }

    /** Lets a topic have another line, because its trouble has passed. */
    public static void forget(String topic) {
        TOPICS.remove(topic);
    }

    /** A failure in a few words. */
    public static String describe(Throwable failure) {
        return failure instanceof IllegalArgumentException && failure.getMessage() != null
                ? failure.getMessage()
                : failure.toString();
    }
}
