package io.dyetrace.state;

import io.dyetrace.task.StateProbe;
import java.util.List;
import org.apache.flink.runtime.state.internal.InternalListState;

final class TracedListState<K, N, V>
        extends TracedMergingState<K, N, V, List<V>, Iterable<V>, InternalListState<K, N, V>>
        implements InternalListState<K, N, V> {
    TracedListState(InternalListState<K, N, V> state, StateProbe probe) {
        super(state, probe);
    }

    /** The list itself: callers cast it to what their backend returns. */
    @Override
    public Iterable<V> get() throws Exception {
        Iterable<V> values = state.get();
        probe.readAll(values);
        return values;
    }

    @Override
    public List<V> getInternal() throws Exception {
        List<V> values = state.getInternal();
        probe.readAll(values);
        return values;
    }

    @Override
    public void update(List<V> values) throws Exception {
        state.update(values);
        probe.deleted(null);
        wroteAll(values);
    }

    @Override
    public void addAll(List<V> values) throws Exception {
        state.addAll(values);
        wroteAll(values);
    }

    private void wroteAll(List<V> values) {
        if (values != null) {
            for (V value : values) {
                probe.wrote(null, value);
            }
        }
    }
}
