//! Aggregates over tumbling, hopping and cumulating windows.

use dyetrace_trace::graph::{Changelog, Phase, WindowAggregate, WindowProperty, WindowShape};
use dyetrace_trace::{Row, RowKind};

use super::{Ends, Windows, session};
use crate::operators::accumulators::{Accumulator, Aggregator, Needs};
use crate::operators::{Operator, Outcome, Placement, Setup, unfit};
use crate::record::Record;
use crate::state::{Domain, Entries, Field, State, Timer};
use crate::step::Step;

/// Accumulators by window or slice.
pub struct Panes {
    pub windows: Windows,
    pub aggregator: Aggregator,
    state: State,
    properties: Vec<WindowProperty>,
}

impl Panes {
    pub fn load(&self, step: &mut Step<'_>, pane: i64) -> Option<Accumulator> {
        step.value(self.state.at(pane)).map(|stored| self.aggregator.load(Some(&stored), Some(pane)))
    }

    pub fn load_or_empty(&self, step: &mut Step<'_>, pane: i64) -> Accumulator {
        self.load(step, pane).unwrap_or_else(|| self.aggregator.load(None, Some(pane)))
    }

    pub fn store(&mut self, step: &mut Step<'_>, pane: i64, accumulator: &Accumulator) {
        step.set_value(self.state.at(pane), self.aggregator.store(accumulator));
    }

    /// Says whether the pane is new.
    pub fn add(&mut self, step: &mut Step<'_>, pane: i64, record: &Record) -> Outcome<bool> {
        let stored = step.value(self.state.at(pane));
        let mut accumulator = self.aggregator.load(stored.as_ref(), Some(pane));
        self.aggregator.update(step, &mut accumulator, &record.row, record.kind.is_retraction())?;
        self.store(step, pane, &accumulator);
        Ok(stored.is_none())
    }

    pub fn merge(&self, step: &mut Step<'_>, into: &mut Accumulator, pane: i64) -> Outcome {
        self.load(step, pane).map_or(Ok(()), |from| self.aggregator.merge(step, into, &from))
    }

    pub fn clear(&self, step: &mut Step<'_>, pane: i64) {
        step.clear(self.state.at(pane));
        self.aggregator.clear(step, Some(pane));
    }

    /// `None` for a window without rows.
    pub fn result(
        &mut self,
        step: &mut Step<'_>,
        accumulator: &Accumulator,
        start: i64,
        end: i64,
    ) -> Outcome<Option<Row>> {
        let (key, properties) = (step.key, self.windows.schedule.properties(&self.properties, start, end));
        (!accumulator.is_empty()).then(|| self.aggregator.results(step, accumulator, key, &properties)).transpose()
    }

    /// The windows that still take a row, `grace_ms` after they fired. It is dropped from the others.
    fn admit(&self, step: &mut Step<'_>, ends: Ends, grace_ms: i64) -> Option<Ends> {
        let schedule = &self.windows.schedule;
        let closes = |end| schedule.deadline(end).saturating_add(grace_ms);
        let first = ends.iter().find(|&end| schedule.domain == Domain::Processing || closes(end) > step.watermark());
        match first {
            None if ends.first > ends.last => step.drop_filtered(),
            None => step.drop_late(closes(ends.first)),
            Some(first) if first > ends.first => step.drop_partly_late(closes(ends.first)),
            Some(_) => {}
        }
        first.inspect(|first| step.hold_through(first - 1, ends.last - 1)).map(|first| Ends { first, ..ends })
    }
}

pub fn aggregate(setup: &mut Setup<'_>, spec: &WindowAggregate) -> Outcome<Box<dyn Operator>> {
    let windows = Windows::new(setup, &spec.window)?;
    let updates = spec.early_fire_ms.is_some() || spec.allowed_lateness_ms > 0;
    if spec.phase != Phase::Whole || (windows.is_session() && (updates || windows.is_attached())) {
        return unfit("sessions that fire early or late or were assigned before, and half aggregates, cannot run here");
    }
    let first_column = setup.operator().inputs[0].key.as_ref().map_or(0, Vec::len);
    let needs = Needs { first_column, retraction: !setup.receives(0, Changelog::Append), ttl_ms: None };
    let aggregator = Aggregator::new(setup, &spec.calls, &needs)?;
    let hops_evenly = matches!(spec.window.shape, WindowShape::Hop { size_ms, slide_ms } if size_ms % slide_ms == 0);
    let shares_slices = hops_evenly && aggregator.is_sliceable() && !updates && !windows.is_attached();
    let name = if shares_slices { "slice-aggs" } else { "window-aggs" };
    let state = setup.state(name, None, Entries::Single, aggregator.fields.clone());
    let panes = Panes { windows, aggregator, state, properties: spec.properties.clone() };
    Ok(match spec.window.shape {
        WindowShape::Session { .. } => session::aggregate(setup, panes),
        WindowShape::Hop { slide_ms, .. } if shares_slices => {
            Box::new(Sliced { panes, stride: slide_ms, cumulates: false })
        }
        WindowShape::Cumulate { step_ms, .. } if !updates && !panes.windows.is_attached() => {
            Box::new(Sliced { panes, stride: step_ms, cumulates: true })
        }
        _ => Box::new(PerWindow {
            panes,
            emitted: updates.then(|| setup.state("previous-aggs", None, Entries::Single, result_fields(setup))),
            early_fire_ms: spec.early_fire_ms.map(u64::cast_signed),
            lateness_ms: spec.allowed_lateness_ms.cast_signed(),
        }),
    })
}

fn result_fields(setup: &Setup<'_>) -> Vec<Field> {
    let origins: Vec<_> = (0..setup.input_fields(0).len()).collect();
    setup.operator().columns.iter().map(|column| Field::copy(column.clone(), origins.clone())).collect()
}

/// A row is added to each of its windows.
struct PerWindow {
    panes: Panes,
    /// The last result of each window, where one can fire more than once.
    emitted: Option<State>,
    /// 0 fires on every row.
    early_fire_ms: Option<i64>,
    lateness_ms: i64,
}

impl PerWindow {
    /// Says whether the window is still open.
    fn fire(&mut self, step: &mut Step<'_>, end: i64) -> Outcome<bool> {
        let Some(accumulator) = self.panes.load(step, end) else { return Ok(false) };
        let result = self.panes.result(step, &accumulator, self.panes.windows.start(end), end)?;
        let emitted = self.emitted.map(|emitted| emitted.at(end));
        match (emitted.and_then(|emitted| step.value(emitted)), result) {
            (previous, result) if previous == result => {}
            (previous, Some(result)) => {
                emitted.into_iter().for_each(|emitted| step.set_value(emitted, result.clone()));
                step.emit_change(previous, result, Some(end));
            }
            (previous, None) => {
                emitted.into_iter().for_each(|emitted| step.clear(emitted));
                previous.into_iter().for_each(|previous| step.emit_for_window(RowKind::Delete, previous, end));
            }
        }
        Ok(true)
    }

    fn closing_time(&self, end: i64) -> i64 {
        self.panes.windows.schedule.deadline(end).saturating_add(self.lateness_ms)
    }
}

impl Operator for PerWindow {
    fn on_record(&mut self, step: &mut Step<'_>, _side: usize, record: &Record) -> Outcome {
        let ends = self.panes.windows.ends(&record.row, step.now())?;
        for end in self.panes.admit(step, ends, self.lateness_ms).into_iter().flat_map(Ends::iter) {
            let is_new = self.panes.add(step, end, record)?;
            let schedule = &self.panes.windows.schedule;
            let has_fired = schedule.has_fired(step, end);
            if is_new && !has_fired {
                schedule.set_timer(step, end);
            }
            if is_new && self.lateness_ms > 0 {
                step.set_timer(schedule.domain, self.closing_time(end), Some(end));
            }
            match self.early_fire_ms {
                _ if has_fired => _ = self.fire(step, end)?,
                Some(0) => _ = self.fire(step, end)?,
                Some(interval) if is_new => step.set_timer(Domain::Processing, step.now() + interval, Some(end)),
                _ => {}
            }
        }
        Ok(())
    }

    fn on_timer(&mut self, step: &mut Step<'_>, timer: &Timer) -> Outcome {
        let Some(end) = timer.window_end else { return Ok(()) };
        let (is_open, schedule) = (self.fire(step, end)?, &self.panes.windows.schedule);
        if timer.domain == schedule.domain && timer.time == self.closing_time(end) {
            self.panes.clear(step, end);
            self.emitted.into_iter().for_each(|emitted| step.clear(emitted.at(end)));
        } else if let (true, Some(interval)) = (is_open && !schedule.has_fired(step, end), self.early_fire_ms) {
            step.hold(end - 1);
            step.set_timer(Domain::Processing, timer.time + interval, Some(end));
        }
        Ok(())
    }

    fn placement(&self) -> Placement {
        Placement::Windowed(self.panes.windows.clone())
    }
}

/// A row is added to one slice, and a window merges its slices when it fires.
struct Sliced {
    panes: Panes,
    stride: i64,
    /// Whether the windows share their start. Those that have fired are then summed up in the first slice.
    cumulates: bool,
}

impl Operator for Sliced {
    fn on_record(&mut self, step: &mut Step<'_>, _side: usize, record: &Record) -> Outcome {
        let ends = self.panes.windows.ends(&record.row, step.now())?;
        let Some(open) = self.panes.admit(step, ends, 0) else { return Ok(()) };
        let is_behind = open.first > ends.first;
        let slice =
            if is_behind && self.cumulates { self.panes.windows.start(ends.first) + self.stride } else { ends.first };
        if self.panes.add(step, slice, record)? || is_behind {
            self.panes.windows.schedule.set_timer(step, open.first);
        }
        Ok(())
    }

    fn on_timer(&mut self, step: &mut Step<'_>, timer: &Timer) -> Outcome {
        let Some(end) = timer.window_end else { return Ok(()) };
        let (start, panes) = (self.panes.windows.start(end), &mut self.panes);
        let (first, next) = (start + self.stride, end + self.stride);
        let mut accumulator = panes.load_or_empty(step, first);
        let second = if self.cumulates { end.max(first + self.stride) } else { first + self.stride };
        for slice in (Ends { first: second, last: end, stride: self.stride }).iter() {
            panes.merge(step, &mut accumulator, slice)?;
        }
        let result = panes.result(step, &accumulator, start, end)?;
        let continues = if self.cumulates { panes.windows.start(next) == start } else { result.is_some() };
        result.into_iter().for_each(|result| step.emit_for_window(RowKind::Insert, result, end));
        if self.cumulates && end > first {
            panes.clear(step, end);
        }
        if self.cumulates && continues {
            panes.store(step, first, &accumulator);
        } else {
            panes.clear(step, first);
        }
        if continues {
            panes.windows.schedule.set_timer(step, next);
        }
        Ok(())
    }

    fn placement(&self) -> Placement {
        Placement::Windowed(self.panes.windows.clone())
    }
}
