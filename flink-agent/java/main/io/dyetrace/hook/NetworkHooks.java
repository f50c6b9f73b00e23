package io.dyetrace.hook;

import static net.bytebuddy.matcher.ElementMatchers.named;
import static net.bytebuddy.matcher.ElementMatchers.takesArgument;

import io.dyetrace.agent.Hook;
import io.dyetrace.task.Shuffle;
import io.dyetrace.task.SourceTrace;
import java.io.IOException;
import java.util.List;
import net.bytebuddy.asm.Advice;
import org.apache.flink.api.common.eventtime.WatermarkOutput;
import org.apache.flink.runtime.checkpoint.channel.InputChannelInfo;
import org.apache.flink.runtime.io.network.api.writer.ResultPartitionWriter;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamElement;
import org.apache.flink.streaming.runtime.watermarkstatus.WatermarkStatus;

/** Where records and watermarks leave and enter a task. */
public final class NetworkHooks {
    private static final String LINEAGE = "lineage across the network";
    private static final String WATERMARKS = "the watermarks of inputs";
    private static final String SPLITS = "the watermarks of splits";
    private static final String WRITER = "runtime.io.network.api.writer.";
    private static final String MULTIPLEXER = "api.common.eventtime.WatermarkOutputMultiplexer";
    private static final String[] INPUTS = {
        "streaming.runtime.tasks.OneInputStreamTask$StreamTaskNetworkOutput",
        "streaming.runtime.io.StreamTwoInputProcessorFactory$StreamTaskNetworkOutput",
        "streaming.runtime.io.StreamMultipleInputProcessorFactory$StreamTaskNetworkOutput"
    };

    private NetworkHooks() {}

    public static List<Hook> all() {
        return List.of(
                Hook.of(LINEAGE, Send.class)
                        .inCore(WRITER + "RecordWriter")
                        .on(
                                "emit",
                                named("emit")
                                        .and(takesArgument(0, named("org.apache.flink.core.io.IOReadableWritable")))
                                        .and(takesArgument(1, int.class))),
                Hook.of(LINEAGE, Broadcast.class)
                        .inCore(WRITER + "BroadcastRecordWriter")
                        .on("broadcastEmit", 1),
                Hook.of(LINEAGE, Receive.class)
                        .inCore("streaming.runtime.io.AbstractStreamTaskNetworkInput")
                        .on("processElement", 2),
                Hook.of(WATERMARKS, Advance.class)
                        .inCore(INPUTS)
                        .on(
                                "emitWatermark",
                                named("emitWatermark")
                                        .and(takesArgument(
                                                0, named("org.apache.flink.streaming.api.watermark.Watermark")))),
                Hook.of(WATERMARKS, Idle.class).in(INPUTS).on("emitWatermarkStatus", 1),
                Hook.of(SPLITS, SplitOutput.class)
                        .inCore(MULTIPLEXER)
                        .on("getImmediateOutput", 1)
                        .wrappingWith("task.SourceTrace$SplitOutput"),
                Hook.of(SPLITS, SplitOutput.class).in(MULTIPLEXER).on("getDeferredOutput", 1),
                Hook.of(SPLITS, SplitEnd.class).in(MULTIPLEXER).on("unregisterOutput", 1));
    }

    static final class Send {
        @Advice.OnMethodEnter
        static void enter(
                @Advice.Argument(0) Object element,
                @Advice.Argument(1) int subpartition,
                @Advice.FieldValue("targetPartition") ResultPartitionWriter partition)
                throws IOException {
            Shuffle.sending(element, partition, subpartition);
        }
    }

    static final class Broadcast {
        @Advice.OnMethodEnter
        static void enter(
                @Advice.Argument(0) Object element,
                @Advice.FieldValue("targetPartition") ResultPartitionWriter partition)
                throws IOException {
            Shuffle.sending(element, partition, Shuffle.BROADCAST);
        }
    }

    static final class Receive {
        @Advice.OnMethodEnter(skipOn = Advice.OnNonDefaultValue.class, suppress = Throwable.class)
        static boolean enter(
                @Advice.Argument(0) StreamElement element,
                @Advice.FieldValue("lastChannel") InputChannelInfo channel,
                @Advice.FieldValue("inputIndex") int input) {
            return Shuffle.receiving(element, channel, input);
        }
    }

    static final class Advance {
        @Advice.OnMethodEnter(suppress = Throwable.class)
        static void enter(@Advice.Argument(0) Watermark watermark) {
            Shuffle.inputAdvanced(watermark.getTimestamp());
        }
    }

    static final class Idle {
        @Advice.OnMethodEnter(suppress = Throwable.class)
        static void enter(@Advice.Argument(0) WatermarkStatus status) {
            Shuffle.inputIdle(status.isIdle());
        }
    }

    static final class SplitOutput {
        @Advice.OnMethodExit(suppress = Throwable.class)
        static void exit(@Advice.Argument(0) String split, @Advice.Return(readOnly = false) WatermarkOutput output) {
            output = SourceTrace.watch(split, output);
        }
    }

    static final class SplitEnd {
        @Advice.OnMethodExit(suppress = Throwable.class)
        static void exit(@Advice.Argument(0) String split) {
            SourceTrace.release(split);
        }
    }
}
