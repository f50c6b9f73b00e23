package io.dyetrace.state;

import io.dyetrace.task.StateProbe;
import java.util.Collection;
import org.apache.flink.runtime.state.internal.InternalAggregatingState;
import org.apache.flink.runtime.state.internal.InternalMergingState;
import org.apache.flink.runtime.state.internal.InternalReducingState;

/** A state that values are added to. What an aggregate takes and gives is not of its stored type, and is left out. */
abstract class TracedMergingState<K, N, I, V, O, S extends InternalMergingState<K, N, I, V, O>>
        extends TracedState<K, N, V, S> implements InternalMergingState<K, N, I, V, O> {
    TracedMergingState(S state, StateProbe probe) {
        super(state, probe);
    }

    @Override
    public O get() throws Exception {
        O value = state.get();
        probe.read(null, value != null, this instanceof Aggregating ? null : value);
        return value;
    }

    @Override
    public void add(I value) throws Exception {
        state.add(value);
        probe.wrote(null, this instanceof Aggregating ? null : value);
    }

    @Override
    public V getInternal() throws Exception {
        return state.getInternal();
    }

    @Override
    public void updateInternal(V value) throws Exception {
        state.updateInternal(value);
    }

    @Override
    public void mergeNamespaces(N target, Collection<N> sources) throws Exception {
        state.mergeNamespaces(target, sources);
    }

    static final class Reducing<K, N, V> extends TracedMergingState<K, N, V, V, V, InternalReducingState<K, N, V>>
            implements InternalReducingState<K, N, V> {
        Reducing(InternalReducingState<K, N, V> state, StateProbe probe) {
            super(state, probe);
        }
    }

    static final class Aggregating<K, N, I, V, O>
            extends TracedMergingState<K, N, I, V, O, InternalAggregatingState<K, N, I, V, O>>
            implements InternalAggregatingState<K, N, I, V, O> {
        Aggregating(InternalAggregatingState<K, N, I, V, O> state, StateProbe probe) {
            super(state, probe);
        }
    }
}
