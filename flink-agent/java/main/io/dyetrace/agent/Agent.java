package io.dyetrace.agent;

import io.dyetrace.plan.PlanHooks;
import java.lang.instrument.Instrumentation;

/** The entry point that {@code -javaagent} names. */
public final class Agent {
    private Agent() {}

    /** Installs the hooks. Whatever goes wrong here, the JVM starts. */
    public static void premain(String arguments, Instrumentation instrumentation) {
        try {
            Options.parse(arguments);
            PlanHooks.install(instrumentation);
        } catch (Exception | LinkageError e) {
            Log.once("start", "not tracing: " + Log.describe(e));
        }
    }
}
