//! Windows: which ones a row is in, and when they fire.
//!
//! A window's bounds are on the wall clock. For a time with a zone they are therefore in the job's zone, while timers
//! and watermarks are instants.

mod aggregate;
mod assign;
mod session;

pub use aggregate::aggregate;
pub use assign::assign;
use dyetrace_expr::calendar::{to_instant, to_local};
use dyetrace_trace::graph::{Graph, Operator, Rank, Spec, Window, WindowProperty, WindowShape, WindowTime};
use dyetrace_trace::{DataType, Row, Timestamp, Value};
use jiff::tz::TimeZone;

use super::{Failure, Outcome, Setup, unfit};
use crate::state::Domain;
use crate::step::Step;

const ALL_PROPERTIES: [WindowProperty; 3] = [WindowProperty::Start, WindowProperty::End, WindowProperty::Time];

/// When windows fire.
#[derive(Clone)]
pub struct Schedule {
    pub domain: Domain,
    /// Set where the time attribute is an instant.
    zone: Option<TimeZone>,
}

impl Schedule {
    /// For the windows of an operator, or those that were attached to its input further up.
    pub fn of(setup: &Setup<'_>) -> Self {
        let (domain, is_instant) = time_attribute(setup.graph(), setup.operator()).unwrap_or((Domain::Event, false));
        Self { domain, zone: is_instant.then(|| setup.zone.clone()) }
    }

    /// The time at which a window fires.
    pub fn deadline(&self, end: i64) -> i64 {
        self.zone.as_ref().map_or(end - 1, |zone| to_instant(Timestamp::from_millis(end), zone).millis - 1)
    }

    pub fn has_fired(&self, step: &Step<'_>, end: i64) -> bool {
        self.domain == Domain::Event && self.deadline(end) <= step.watermark()
    }

    pub fn set_timer(&self, step: &mut Step<'_>, end: i64) {
        step.set_timer(self.domain, self.deadline(end), Some(end));
    }

    /// Takes a row for one window and sees that the window fires, or drops the row as late.
    pub fn admits(&self, step: &mut Step<'_>, end: i64) -> bool {
        let is_late = self.has_fired(step, end);
        if is_late {
            step.drop_late(self.deadline(end));
        } else {
            step.hold(end - 1);
            self.set_timer(step, end);
        }
        !is_late
    }

    fn wall_time(&self, time: i64) -> i64 {
        self.zone.as_ref().map_or(time, |zone| to_local(Timestamp::from_millis(time), zone).millis)
    }

    fn properties(&self, properties: &[WindowProperty], start: i64, end: i64) -> Vec<Value> {
        let value = |property: &WindowProperty| match property {
            WindowProperty::Start => Value::Timestamp(Timestamp::from_millis(start)),
            WindowProperty::End => Value::Timestamp(Timestamp::from_millis(end)),
            WindowProperty::Time if self.zone.is_none() => Value::Timestamp(Timestamp::from_millis(end - 1)),
            WindowProperty::Time => Value::TimestampLtz(Timestamp::from_millis(self.deadline(end))),
        };
        properties.iter().map(value).collect()
    }
}

/// The domain of the nearest windows that are made from a time, and whether that time is an instant.
fn time_attribute(graph: &Graph, operator: &Operator) -> Option<(Domain, bool)> {
    let time = match &operator.spec {
        Spec::WindowAssign { window } | Spec::Rank(Rank { window: Some(window), .. }) => window.time,
        Spec::WindowAggregate(aggregate) => aggregate.window.time,
        _ => WindowTime::Recorded,
    };
    match time {
        WindowTime::Processing => Some((Domain::Processing, true)),
        WindowTime::Event { column } => {
            let column = graph.input_columns(operator, 0).into_iter().nth(column)?;
            Some((Domain::Event, matches!(column.data_type, DataType::TimestampLtz { .. })))
        }
        _ => time_attribute(graph, graph.operator(*operator.inputs.first()?.from.first()?)?),
    }
}

/// The ends of the windows that hold a row. There are none if `first` is after `last`.
#[derive(Clone, Copy)]
pub struct Ends {
    pub first: i64,
    pub last: i64,
    pub stride: i64,
}

impl Ends {
    pub fn iter(self) -> impl DoubleEndedIterator<Item = i64> {
        (0..=(self.last - self.first).div_euclid(self.stride)).map(move |nth| self.first + nth * self.stride)
    }
}

#[derive(Clone)]
pub struct Windows {
    window: Window,
    pub schedule: Schedule,
}

impl Windows {
    pub fn new(setup: &Setup<'_>, window: &Window) -> Outcome<Self> {
        let is_valid = match window.shape {
            WindowShape::Tumble { size_ms: length } | WindowShape::Session { gap_ms: length } => length > 0,
            WindowShape::Hop { size_ms, slide_ms: stride } | WindowShape::Cumulate { size_ms, step_ms: stride } => {
                size_ms > 0 && stride > 0
            }
            WindowShape::Unknown => matches!(window.time, WindowTime::Attached { .. }),
        };
        if !is_valid || window.time == WindowTime::Recorded {
            return unfit("its windows have no length, or no time");
        }
        Ok(Self { window: window.clone(), schedule: Schedule::of(setup) })
    }

    pub fn event_time(&self, row: &Row) -> Option<i64> {
        match self.window.time {
            WindowTime::Event { column } => super::millis_in(row, column),
            _ => None,
        }
    }

    /// The end of the finest interval around a row's time that no window's bound cuts.
    pub fn slice_end(&self, row: &Row, now: i64) -> Option<i64> {
        let slice_ms = match self.window.shape {
            _ if self.is_attached() => return self.ends(row, now).ok().map(|ends| ends.first),
            WindowShape::Tumble { size_ms: slice_ms } | WindowShape::Cumulate { step_ms: slice_ms, .. } => slice_ms,
            WindowShape::Hop { size_ms, slide_ms } => greatest_common_divisor(size_ms, slide_ms),
            WindowShape::Session { .. } | WindowShape::Unknown => return None,
        };
        Some(self.floor(self.wall_time(row, now).ok()?, slice_ms) + slice_ms)
    }

    pub fn ends(&self, row: &Row, now: i64) -> Outcome<Ends> {
        let time = self.wall_time(row, now)?;
        let only = |end| Ends { first: end, last: end, stride: 1 };
        Ok(match self.window.shape {
            _ if self.is_attached() => only(time),
            WindowShape::Tumble { size_ms } => only(self.floor(time, size_ms) + size_ms),
            WindowShape::Hop { size_ms, slide_ms: stride } => Ends {
                first: self.floor(time - size_ms, stride) + stride + size_ms,
                last: self.floor(time, stride) + size_ms,
                stride,
            },
            WindowShape::Cumulate { size_ms, step_ms: stride } => {
                Ends { first: self.floor(time, stride) + stride, last: self.floor(time, size_ms) + size_ms, stride }
            }
            WindowShape::Session { gap_ms } => only(time + gap_ms),
            WindowShape::Unknown => only(time),
        })
    }

    /// For a session, the start of a row's own window.
    fn start(&self, end: i64) -> i64 {
        match self.window.shape {
            WindowShape::Tumble { size_ms } | WindowShape::Hop { size_ms, .. } => end - size_ms,
            WindowShape::Cumulate { size_ms, .. } => self.floor(end - 1, size_ms),
            WindowShape::Session { gap_ms } => end - gap_ms,
            WindowShape::Unknown => end,
        }
    }

    fn is_attached(&self) -> bool {
        matches!(self.window.time, WindowTime::Attached { .. })
    }

    fn is_session(&self) -> bool {
        matches!(self.window.shape, WindowShape::Session { .. })
    }

    /// For an attached window, its end.
    fn wall_time(&self, row: &Row, now: i64) -> Outcome<i64> {
        match self.window.time {
            WindowTime::Attached { end_column } => super::time_in(row, end_column),
            WindowTime::Processing => Ok(self.schedule.wall_time(now)),
            _ => Ok(self.schedule.wall_time(self.event_time(row).ok_or(Failure::Row(super::watermark::NULL_TIME))?)),
        }
    }

    fn floor(&self, time: i64, length: i64) -> i64 {
        time - (time - self.window.offset_ms).rem_euclid(length)
    }
}

fn greatest_common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
