package io.dyetrace.agent;

import java.lang.reflect.Field;

/** Reaches what Flink keeps private, while a job is planned or a task starts. */
public final class Fields {
    private Fields() {}

    /** Null if the object has no such field. */
    public static Object read(Object target, String name) {
        for (Class<?> type = target.getClass(); type != null; type = type.getSuperclass()) {
            try {
                Field field = type.getDeclaredField(name);
                field.setAccessible(true);
                return field.get(target);
            } catch (NoSuchFieldException | IllegalAccessException elsewhere) {
                // A class further up may have it.
            }
        }
        return null;
    }

    /** Fails if the object has no such field. */
    public static void write(Object target, String name, Object value) {
        for (Class<?> type = target.getClass(); type != null; type = type.getSuperclass()) {
            try {
                Field field = type.getDeclaredField(name);
                field.setAccessible(true);
                field.set(target, value);
                return;
            } catch (NoSuchFieldException | IllegalAccessException elsewhere) {
                // A class further up may have it.
            }
        }
        throw new IllegalStateException("cannot set " + name + " of " + target.getClass().getName());
    }

    /** Whether the object's class, or one that it extends, has this simple name. It need not be loadable from here. */
    public static boolean isA(Object target, String simpleName) {
        for (Class<?> type = target == null ? null : target.getClass(); type != null; type = type.getSuperclass()) {
            if (type.getName().endsWith("." + simpleName)) {
                return true;
            }
        }
        return false;
    }
}
