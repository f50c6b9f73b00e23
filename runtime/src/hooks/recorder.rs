//! Decides which steps are recorded, and makes their events.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dyetrace_trace::graph::{Operator, Spec};
use dyetrace_trace::wire::Detail;
use dyetrace_trace::{Event, EventStream, Kind, OperatorId, Row, RowKind, Selection, counter, drop_reason};

use super::dye::DyeTable;
use super::flight::{FlightRecorder, Incident};
use super::mask::Masks;
use super::rules::{self, RuleBook, Scope};
use super::stats::{Counters, Histograms, Load};
use super::watermarks::{Signal, WatermarkLine, WatermarkLog};
use super::{Activation, Cause, Moment};
use crate::record::{Record, SourceRow, Tag};
use crate::state::{Access, Domain};

const BUSY_STATS_INTERVAL: Duration = Duration::from_secs(1);
const QUIET_STATS_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Source,
    Stateless,
    Stateful { shows_stored_rows: bool },
    Sink,
}

/// The step that is being followed.
#[derive(Default)]
struct Step {
    /// What all its events share.
    common: Event,
    /// Its INPUT, TIMER_FIRED or FLUSH, until that is recorded.
    opening: Option<Event>,
    /// The id of its first event, or 0.
    first: u64,
    recorded: bool,
    key: Row,
    on_dyed_key: bool,
    marks: u64,
    head: u64,
}

pub struct Recorder {
    stream: EventStream,
    operator: OperatorId,
    role: Role,
    book: Arc<RuleBook>,
    scope: Scope,
    step: Step,
    dye: DyeTable,
    flight: FlightRecorder,
    watermarks: WatermarkLog,
    last_stats: (Instant, Counters, i64),
    pub masks: Masks,
    pub histograms: Histograms,
    pub load: Load,
    /// What the current step met, kept until it is known whether the step is recorded.
    pub incidents: Vec<Incident>,
}

impl Recorder {
    pub fn open(stream: EventStream, operator: &Operator, book: Arc<RuleBook>, masks: Masks, open: Event) -> Self {
        let role = match &operator.spec {
            Spec::Source(_) | Spec::Values { .. } => Role::Source,
            Spec::Sink(_) => Role::Sink,
            spec if spec.is_stateful() => {
                Role::Stateful { shows_stored_rows: matches!(spec, Spec::Join(_) | Spec::Rank(_) | Spec::Materialize) }
            }
            _ => Role::Stateless,
        };
        let mut recorder = Self {
            stream,
            operator: operator.id,
            role,
            scope: book.scope(operator.id),
            book,
            step: Step::default(),
            dye: DyeTable::default(),
            flight: FlightRecorder::default(),
            watermarks: WatermarkLog::default(),
            last_stats: (Instant::now(), Counters::default(), i64::MIN),
            masks,
            histograms: Histograms::default(),
            load: Load::default(),
            incidents: Vec::new(),
        };
        recorder.scope.saw_every_write &= open.detail.as_ref().is_none_or(|open| open.restored_checkpoint.is_none());
        recorder.send_rules(open);
        recorder
    }

    pub fn attention(&self) -> u64 {
        let chooses_rows = self.role == Role::Source && self.scope.chooses_rows();
        u64::from(self.scope.all || self.scope.tap.is_some() || chooses_rows || !self.dye.is_empty())
    }

    /// Says whether the step is to be followed.
    pub fn begin(&mut self, activation: &Activation<'_>, counters: &mut Counters) -> bool {
        let key = activation.key;
        let marks = self.scope.in_force
            & match activation.cause {
                Cause::Record { record, .. } => record.tag.marks,
                Cause::Timer(timer) => self.dye.release(key, timer.window_end.map_or(timer.time, |end| end - 1)),
                Cause::Flush => self.dye.release(key, i64::MIN),
            };
        let mut selection = self.scope.selection(marks);
        let mut on_dyed_key = false;
        if let Role::Stateful { shows_stored_rows } = self.role {
            let dyes = marks & rules::DYES;
            if let (true, Cause::Record { side, record, .. }) = (dyes != 0, activation.cause) {
                self.dye.dye(key, dyes, shows_stored_rows.then_some((side, &record.row)));
            }
            if let Some(dyed) = self.dye.key(key) {
                on_dyed_key = true;
                if selection.is_none() && dyed.marks & self.scope.recorded != 0 {
                    if dyed.admits(activation.cause) {
                        selection = Some(Selection::Neighbour);
                    } else {
                        counters.over_budget += 1;
                    }
                }
            }
        }
        if selection.is_none() && marks == 0 && !on_dyed_key && self.scope.tap.is_none() {
            return false;
        }
        self.step = Step { on_dyed_key, marks, ..self.new_step(activation) };
        match selection {
            Some(selection) => self.start_recording(selection),
            None if self.role == Role::Sink && self.scope.taps_next() => self.start_recording(Selection::Tapped),
            None => {}
        }
        true
    }

    pub fn end(&mut self, activation: &Activation<'_>, record_origin: impl FnOnce() -> u64) {
        let mut incidents = std::mem::take(&mut self.incidents);
        if !self.step.recorded {
            incidents.retain(|incident| incident.name != drop_reason::FILTERED && self.flight.keeps(incident));
            if !incidents.is_empty() {
                self.step = self.new_step(activation);
                if self.step.head == 0 {
                    self.step.head = record_origin();
                }
                self.start_recording(Selection::Anomaly);
            }
        }
        for Incident { mut event, .. } in incidents.drain(..) {
            if let (Cause::Record { side, record, placement }, false) =
                (activation.cause, event.kind() == Kind::StateExpired)
            {
                event.fields = self.masks.input(side, &record.row);
                (event.row_kind, event.head) = (record.kind.into(), self.step.head);
                if event.kind() == Kind::WatermarkOut {
                    self.watermarks.supersede_output();
                } else {
                    (event.window_end, event.event_time) = placement.of(side, &record.row, activation.moment.now);
                }
            }
            self.in_step(event);
        }
        self.incidents = incidents;
        self.step = Step::default();
    }

    pub fn output(&mut self, kind: RowKind, row: &Row, window_end: Option<i64>, shown: Option<(usize, &Row)>) -> Tag {
        let mut marks = self.step.marks;
        if let (true, Some((side, stored))) = (self.step.on_dyed_key, shown) {
            marks |= self.dye.marks_of(side, stored) & self.scope.in_force;
        }
        let chosen = self.scope.selection(marks);
        if chosen.is_some() && !self.step.recorded {
            self.start_recording(Selection::Neighbour);
        }
        let selection = chosen
            .or_else(|| self.step.recorded.then(|| self.step.common.selection()))
            .or_else(|| self.scope.taps_next().then_some(Selection::Tapped));
        let head = if self.role == Role::Stateless { self.step.head } else { 0 };
        let id = selection.map_or(0, |selection| {
            let fields = self.masks.output(row);
            let event = Event { row_kind: kind.into(), fields, window_end, head, ..Event::of(Kind::Output) };
            self.record(event, selection)
        });
        Tag { id, head: if head == 0 { id } else { head }, marks }
    }

    pub fn hold(&mut self, from: i64, until: i64) {
        if self.step.marks != 0 {
            self.dye.hold(&self.step.key, self.step.marks, from, until);
        }
    }

    pub fn state(&mut self, kind: Kind, mut access: Access<'_>, found: usize) {
        if self.step.recorded {
            if kind == Kind::StateRead && self.scope.saw_every_write {
                access.value = None;
            }
            self.in_step(Event { count: found as u64, ..self.state_event(kind, access) });
        }
    }

    pub fn expired(&mut self, access: Access<'_>, written_ms: i64, age_ms: i64) {
        self.histograms.expired_at(age_ms);
        let event = Event { event_time: Some(written_ms), ..self.state_event(Kind::StateExpired, access) };
        if self.step.recorded {
            self.in_step(event);
        } else {
            self.incidents.push(Incident { name: counter::STATE_EXPIRED_READS, severity: age_ms, event });
        }
    }

    pub fn swept(&mut self, key: &Row, access: Access<'_>, written_ms: i64, moment: Moment) {
        let marks = self.dye.key(key).map_or(0, |dyed| dyed.marks);
        if let Some(selection) = self.scope.selection(marks) {
            let event = self.state_event(Kind::StateExpired, access);
            self.alone(Event { key: self.masks.key(key), event_time: Some(written_ms), ..event }, selection, moment);
        }
    }

    /// Adds an event to the step, if that is recorded.
    pub fn in_step(&mut self, event: Event) {
        if self.step.recorded {
            self.record(event, self.step.common.selection());
        }
    }

    pub fn source_row(&mut self, row: &SourceRow, split: &str, moment: Moment) -> Tag {
        let marks = self.scope.marks(row, split);
        let selection = self.scope.selection(marks).or_else(|| self.scope.taps_next().then_some(Selection::Tapped));
        let id = selection.map_or(0, |selection| self.alone(self.source_event(row, split), selection, moment));
        Tag { id, head: id, marks }
    }

    pub fn source_row_in_hand(&mut self, row: &SourceRow, split: &str, moment: Moment) -> u64 {
        self.alone(self.source_event(row, split), Selection::Anomaly, moment)
    }

    pub fn source_error(&mut self, class: &'static str, message: &str, at: (&str, u64), moment: Moment) -> bool {
        let incident = Incident::named(Kind::Error, class, 0);
        let kept = self.scope.all || self.flight.keeps(&incident);
        if kept {
            let event = Event { text: self.masks.text(message), split: at.0.into(), offset: at.1, ..incident.event };
            self.alone(event, self.anomaly_selection(), moment);
        }
        kept
    }

    pub fn watermark(&mut self, line: WatermarkLine<'_>, signal: Signal, moment: Moment) {
        let Self { stream, watermarks, step, .. } = self;
        watermarks.log(line, signal, moment, self.scope.all, &mut |mut event| {
            if step.recorded && event.time_ms == moment.now {
                event.step_offset = step.offset_of(stream.next_id().0);
            }
            stream.record(event);
        });
    }

    pub fn source_watermark_jumped(&mut self, watermark: i64, mover: &Record, moment: Moment) {
        self.watermarks.supersede_output();
        let event = Event {
            event_time: Some(watermark),
            parent: mover.tag.id,
            head: mover.tag.head,
            fields: self.masks.output(&mover.row),
            ..Event::of(Kind::WatermarkOut)
        };
        self.alone(event, self.anomaly_selection(), moment);
    }

    pub fn tick(&mut self, moment: Moment, counters: &Counters) {
        if self.scope.version != self.book.version() {
            let scope = self.book.scope(self.operator);
            self.scope = Scope { saw_every_write: self.scope.saw_every_write && scope.all, ..scope };
            self.dye.retain(self.scope.in_force);
            self.send_rules(Event { time_ms: moment.now, ..Event::of(Kind::Rules) });
        }
        if let Some(text) = self.dye.take_overflow_note() {
            self.control(Event { text, ..Event::of(Kind::Note) }, moment);
        }
        let (sent, sent_counters, sent_watermark) = &self.last_stats;
        let changed = sent_counters != counters || *sent_watermark != moment.watermark;
        if sent.elapsed() >= if changed { BUSY_STATS_INTERVAL } else { QUIET_STATS_INTERVAL } {
            self.send_stats(Event::of(Kind::Stats), moment, counters);
        } else {
            self.send_waiting_watermarks();
            self.stream.flush();
        }
    }

    pub fn send_stats(&mut self, event: Event, moment: Moment, counters: &Counters) {
        self.last_stats = (Instant::now(), counters.clone(), moment.watermark);
        let counters = counters.named().into_iter().chain(self.load.named()).collect();
        let detail = Detail { counters, histograms: self.histograms.named(), ..Detail::default() };
        self.control(Event { detail: Some(Box::new(detail)), ..event }, moment);
    }

    pub fn control(&mut self, event: Event, moment: Moment) {
        self.send_waiting_watermarks();
        self.stream.control(moment.stamp(event));
    }

    fn send_rules(&mut self, mut event: Event) {
        event.detail.get_or_insert_default().rules = Some(self.scope.published.clone());
        self.stream.control(event);
    }

    fn send_waiting_watermarks(&mut self) {
        for event in self.watermarks.take_waiting() {
            self.stream.record(event);
        }
    }

    fn anomaly_selection(&self) -> Selection {
        if self.scope.all { Selection::All } else { Selection::Anomaly }
    }

    fn new_step(&self, activation: &Activation<'_>) -> Step {
        let common = activation.moment.stamp(Event { key: self.masks.key(activation.key), ..Event::default() });
        let mut step = Step { common, key: activation.key.clone(), ..Step::default() };
        step.opening = match activation.cause {
            Cause::Record { side, record, placement } => {
                (step.common.side, step.common.parent, step.head) = (side as u32, record.tag.id, record.tag.head);
                (self.role != Role::Stateless || record.tag.id == 0).then(|| {
                    let (window_end, event_time) = placement.of(side, &record.row, activation.moment.now);
                    Event {
                        row_kind: record.kind.into(),
                        fields: self.masks.input(side, &record.row),
                        window_end,
                        event_time,
                        ..Event::of(Kind::Input)
                    }
                })
            }
            Cause::Timer(timer) => Some(timer_event(Kind::TimerFired, timer.domain, timer.time, timer.window_end)),
            Cause::Flush => Some(Event::of(Kind::Flush)),
        };
        step
    }

    fn start_recording(&mut self, selection: Selection) {
        self.step.recorded = true;
        self.step.common.set_selection(selection);
        if let Some(opening) = self.step.opening.take() {
            self.in_step(Event { head: self.step.head, ..opening });
        }
    }

    fn record(&mut self, event: Event, selection: Selection) -> u64 {
        let step_offset = self.step.offset_of(self.stream.next_id().0);
        let Event { time_ms, watermark, parent, side, ref key, .. } = self.step.common;
        let (key, selection) = (key.clone(), selection.into());
        self.stream.record(Event { step_offset, time_ms, watermark, parent, side, key, selection, ..event }).0
    }

    /// Records an event that is a step by itself.
    fn alone(&mut self, event: Event, selection: Selection, moment: Moment) -> u64 {
        self.stream.record(Event { selection: selection.into(), ..moment.stamp(event) }).0
    }

    fn source_event(&self, row: &SourceRow, split: &str) -> Event {
        let (row_kind, fields) = (row.kind.into(), self.masks.output(&row.row));
        Event { row_kind, fields, split: split.into(), offset: row.offset, ..Event::of(Kind::Output) }
    }

    fn state_event(&self, kind: Kind, access: Access<'_>) -> Event {
        let Access { spec, window_end, entry, value } = access;
        let entry = spec.entry_fields().zip(entry).map(|(fields, entry)| (fields, Row::from_bytes(entry)));
        Event {
            name: spec.name.clone(),
            window_end,
            entry: entry.map(|(fields, entry)| self.masks.state(fields, &entry)).unwrap_or_default(),
            fields: value.map(|value| self.masks.state(&spec.value, value)).unwrap_or_default(),
            ..Event::of(kind)
        }
    }
}

impl Step {
    /// How far the event with this id is from the step's first, which it may be itself.
    fn offset_of(&mut self, id: u64) -> u32 {
        if self.first == 0 {
            self.first = id;
        }
        (id - self.first) as u32
    }
}

impl Moment {
    pub(super) fn stamp(self, event: Event) -> Event {
        Event { time_ms: self.now, watermark: (self.watermark != i64::MIN).then_some(self.watermark), ..event }
    }
}

pub fn timer_event(kind: Kind, domain: Domain, time: i64, window_end: Option<i64>) -> Event {
    let name = match domain {
        Domain::Event => "event",
        Domain::Processing => "processing",
    };
    Event { name: name.into(), event_time: Some(time), window_end, ..Event::of(kind) }
}
