package io.dyetrace.agent;

/**
 * Holds the object that a hook has in hand, which changes with every record.
 *
 * <p>G1 puts a memory fence after each store of a reference into an old object, which costs more than the rest of a
 * hook. So the reference goes into a slot that is replaced while it is still young.
 */
public final class Hand {
    private static final int USES_OF_A_SLOT = 4096;

    private static final class Slot {
        Object held;
    }

    private Slot slot = new Slot();
    private int uses;

    public void hold(Object object) {
        if (++uses == USES_OF_A_SLOT) {
            uses = 0;
            slot = new Slot();
        }
        slot.held = object;
    }

    public Object get() {
        return slot.held;
    }
}
