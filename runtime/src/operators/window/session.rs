//! Session windows, which grow and merge as rows come.

use dyetrace_trace::{Row, RowKind};

use super::aggregate::Panes;
use super::{ALL_PROPERTIES, Windows};
use crate::operators::{Operator, Outcome, Placement, Setup, number_in, numbers, with_kind, without_kind};
use crate::record::Record;
use crate::state::{Entries, Entry, Field, Span, State, Timer, ordered};
use crate::step::Step;

#[derive(Clone, Copy)]
struct Session {
    start: i64,
    end: i64,
    /// The end that it had at first. Its state stays there while it grows.
    pane: i64,
}

impl Session {
    fn read(stored: &Row) -> Self {
        Self { start: number_in(stored, 0), end: number_in(stored, 1), pane: number_in(stored, 2) }
    }
}

/// A key's open sessions, by their ends.
struct Sessions(State);

impl Sessions {
    fn new(setup: &mut Setup<'_>) -> Self {
        Self(setup.state("sessions", None, Entries::Ordered, ["start", "end", "pane"].map(Field::number).into()))
    }

    /// Puts a row in its session. Gives that, and the panes of the others that it swallowed; `None` if the row is late.
    fn join(&self, step: &mut Step<'_>, windows: &Windows, row: &Row) -> Outcome<Option<(Session, Vec<i64>)>> {
        let (end, schedule) = (windows.ends(row, step.now())?.first, &windows.schedule);
        let start = windows.start(end);
        // Sessions that only touch merge too. Each is at least as long as the row's window, so it meets two at most.
        let later = step.scan(self.0, Span { from: &ordered::time(start), ..Span::ALL }.first(2));
        let met: Vec<_> =
            later.iter().map(|(_, stored)| Session::read(stored)).filter(|old| old.start <= end).collect();
        let own = Session { start, end, pane: met.first().map_or(end, |first| first.pane) };
        let merged = met.iter().fold(own, |all, old| Session {
            start: all.start.min(old.start),
            end: all.end.max(old.end),
            ..all
        });
        if !schedule.admits(step, merged.end) {
            return Ok(None);
        }
        for old in met.iter().filter(|old| old.end != merged.end) {
            step.remove(self.0, &ordered::time(old.end));
            step.cancel_timer(schedule.domain, schedule.deadline(old.end), Some(old.end));
        }
        step.put(self.0, Entry::new(&ordered::time(merged.end)), numbers([merged.start, merged.end, merged.pane]));
        Ok(Some((merged, met.iter().skip(1).map(|old| old.pane).collect())))
    }

    fn close(&self, step: &mut Step<'_>, timer: &Timer) -> Option<Session> {
        let entry = ordered::time(timer.window_end?);
        let session = Session::read(&step.get(self.0, &entry)?);
        step.remove(self.0, &entry);
        Some(session)
    }
}

struct SessionAggregate {
    sessions: Sessions,
    panes: Panes,
}

pub fn aggregate(setup: &mut Setup<'_>, panes: Panes) -> Box<dyn Operator> {
    Box::new(SessionAggregate { sessions: Sessions::new(setup), panes })
}

impl Operator for SessionAggregate {
    fn on_record(&mut self, step: &mut Step<'_>, _side: usize, record: &Record) -> Outcome {
        let Some((session, swallowed)) = self.sessions.join(step, &self.panes.windows, &record.row)? else {
            return Ok(());
        };
        for pane in swallowed {
            let mut accumulator = self.panes.load_or_empty(step, session.pane);
            self.panes.merge(step, &mut accumulator, pane)?;
            self.panes.store(step, session.pane, &accumulator);
            self.panes.clear(step, pane);
        }
        self.panes.add(step, session.pane, record).map(drop)
    }

    fn on_timer(&mut self, step: &mut Step<'_>, timer: &Timer) -> Outcome {
        let Some(Session { start, end, pane }) = self.sessions.close(step, timer) else { return Ok(()) };
        let accumulator = self.panes.load_or_empty(step, pane);
        if let Some(result) = self.panes.result(step, &accumulator, start, end)? {
            step.emit_for_window(RowKind::Insert, result, end);
        }
        self.panes.clear(step, pane);
        Ok(())
    }

    fn placement(&self) -> Placement {
        Placement::Windowed(self.panes.windows.clone())
    }
}

/// Holds rows until their session ends, and emits them with its bounds.
struct SessionAssign {
    sessions: Sessions,
    windows: Windows,
    /// By the end of each row's own window.
    rows: State,
}

pub fn assign(setup: &mut Setup<'_>, windows: Windows) -> Box<dyn Operator> {
    Box::new(SessionAssign { sessions: Sessions::new(setup), windows, rows: setup.change_buffer("window-rows", 0) })
}

impl Operator for SessionAssign {
    fn on_record(&mut self, step: &mut Step<'_>, _side: usize, record: &Record) -> Outcome {
        if self.sessions.join(step, &self.windows, &record.row)?.is_some() {
            let own_end = self.windows.ends(&record.row, step.now())?.first;
            step.append(self.rows, &ordered::time(own_end), with_kind(record));
        }
        Ok(())
    }

    fn on_timer(&mut self, step: &mut Step<'_>, timer: &Timer) -> Outcome {
        let Some(Session { start, end, .. }) = self.sessions.close(step, timer) else { return Ok(()) };
        let bounds = Row::new(&self.windows.schedule.properties(&ALL_PROPERTIES, start, end));
        for (_, stored) in step.drain(self.rows, Span::before(&ordered::time(end + 1))) {
            let (kind, row) = without_kind(&stored);
            step.emit_for_window(kind, row.concat(&bounds), end);
        }
        Ok(())
    }

    fn placement(&self) -> Placement {
        Placement::Windowed(self.windows.clone())
    }
}
