package io.dyetrace.hook;

import io.dyetrace.agent.Hook;
import io.dyetrace.task.Operators;
import io.dyetrace.task.TaskTrace;
import io.dyetrace.task.TracedInput;
import io.dyetrace.task.TracedOutput;
import java.util.List;
import net.bytebuddy.asm.Advice;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.runtime.checkpoint.CheckpointMetaData;
import org.apache.flink.streaming.api.graph.StreamConfig;
import org.apache.flink.streaming.api.operators.StreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.streaming.runtime.tasks.StreamTask;
import org.apache.flink.streaming.runtime.tasks.WatermarkGaugeExposingOutput;
import org.apache.flink.util.function.ThrowingConsumer;

/** Where a task builds its chain of operators, checkpoints it and ends. */
public final class TaskHooks {
    private static final String TASKS = "streaming.runtime.tasks.";
    private static final String PROCESSORS = "streaming.runtime.io.RecordProcessorUtils";

    private TaskHooks() {}

    public static List<Hook> all() {
        return List.of(
                Hook.of("every operator", OperatorMade.class)
                        .inCore("streaming.api.operators.StreamOperatorFactoryUtil")
                        .on("createOperator", 5),
                Hook.of("operators' outputs", OutputMade.class)
                        .inCore(TASKS + "OperatorChain")
                        .on("createOutputCollector", 8)
                        .wrappingWith("task.TracedOutput"),
                Hook.of("operators' inputs", FirstInput.class)
                        .inCore(PROCESSORS)
                        .on("getRecordProcessor", 1),
                Hook.of("operators' inputs", FirstInput.class).in(PROCESSORS).on("getRecordProcessor1", 1),
                Hook.of("operators' inputs", SecondInput.class).in(PROCESSORS).on("getRecordProcessor2", 1),
                Hook.of("checkpoints", Checkpoint.class)
                        .inCore(TASKS + "RegularOperatorChain")
                        .on("checkpointStreamOperator", 5),
                Hook.of("the ends of tasks", CleanUp.class)
                        .inCore(TASKS + "StreamTask")
                        .on("cleanUp", 1));
    }

    static final class OperatorMade {
        @Advice.OnMethodExit(suppress = Throwable.class)
        static void exit(
                @Advice.Argument(1) StreamTask<?, ?> task,
                @Advice.Argument(2) StreamConfig config,
                @Advice.Return Tuple2<?, ?> made) {
            TaskTrace trace = TaskTrace.of(task);
            if (trace != null) {
                trace.add(config, (StreamOperator<?>) made.f0);
            }
        }
    }

    static final class OutputMade {
        @Advice.OnMethodExit(suppress = Throwable.class)
        static void exit(
                @Advice.Argument(0) StreamTask<?, ?> task,
                @Advice.Argument(1) StreamConfig config,
                @Advice.Return(readOnly = false) WatermarkGaugeExposingOutput<StreamRecord<Object>> output) {
            TaskTrace trace = TaskTrace.of(task);
            if (trace != null) {
                output = new TracedOutput<>(trace, config, output);
            }
        }
    }

    static final class FirstInput {
        @Advice.OnMethodExit(suppress = Throwable.class)
        static void exit(
                @Advice.Argument(0) Object input,
                @Advice.Return(readOnly = false) ThrowingConsumer<StreamRecord<Object>, Exception> processor) {
            processor = TracedInput.wrap(input, 0, processor);
        }
    }

    static final class SecondInput {
        @Advice.OnMethodExit(suppress = Throwable.class)
        static void exit(
                @Advice.Argument(0) Object input,
                @Advice.Return(readOnly = false) ThrowingConsumer<StreamRecord<Object>, Exception> processor) {
            processor = TracedInput.wrap(input, 1, processor);
        }
    }

    static final class Checkpoint {
        @Advice.OnMethodEnter(suppress = Throwable.class)
        static void enter(@Advice.Argument(0) Object operator, @Advice.Argument(1) CheckpointMetaData checkpoint) {
            Operators.checkpoint(operator, checkpoint.getCheckpointId());
        }
    }

    static final class CleanUp {
        @Advice.OnMethodExit(onThrowable = Throwable.class, suppress = Throwable.class)
        static void exit(@Advice.Argument(0) Throwable cause, @Advice.FieldValue("failing") boolean failing) {
            TaskTrace trace = TaskTrace.current();
            if (trace != null) {
                trace.close(cause, cause != null && !failing);
            }
        }
    }
}
