package io.dyetrace.plan;

import io.dyetrace.agent.Fields;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.util.LinkedHashSet;
import java.util.Set;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.table.data.RowData;

/** Finds a SQL key's columns, which only generated code knows, by showing it a row that notes what is looked at. */
final class KeyProbe {
    private KeyProbe() {}

    /** No columns for a key that the job's own code computes. {@code selector} must be a copy that no task uses. */
    static int[] columns(Object selector, Object inputSerializer) {
        boolean generated = selector.getClass().getName().startsWith("org.apache.flink.table.runtime.keyselector.");
        return generated && Fields.isA(inputSerializer, "RowDataSerializer") ? Sql.probe(selector) : new int[0];
    }

    /** Apart, because a DataStream job may have no table classes. */
    private static final class Sql {
        @SuppressWarnings("unchecked")
        static int[] probe(Object selector) {
            Set<Integer> columns = new LinkedHashSet<>();
            InvocationHandler allNull = (row, method, args) -> {
                if (!method.getName().equals("isNullAt")) {
                    throw new UnsupportedOperationException(method.getName());
                }
                columns.add((Integer) args[0]);
                return true;
            };
            Object row =
                    Proxy.newProxyInstance(RowData.class.getClassLoader(), new Class<?>[] {RowData.class}, allNull);
            try {
                ((KeySelector<Object, ?>) selector).getKey(row);
            } catch (Exception e) {
                return new int[0];
            }
            return columns.stream().mapToInt(Integer::intValue).toArray();
        }
    }
}
