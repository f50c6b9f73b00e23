package io.dyetrace.state;

import io.dyetrace.task.StateProbe;
import java.util.Iterator;
import java.util.Map;
import org.apache.flink.runtime.state.internal.InternalMapState;

final class TracedMapState<K, N, E, V> extends TracedState<K, N, Map<E, V>, InternalMapState<K, N, E, V>>
        implements InternalMapState<K, N, E, V> {
    TracedMapState(InternalMapState<K, N, E, V> state, StateProbe probe) {
        super(state, probe);
    }

    @Override
    public V get(E entry) throws Exception {
        V value = state.get(entry);
        probe.read(entry, value);
        return value;
    }

    @Override
    public boolean contains(E entry) throws Exception {
        boolean found = state.contains(entry);
        probe.read(entry, found, null);
        return found;
    }

    @Override
    public boolean isEmpty() throws Exception {
        boolean empty = state.isEmpty();
        probe.read(null, !empty, null);
        return empty;
    }

    @Override
    public void put(E entry, V value) throws Exception {
        state.put(entry, value);
        probe.wrote(entry, value);
    }

    @Override
    public void putAll(Map<E, V> entries) throws Exception {
        state.putAll(entries);
        if (entries != null) {
            entries.forEach(probe::wrote);
        }
    }

    @Override
    public void remove(E entry) throws Exception {
        state.remove(entry);
        probe.deleted(entry);
    }

    @Override
    public Iterable<Map.Entry<E, V>> entries() throws Exception {
        return probe.iterable(state.entries());
    }

    @Override
    public Iterable<E> keys() throws Exception {
        return probe.iterable(state.keys());
    }

    @Override
    public Iterable<V> values() throws Exception {
        return probe.iterable(state.values());
    }

    @Override
    public Iterator<Map.Entry<E, V>> iterator() throws Exception {
        return probe.iterated(state.iterator());
    }
}
