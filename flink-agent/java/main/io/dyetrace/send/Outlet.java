package io.dyetrace.send;

/** Takes the events of one run, from any thread. A chunk is events encoded as the {@code events} field of a batch. */
public interface Outlet {
    /** Takes record events. Without room it waits (block), or returns false at once (shed). */
    boolean offer(byte[] chunk);

    /** Takes a control event, for which more room is kept. False only when that is full too. */
    boolean control(byte[] chunk);

    /** Whether control events pile up, so that those which a later one replaces are better left out. */
    boolean isCongested();
}
