package io.dyetrace.state;

import io.dyetrace.task.StateProbe;
import org.apache.flink.api.common.state.State;
import org.apache.flink.api.common.state.StateDescriptor;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.runtime.state.internal.InternalAggregatingState;
import org.apache.flink.runtime.state.internal.InternalKvState;
import org.apache.flink.runtime.state.internal.InternalListState;
import org.apache.flink.runtime.state.internal.InternalMapState;
import org.apache.flink.runtime.state.internal.InternalReducingState;
import org.apache.flink.runtime.state.internal.InternalValueState;

/** A keyed state of any backend, seen from outside its TTL, as Flink's own latency tracking sees it. */
public abstract class TracedState<K, N, V, S extends InternalKvState<K, N, V>> implements InternalKvState<K, N, V> {
    final S state;
    final StateProbe probe;

    TracedState(S state, StateProbe probe) {
        this.state = state;
        this.probe = probe;
    }

    /** The state itself if its operator is not traced. */
    public static State wrap(Object backend, StateDescriptor<?, ?> descriptor, State state) {
        boolean list = state instanceof InternalListState;
        StateProbe probe = StateProbe.of(backend, descriptor.getName(), descriptor.getSerializer(), list, state);
        if (probe == null) {
            return state;
        } else if (list) {
            return new TracedListState<>((InternalListState<?, ?, ?>) state, probe);
        } else if (state instanceof InternalValueState) {
            return new TracedValueState<>((InternalValueState<?, ?, ?>) state, probe);
        } else if (state instanceof InternalMapState) {
            return new TracedMapState<>((InternalMapState<?, ?, ?, ?>) state, probe);
        } else if (state instanceof InternalReducingState) {
            return new TracedMergingState.Reducing<>((InternalReducingState<?, ?, ?>) state, probe);
        } else if (state instanceof InternalAggregatingState) {
            return new TracedMergingState.Aggregating<>((InternalAggregatingState<?, ?, ?, ?, ?>) state, probe);
        }
        return state;
    }

    @Override
    public void setCurrentNamespace(N namespace) {
        state.setCurrentNamespace(namespace);
        probe.setNamespace(namespace);
    }

    @Override
    public void clear() {
        state.clear();
        probe.deleted(null);
    }

    @Override
    public TypeSerializer<K> getKeySerializer() {
        return state.getKeySerializer();
    }

    @Override
    public TypeSerializer<N> getNamespaceSerializer() {
        return state.getNamespaceSerializer();
    }

    @Override
    public TypeSerializer<V> getValueSerializer() {
        return state.getValueSerializer();
    }

    @Override
    public byte[] getSerializedValue(
            byte[] address, TypeSerializer<K> keys, TypeSerializer<N> namespaces, TypeSerializer<V> values)
            throws Exception {
        return state.getSerializedValue(address, keys, namespaces, values);
    }

    @Override
    public StateIncrementalVisitor<K, N, V> getStateIncrementalVisitor(int recommendedRecords) {
        return state.getStateIncrementalVisitor(recommendedRecords);
    }
}
