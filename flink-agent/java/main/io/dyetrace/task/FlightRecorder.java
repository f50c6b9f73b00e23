package io.dyetrace.task;

import java.util.HashMap;
import java.util.Map;

/** Chooses which of a stream's anomalies to keep: of each kind the first, each new worst, and a thinning sample. */
final class FlightRecorder {
    private static final int FIRST = 20;

    private static final class Tally {
        long seen;
        long worst = Long.MIN_VALUE;
    }

    private final Map<String, Tally> tallies = new HashMap<>();

    boolean keeps(String anomaly, long severity) {
        Tally tally = tallies.computeIfAbsent(anomaly, name -> new Tally());
        boolean worse = severity > tally.worst;
        tally.worst = Math.max(tally.worst, severity);
        tally.seen++;
        return tally.seen <= FIRST || worse || tally.seen % Long.highestOneBit(tally.seen / FIRST * 2) == 0;
    }
}
