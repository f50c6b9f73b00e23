package io.dyetrace.task;

import static io.dyetrace.send.EventStream.UNSET;

import io.dyetrace.agent.Fields;
import io.dyetrace.row.RowEncoder;
import io.dyetrace.row.SqlEncoder;
import io.dyetrace.send.Buffer;
import io.dyetrace.send.EventStream;
import io.dyetrace.wire.Kind;
import io.dyetrace.wire.RuleSet;
import io.dyetrace.wire.Selection;
import java.util.Arrays;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.metrics.Counter;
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
    final boolean untimed;
    final boolean local;
    final boolean global;
    final boolean sink;
    final boolean keyed;
    final boolean stateful;
    final boolean filters;
    private final boolean bundles;
    /** Whether a step that neither changes state nor emits has discarded a retraction; or a late row. */
    private final boolean ignoresRetractions;

    private final boolean ignoresLateRows;

    /** Whether only {@link #mayHaveDropped} shows some of its drops. */
    boolean dropsUnseen;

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

    private final Buffer outputFields = new Buffer();
    private Step outermost = new Step(this, null);
    private Counter[] lateCounters = new Counter[0];
    private long lateCount;
    private long changesBefore;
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
        untimed = masks.hidesTimes(spec);
        if (untimed) {
            stream.leaveOutTimes();
        }
        global = spec.text("spec", "phase").equals("global");
        sink = spec.is("sink");
        stateful = spec.isStateful();
        keepsInputs = stateful || sink;
        filters = spec.is("calc") || instance.getClass().getName().endsWith(".StreamFilter");
        ignoresRetractions = !bundles && spec.is("group_aggregate", "materialize");
        ignoresLateRows = Fields.isA(instance, "RowTimeSortOperator");
        dropsUnseen = ignoresRetractions || ignoresLateRows;

        out = new Label(spec.id);
        stats = new Stats(sides);
        watermarks = new Watermarks(this, sides);
        windows = new Windows(this, sides);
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

    /** Takes one of Flink's own counters of late rows: a step that raises it has dropped its record. */
    void watchLateRows(Counter counter) {
        lateCounters = Arrays.copyOf(lateCounters, lateCounters.length + 1);
        lateCounters[lateCounters.length - 1] = counter;
        dropsUnseen = true;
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
            noteState();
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
        if (lateCounters.length > 0 && countedLate() && !ending.dropped) {
            anomalies.late(ending);
        } else if (ending.outputs == 0) {
            explainSilence(ending);
        }
        if (ending.chosen != null && stateful && ending.key != null && !bundles && !ending.dropped) {
            windows.sliceEnd(ending);
            follower.remember(ending);
        }
    }

    /** Called before a record's step, to tell afterwards whether it changed any state. */
    void noteState() {
        changesBefore = stats.stateWrites + stats.stateDeletes;
    }

    /** Whether {@link #endRecord} could find that the operator has dropped its record. */
    boolean mayHaveDropped(int rowKind, int outputs) {
        return lateRows() > lateCount || (outputs == 0 && ignored(rowKind));
    }

    private long lateRows() {
        long rows = 0;
        for (Counter counter : lateCounters) {
            rows += counter.getCount();
        }
        return rows;
    }

    private boolean countedLate() {
        long before = lateCount;
        lateCount = lateRows();
        return lateCount > before;
    }

    /** Takes the kind of a record that gave no output. */
    private boolean ignored(int rowKind) {
        return (ignoresLateRows || (ignoresRetractions && (rowKind & 1) == 1))
                && changesBefore == stats.stateWrites + stats.stateDeletes
                && stats.stateReads > 0;
    }

    private void explainSilence(Step silent) {
        if (filters) {
            stats.filtered++;
            if (silent.isRecorded()) {
                silent.eventOfRecord(Kind.KIND_DROP).name("filtered").end();
            }
        } else if (ignored(silent.rowKind)) {
            if (ignoresLateRows) {
                anomalies.late(silent);
            } else {
                anomalies.unmatchedRetraction(silent);
            }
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
            encoder.encode(value, outputFields);
            out.id = current.event(Kind.KIND_OUTPUT)
                    .row(encoder.rowKind(value), outputFields)
                    .head(head)
                    .windowEnd(current.isRecord() ? stateWindowEnd : current.windowEnd)
                    .end();
        } else if (takeTap()) {
            encoder.encode(value, outputFields);
            stream.begin(Kind.KIND_OUTPUT, Selection.SELECTION_TAPPED, System.currentTimeMillis())
                    .row(encoder.rowKind(value), outputFields)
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
