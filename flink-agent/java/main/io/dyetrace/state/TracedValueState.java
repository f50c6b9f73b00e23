package io.dyetrace.state;

import io.dyetrace.task.StateProbe;
import java.io.IOException;
import org.apache.flink.runtime.state.internal.InternalValueState;

final class TracedValueState<K, N, V> extends TracedState<K, N, V, InternalValueState<K, N, V>>
        implements InternalValueState<K, N, V> {
    TracedValueState(InternalValueState<K, N, V> state, StateProbe probe) {
        super(state, probe);
    }

    @Override
    public V value() throws IOException {
        V value = state.value();
        probe.read(null, value);
        return value;
    }

    @Override
    public void update(V value) throws IOException {
        state.update(value);
        if (value == null) {
            probe.deleted(null);
        } else {
            probe.wrote(null, value);
        }
    }
}
