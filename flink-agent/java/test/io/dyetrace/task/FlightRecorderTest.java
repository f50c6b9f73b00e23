package io.dyetrace.task;

import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class FlightRecorderTest {
    @Test
    void itKeepsTheFirstTheWorstAndEverFewerOfTheRest() {
        FlightRecorder recorder = new FlightRecorder();
        assertTrue(IntStream.range(0, 20).allMatch(i -> recorder.keeps("late", 5)));
        long kept = IntStream.range(0, 1_000_000).filter(i -> recorder.keeps("late", 5)).count();
        assertTrue(kept > 100 && kept < 200, "" + kept);
        assertTrue(recorder.keeps("late", 6));
        assertTrue(recorder.keeps("expired", 0));
    }
}
