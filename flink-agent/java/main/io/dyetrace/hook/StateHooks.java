package io.dyetrace.hook;

import io.dyetrace.agent.Faults;
import io.dyetrace.agent.Hook;
import io.dyetrace.state.TracedState;
import io.dyetrace.task.Operators;
import io.dyetrace.task.StateProbe;
import io.dyetrace.task.TracedTimers;
import java.util.List;
import java.util.Map;
import net.bytebuddy.asm.Advice;
import org.apache.flink.api.common.state.State;
import org.apache.flink.api.common.state.StateDescriptor;
import org.apache.flink.runtime.state.StateEntry;
import org.apache.flink.runtime.state.ttl.TtlValue;
import org.apache.flink.streaming.api.operators.Triggerable;

/** Where operators reach their key context, keyed state and timers, and where a TTL removes state. */
public final class StateHooks {
    private static final String TTL = "runtime.state.ttl.";
    private static final String EXPIRY = "expired state";
    private static final String SWEEP = "runtime.state.heap.StateTable$StateEntryIterator";
    private static final String TIMERS = "streaming.api.operators.InternalTimerServiceImpl";

    private StateHooks() {}

    public static List<Hook> all() {
        return List.of(
                Hook.of("keys", KeySet.class)
                        .inCore("streaming.api.operators.StreamOperatorStateHandler")
                        .on("setCurrentKey", 1),
                Hook.of("state", StateMade.class)
                        .inCore(TTL + "TtlStateFactory")
                        .on("createStateAndWrapWithTtlIfEnabled", 4)
                        .wrappingWith(
                                "state.TracedValueState",
                                "state.TracedMapState",
                                "state.TracedListState",
                                "state.TracedMergingState$Reducing",
                                "state.TracedMergingState$Aggregating"),
                Hook.of("a note of asynchronous state", AsyncState.class)
                        .in("runtime.asyncprocessing.AsyncExecutionController")
                        .on("buildContext", 2),
                Hook.of(EXPIRY, Judged.class)
                        .inCore(TTL + "AbstractTtlDecorator")
                        .on("expired", 1),
                Hook.of(EXPIRY, Skipped.class)
                        .inCore(TTL + "TtlMapState$EntriesIterator")
                        .on("getUnexpiredAndUpdateOrCleanup", 1),
                Hook.of(EXPIRY, Swept.class).inCore(SWEEP).on("remove", 1),
                Hook.of(EXPIRY, Swept.class).in(SWEEP).on("update", 2),
                Hook.of("timers", TimersStarted.class)
                        .inCore(TIMERS)
                        .on("startTimerService", 3)
                        .wrappingWith("task.TracedTimers"),
                Hook.of("timers", EventTimer.class).in(TIMERS).on("registerEventTimeTimer", 2),
                Hook.of("timers", ProcessingTimer.class).in(TIMERS).on("registerProcessingTimeTimer", 2));
    }

    static final class KeySet {
        @Advice.OnMethodExit(suppress = Throwable.class)
        static void exit(@Advice.Argument(0) Object key) {
            Operators.keySet(key);
        }
    }

    static final class StateMade {
        @Advice.OnMethodExit(suppress = Throwable.class)
        static void exit(
                @Advice.Argument(1) StateDescriptor<?, ?> descriptor,
                @Advice.Argument(2) Object backend,
                @Advice.Return(readOnly = false) State state) {
            state = TracedState.wrap(backend, descriptor, state);
        }
    }

    static final class AsyncState {
        @Advice.OnMethodEnter(suppress = Throwable.class)
        static void enter() {
            Faults.note(
                    "an operator uses asynchronous state: its state, and what its outputs come from, are not recorded");
        }
    }

    static final class Judged {
        @Advice.OnMethodExit(suppress = Throwable.class)
        static void exit(
                @Advice.This Object state, @Advice.Argument(0) TtlValue<?> value, @Advice.Return boolean expired) {
            if (expired) {
                StateProbe.judgedExpired(state, value);
            }
        }
    }

    static final class Skipped {
        @Advice.OnMethodExit(suppress = Throwable.class)
        static void exit(@Advice.Argument(0) Map.Entry<?, ?> entry, @Advice.Return Object unexpired) {
            if (unexpired == null) {
                StateProbe.skipped(entry.getKey());
            }
        }
    }

    static final class Swept {
        @Advice.OnMethodEnter(suppress = Throwable.class)
        static void enter(
                @Advice.Argument(0) StateEntry<?, ?, ?> entry,
                @Advice.Argument(value = 1, optional = true) Object left) {
            StateProbe.swept(entry, left);
        }
    }

    static final class TimersStarted {
        @Advice.OnMethodEnter(suppress = Throwable.class)
        static void enter(
                @Advice.FieldValue("keyContext") Object operator,
                @Advice.Argument(value = 2, readOnly = false) Triggerable<Object, Object> target) {
            target = TracedTimers.wrap(operator, target);
        }
    }

    static final class EventTimer {
        @Advice.OnMethodExit(suppress = Throwable.class)
        static void exit(
                @Advice.FieldValue("triggerTarget") Object target,
                @Advice.Argument(0) Object namespace,
                @Advice.Argument(1) long time) {
            if (target instanceof TracedTimers) {
                ((TracedTimers<?, ?>) target).registered(true, namespace, time);
            }
        }
    }

    static final class ProcessingTimer {
        @Advice.OnMethodExit(suppress = Throwable.class)
        static void exit(
                @Advice.FieldValue("triggerTarget") Object target,
                @Advice.Argument(0) Object namespace,
                @Advice.Argument(1) long time) {
            if (target instanceof TracedTimers) {
                ((TracedTimers<?, ?>) target).registered(false, namespace, time);
            }
        }
    }
}
