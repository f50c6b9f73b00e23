package io.dyetrace.task;

import static io.dyetrace.send.EventStream.UNSET;

import io.dyetrace.agent.Fields;
import io.dyetrace.row.RowEncoder;
import io.dyetrace.row.SqlEncoder;
import io.dyetrace.send.EventStream;
import io.dyetrace.wire.Kind;
import io.dyetrace.wire.RuleSet;
import io.dyetrace.wire.Selection;
import java.util.Arrays;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.streaming.api.graph.StreamConfig;
import org.apache.flink.streaming.api.operators.StreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** One subtask of one operator: turns what the hooks see into steps. Used only by whoever may call the operator. */
public final class OperatorTrace {
    /** Of the steps after the first so many, one in so many is timed. */
    private static final int TIMED_EVERY = 256;

    final TaskTrace task;
    /** Its place among the task's operators. */
    final int index;

    final StreamOperator<?> instance;
    final Spec spec;
    final EventStream stream;
    final Stats stats;
    final Watermarks watermarks;
    final Windows windows;
    final Anomalies anomalies = new Anomalies(this);
    final SilentDrops drops;
    final Follower follower;
    final SourceTrace source;
    final Reporter reporter;
    final RowEncoder[] inputEncoders;
    final RowEncoder outputEncoder;
    final RowEncoder keyEncoder;
    /** The label of the record that it is emitting. */
    final Label out;

    /** Whether every recorded step has an INPUT. */
    final boolean keepsInputs;

    final boolean masked;
    /** Whether its rows are SQL's and have no mask, so that they are encoded here as at its neighbours. */
    final boolean sharesRows;

    final boolean untimed;
    final boolean local;
    final boolean global;
    final boolean sink;
    final boolean keyed;
    final boolean stateful;
    private final boolean bundles;
    private final boolean passesRowsOn;

    Recording recording;
    QuietStep quiet = new QuietStep(this);
    /** The open step; null if there is none, or it is quiet. */
    Step step;
    /** Whether it is chained straight to a source. */
    boolean readsSource;

    Object combiner;
    boolean usesTimers;
    /** The end of the window whose state it last addressed. */
    long stateWindowEnd = UNSET;

    int tapTokens;
    boolean timed;
    long downstreamNanos;

    private Step outermost = new Step(this, null);
    private long startNanos;
    /** The records until one is timed, and the quiet step's allowance when that was counted. */
    private int untilTimed;

    private int allowed;
    private boolean inBundle;
    private boolean missedWrites;
    private Step beforeBundle;
    private int activeBeforeBundle;

    OperatorTrace(
            TaskTrace task, int index, StreamOperator<?> instance, StreamConfig config, Spec spec, EventStream stream) {
        this.task = task;
        this.index = index;
        this.instance = instance;
        this.spec = spec;
        this.stream = stream;
        Masks masks = task.job.masks;
        int sides = spec.sides();
        inputEncoders = new RowEncoder[sides];
        Arrays.setAll(
                inputEncoders,
                side -> RowEncoder.of(config.getTypeSerializerIn(side, task.userCode), masks.input(spec, side)));
        outputEncoder = RowEncoder.of(config.getTypeSerializerOut(task.userCode), masks.output(spec));
        TypeSerializer<?> keySerializer = config.getStateKeySerializer(task.userCode);
        keyed = keySerializer != null;
        bundles = Fields.isA(instance, "AbstractMapBundleOperator")
                || Fields.isA(instance, "MiniBatchStreamingJoinOperator");
        local = !keyed && (bundles || Fields.isA(instance, "LocalSlicingWindowAggOperator"));
        keyEncoder = local
                ? SqlEncoder.ofKeySelector(Fields.read(instance, "keySelector"), masks.key(spec))
                : RowEncoder.of(keySerializer, masks.key(spec));

        masked = !masks.anything(spec).isEmpty();
        sharesRows = !masked && Arrays.stream(inputEncoders).allMatch(SqlEncoder.class::isInstance);
        passesRowsOn = sharesRows && spec.is("watermark");
        untimed = masks.hidesTimes(spec);
        if (untimed) {
            stream.leaveOutTimes();
        }
        global = spec.text("spec", "phase").equals("global");
        sink = spec.is("sink");
        stateful = spec.isStateful();
        keepsInputs = stateful || sink;

        out = new Label(spec.id);
        stats = new Stats(sides);
        watermarks = new Watermarks(this, sides);
        windows = new Windows(this, sides);
        drops = new SilentDrops(this, bundles);
        follower = new Follower(this);
        reporter = new Reporter(this);
        source = sides == 0 ? new SourceTrace(this, task.userCode) : null;
    }

    void follow(RuleSet rules) {
        recording = new Recording(rules, spec);
        missedWrites |= !recording.all || task.restoredCheckpoint().isPresent();
        if (!recording.follows) {
            follower.clear();
        }
        if (source != null) {
            source.rows.setDyes(recording.dyes);
        }
    }

    /**
     * Called between steps, after the rules may have changed: the next record takes a {@link Step}. The objects are
     * replaced for the reason that {@link io.dyetrace.agent.Hand} gives.
     */
    void renewSteps() {
        untilTimed -= allowed - quiet.allowance;
        allowed = 0;
        quiet = new QuietStep(this);
        outermost = new Step(this, null);
    }

    /** The open step, which is woken if it is quiet; or null. */
    Step step() {
        if (quiet.open) {
            quiet.wake();
        }
        return step;
    }

    Step begin(Kind opening, Label label) {
        Step next = step() == null ? outermost : step.inner();
        next.reset(opening, label);
        step = next;
        return next;
    }

    void beginRecord(int side, StreamRecord<?> element) {
        Label label = task.label == null ? task.blank : task.label;
        Step next = begin(Kind.KIND_INPUT, label);
        next.side = side;
        next.value = element.getValue();
        next.timestamp = element.hasTimestamp() ? element.getTimestamp() : UNSET;
        next.fromSource = task.fromSource;
        if (keepsInputs) {
            next.rowKind = inputEncoders[side].rowKind(next.value);
            drops.noteState();
        }
        if (recording.all || label.chosen != null) {
            next.record(recording.of(label.chosen));
        }
        if (sink && !next.isRecorded() && takeTap()) {
            next.record(Selection.SELECTION_TAPPED);
        }
        stats.in[side]++;
        untilTimed -= allowed - quiet.allowance + 1;
        if (untilTimed <= 0) {
            untilTimed = stats.in[side] < TIMED_EVERY ? 1 : TIMED_EVERY;
            timed = true;
            downstreamNanos = 0;
            startNanos = System.nanoTime();
        }
        allowed = recording.all || tapTokens > 0 ? 0 : untilTimed - 1;
        quiet.allowance = allowed;
    }

    /** The operator has returned from the record that {@link #beginRecord} announced. */
    void endRecord(Step ending) {
        if (timed) {
            timed = false;
            stats.measure("step-nanos", System.nanoTime() - startNanos - downstreamNanos);
        }
        drops.explain(ending);
        if (ending.chosen != null && stateful && ending.key != null && !bundles && !ending.dropped) {
            windows.sliceEnd(ending);
            follower.remember(ending);
        }
    }

    /** Ends the open step, in which the operator threw this, or nothing. */
    public void end(Throwable thrown) {
        Step ending = step;
        step = ending.outer;
        if (ending.openRead != null) {
            ending.openRead.run();
        }
        if (thrown != null) {
            anomalies.threw(ending, thrown);
        }
        ending.open();
    }

    /** Flink has set the operator's key context. */
    void keySet(Object key) {
        if (inBundle && keyed) {
            endBundleStep(null);
            if (key != null) {
                beginFlush(key, UNSET, true);
            }
        } else if (keyed && (quiet.open || (step != null && step.isRecord()))) {
            takeKey(key);
        }
    }

    /** The open step's record belongs to this group, whether by the key context or a local aggregate's own choice. */
    void takeKey(Object key) {
        if (quiet.open && quiet.takeKey(key)) {
            return;
        }
        Step current = step();
        if (current == null || current.key != null || key == null) {
            return;
        }
        current.setKey(key);
        follower.arrive(current);
        if (bundles) {
            // The record may fill the bundle, whose flush then runs within this step.
            current.buffered = true;
            current.open();
            if (current.chosen != null) {
                follower.remember(current);
            }
        }
    }

    /** A window buffer has taken the open step's record. */
    void buffer(Object key, long sliceEnd) {
        if (quiet.open) {
            quiet.bufferedAt = sliceEnd;
        } else if (step != null) {
            step.buffered = true;
            step.bufferedAt = sliceEnd;
            if (step.windowEnd == UNSET) {
                step.windowEnd = sliceEnd;
            }
        }
        takeKey(key);
    }

    void beginFlush(Object key, long sliceEnd, boolean keyHasItsHash) {
        Step flush = begin(Kind.KIND_FLUSH, task.blank);
        flush.setKey(key);
        flush.windowEnd = sliceEnd;
        follower.flush(flush, keyHasItsHash);
        flush.record(recording.of(null));
    }

    /** Until {@link #endBundle}, each change of key begins a step; at a local aggregate, each output does. */
    void beginBundle() {
        activeBeforeBundle = task.active;
        task.active = index;
        inBundle = true;
        beforeBundle = step();
    }

    void endBundle(Throwable thrown) {
        inBundle = false;
        task.active = activeBeforeBundle;
        endBundleStep(thrown);
    }

    private void endBundleStep(Throwable thrown) {
        if (step != beforeBundle) {
            end(thrown);
        }
    }

    void beginTimer(String domain, Object key, Object namespace, long time) {
        Step timer = begin(Kind.KIND_TIMER_FIRED, task.blank);
        timer.setKey(key);
        timer.windowEnd = Windows.endOf(namespace);
        timer.timerDomain = domain;
        timer.timerTime = time;
        follower.fire(timer, time);
        timer.record(recording.of(null));
    }

    void timerSet(String domain, Object namespace, long time) {
        usesTimers = true;
        Step current = step;
        if (current == null || (current.chosen == null && !current.isRecorded())) {
            return;
        }
        current.firstTimer = current.firstTimer == UNSET ? time : Math.min(current.firstTimer, time);
        current.lastTimer = Math.max(current.lastTimer, time);
        if (current.windowEnd == UNSET && namespace instanceof Long) {
            // In processing time, the timer is the first sign of the row's slice.
            current.windowEnd = (Long) namespace;
        }
        if (current.isRecorded()) {
            current.event(Kind.KIND_TIMER_SET)
                    .name(domain)
                    .eventTime(time)
                    .windowEnd(Windows.endOf(namespace))
                    .end();
        }
    }

    /** Sets the label of the record that the operator is about to emit. */
    void emit(Object value, RowEncoder encoder) {
        if (step() != null && !(inBundle && step == beforeBundle)) {
            emitIn(step, value, encoder);
            return;
        }
        if (inBundle && local) {
            // A partial aggregate starts with its key.
            beginFlush(value, UNSET, false);
        } else {
            begin(null, task.blank).record(recording.of(null));
        }
        try {
            emitIn(step, value, encoder);
        } finally {
            end(null);
        }
    }

    private void emitIn(Step current, Object value, RowEncoder encoder) {
        current.outputs++;
        out.id = 0;
        out.hasFields = false;
        out.rows = current.rows;
        out.chosen = current.chosen;
        task.fromSource = current.fromSource && !stateful;
        if (current.held != null && current.chosen != Selection.SELECTION_DYED) {
            Selection shown = follower.shownBy(current, value);
            if (shown != null) {
                out.chosen = shown;
                current.record(recording.of(Selection.SELECTION_NEIGHBOUR));
            }
        }
        long head = stateful ? 0 : current.label.head;
        if (current.isRecorded()) {
            if (passesRowsOn && value == current.value) {
                out.fields.clear().put(current.inputFields());
            } else {
                encoder.encode(value, out.fields);
            }
            out.hasFields = sharesRows && encoder instanceof SqlEncoder;
            out.id = current.event(Kind.KIND_OUTPUT)
                    .row(encoder.rowKind(value), out.fields)
                    .head(head)
                    .windowEnd(current.isRecord() ? stateWindowEnd : current.windowEnd)
                    .end();
        } else if (takeTap()) {
            encoder.encode(value, out.fields);
            stream.begin(Kind.KIND_OUTPUT, Selection.SELECTION_TAPPED, System.currentTimeMillis())
                    .row(encoder.rowKind(value), out.fields)
                    .end();
        }
        out.head = head == 0 ? out.id : head;
    }

    /** Whether a value that is read may have been written where no event shows it. */
    boolean showsStateValues() {
        return missedWrites;
    }

    boolean takeTap() {
        return tapTokens > 0 && tapTokens-- > 0;
    }
}
