package io.dyetrace.agent;

import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ScheduledThreadPoolExecutor;

/** The agent's threads. They keep neither the JVM alive, nor the class loader of the job that started them. */
public final class Daemons {
    /** For work that takes no time. */
    public static final ScheduledExecutorService CLOCK = clock();

    private Daemons() {}

    public static void start(String name, Runnable work) {
        thread(name, work).start();
    }

    public static Thread thread(String name, Runnable work) {
        ThreadGroup root = Thread.currentThread().getThreadGroup();
        while (root.getParent() != null) {
            root = root.getParent();
        }
        Thread thread = new Thread(root, work, "dyetrace-" + name, 0, false);
        thread.setDaemon(true);
        thread.setContextClassLoader(Daemons.class.getClassLoader());
        // Flink's default handler would end the process.
        thread.setUncaughtExceptionHandler(
                (failed, cause) -> Log.once(name, "its " + name + " thread failed: " + cause));
        return thread;
    }

    private static ScheduledExecutorService clock() {
        ScheduledThreadPoolExecutor clock = new ScheduledThreadPoolExecutor(1, work -> thread("clock", work));
        clock.setRemoveOnCancelPolicy(true);
        return clock;
    }
}
