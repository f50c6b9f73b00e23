package io.dyetrace.agent;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/** What the agent could not do. Each fault is one line in the log, and a NOTE from the tasks that it hits. */
public final class Faults {
    private static final int MAX_NOTES = 20;
    private static final List<String> OF_PROCESS = new CopyOnWriteArrayList<>();
    private static final ThreadLocal<List<String>> OF_TASK = new ThreadLocal<>();

    private Faults() {}

    /** From now on, this thread's notes go to this list; to every task if it is null. */
    public static void collectInto(List<String> notes) {
        OF_TASK.set(notes);
    }

    /** The notes that concern every task. The list only grows. */
    public static List<String> ofProcess() {
        return OF_PROCESS;
    }

    public static void note(String text) {
        add(OF_TASK.get() == null ? OF_PROCESS : OF_TASK.get(), text);
    }

    public static void noteForProcess(String text) {
        add(OF_PROCESS, text);
    }

    /** Takes what a hook threw, so that the job never sees it. Its message may hold a row's values, and is left out. */
    public static void hookFailed(Throwable cause) {
        StackTraceElement[] stack = cause.getStackTrace();
        String what = cause instanceof LinkageError
                ? cause.toString()
                : cause.getClass().getName();
        note("a hook failed, so events are missing: " + what + (stack.length == 0 ? "" : " at " + stack[0]));
    }

    private static void add(List<String> notes, String text) {
        if (notes.size() < MAX_NOTES && !notes.contains(text)) {
            notes.add(text);
            Log.once(text, text);
        }
    }
}
