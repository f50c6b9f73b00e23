//! Windows: which ones a row belongs to, and which rows a fired one held.

use dyetrace_trace::graph::{JoinTiming, Operator, Phase, Spec, Window, WindowShape, WindowTime};
use dyetrace_trace::{Event, Kind, drop_reason};

use super::{At, KeyLog, phase};
use crate::run::Topology;

pub(crate) fn of(operator: &Operator) -> Option<&Window> {
    match &operator.spec {
        Spec::WindowAggregate(aggregate) => Some(&aggregate.window),
        Spec::Rank(rank) => rank.window.as_ref(),
        Spec::WindowAssign { window } => Some(window),
        _ => None,
    }
}

/// An operator's window with the arithmetic that goes with it.
#[derive(Clone, Copy)]
pub(crate) struct Windows {
    pub shape: WindowShape,
    offset_ms: i64,
    /// Whether rows arrive with their one window already chosen.
    attached: bool,
}

impl Windows {
    pub fn at(topology: &Topology, operator: &Operator) -> Option<Self> {
        if let Spec::Join(join) = &operator.spec {
            let is_window_join = matches!(join.timing, JoinTiming::Window { .. });
            return is_window_join.then_some(Self { shape: WindowShape::Unknown, offset_ms: 0, attached: true });
        }
        let window = of(operator)?;
        let local = topology.feeders(operator, 0).find(|feeder| phase(feeder) == Some(Phase::Local)).and_then(of);
        let attached = matches!(local.unwrap_or(window).time, WindowTime::Attached { .. });
        Some(Self { shape: window.shape, offset_ms: window.offset_ms, attached })
    }

    /// Where the window that ends here starts; unknown for a session.
    pub fn start(self, end: i64) -> Option<i64> {
        match self.shape {
            WindowShape::Tumble { size_ms } | WindowShape::Hop { size_ms, .. } => Some(end.saturating_sub(size_ms)),
            WindowShape::Cumulate { size_ms, .. } => Some(self.floor(end.saturating_sub(1), size_ms)),
            WindowShape::Session { .. } | WindowShape::Unknown => None,
        }
    }

    /// The first and last end of the slices that the window with this end is made of.
    pub fn slices(self, end: i64) -> (i64, i64) {
        match self.start(end) {
            Some(start) if !self.attached => (start.saturating_add(1), end),
            _ => (end, end),
        }
    }

    /// The ends of the windows that hold the slice with this end, ascending.
    pub fn ends(self, slice_end: i64) -> impl Iterator<Item = i64> {
        let time = slice_end.saturating_sub(1);
        let (first, last, step) = match self.shape {
            _ if self.attached => (slice_end, slice_end, 1),
            WindowShape::Hop { size_ms, slide_ms } if slide_ms > 0 => {
                let last = self.floor(time, slide_ms).saturating_add(size_ms);
                (last - (last - slice_end).max(0) / slide_ms * slide_ms, last, slide_ms)
            }
            WindowShape::Cumulate { size_ms, step_ms } if step_ms > 0 => {
                (slice_end, self.floor(time, size_ms).saturating_add(size_ms), step_ms)
            }
            _ => (slice_end, slice_end, 1),
        };
        (first..=last).step_by(step as usize)
    }

    fn floor(self, time: i64, size: i64) -> i64 {
        time.saturating_sub(time.saturating_sub(self.offset_ms).rem_euclid(size.max(1)))
    }
}

/// The event time of a row at an operator that uses one.
pub(crate) fn event_time(operator: &Operator, event: &Event) -> Option<i64> {
    event.event_time.or_else(|| {
        let column = match (&operator.spec, of(operator).map(|window| window.time)) {
            (_, Some(WindowTime::Event { column })) => column,
            (Spec::OverAggregate(over), _) => over.time_column?,
            (Spec::Join(join), _) => match join.timing {
                JoinTiming::Interval { time_columns, .. } | JoinTiming::Temporal { time_columns } => {
                    *time_columns?.get(event.side as usize)?
                }
                _ => return None,
            },
            (Spec::Rank(rank), _) if rank.keep.is_some() => rank.order.first()?.column,
            (Spec::Sort { order }, _) => order.first()?.column,
            _ => return None,
        };
        event.row().get(column).as_millis()
    })
}

/// The end of the slice that a row falls in: as recorded, or else from its fields.
pub(crate) fn slice_end(operator: &Operator, event: &Event) -> Option<i64> {
    event.window_end.or_else(|| {
        if let Spec::Join(join) = &operator.spec
            && let JoinTiming::Window { end_columns } = join.timing
        {
            return event.row().get(*end_columns.get(event.side as usize)?).as_millis();
        }
        let window = of(operator)?;
        let time = match window.time {
            WindowTime::Attached { end_column } => return event.row().get(end_column).as_millis(),
            WindowTime::Processing => event.time_ms,
            _ => event_time(operator, event)?,
        };
        let slice = match window.shape {
            WindowShape::Tumble { size_ms } => size_ms,
            WindowShape::Hop { size_ms, slide_ms } => greatest_common_divisor(size_ms, slide_ms),
            WindowShape::Cumulate { step_ms, .. } => step_ms,
            WindowShape::Session { .. } | WindowShape::Unknown => return None,
        };
        let windows = Windows { shape: window.shape, offset_ms: window.offset_ms, attached: false };
        Some(windows.floor(time, slice).saturating_add(slice))
    })
}

fn greatest_common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

pub(crate) fn was_dropped_late(log: &KeyLog<'_>, input: At) -> bool {
    log.in_step(input, Kind::Drop).is_some_and(|drop| drop.name == drop_reason::LATE)
}

pub(super) fn members(log: &KeyLog<'_>, window: &Window, output: At) -> Vec<At> {
    let counted = |at: &At| *at < output && !was_dropped_late(log, *at);
    let (Some(end), Some(windows)) = (log.events[output].window_end, Windows::at(log.topology, log.operator)) else {
        return Vec::new();
    };
    let mut members: Vec<At> = match window.shape {
        WindowShape::Session { gap_ms } if !windows.attached => session(log, output, end, gap_ms),
        _ => {
            let (first, last) = windows.slices(end);
            log.slices()
                .range(Some(first)..=Some(last))
                .flat_map(|(_, inputs)| inputs.iter().copied())
                .filter(counted)
                .collect()
        }
    };
    members.sort_unstable();
    log.settle(members)
}

/// The chain of rows, each within the gap of the next, that ends a gap before `end`, less those that an earlier
/// session of the key had already taken.
fn session(log: &KeyLog<'_>, output: At, end: i64, gap_ms: i64) -> Vec<At> {
    let by_processing_time = of(log.operator).is_some_and(|window| window.time == WindowTime::Processing);
    let time_of = |at: At| {
        if by_processing_time { Some(log.events[at].time_ms) } else { event_time(log.operator, &log.events[at]) }
    };
    let fired = log.of_kind(Kind::Output, 0..output).rfind(|&at| log.events[at].window_end < Some(end));
    let taken = |at: At, time: i64| {
        fired.is_some_and(|fired| at < fired && Some(time.saturating_add(gap_ms)) <= log.events[fired].window_end)
    };
    let inputs = log.of_kind(Kind::Input, 0..output).filter(|&at| !was_dropped_late(log, at));
    let mut rows: Vec<(i64, At)> = inputs.filter_map(|at| Some((time_of(at)?, at))).collect();
    rows.retain(|&(time, at)| time < end && !taken(at, time));
    rows.sort_unstable();
    let mut start = end.saturating_sub(gap_ms);
    let chained = rows.into_iter().rev().take_while(|&(time, _)| {
        let joins = time.saturating_add(gap_ms) >= start;
        start = start.min(time);
        joins
    });
    chained.map(|(_, at)| at).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_lies_in_each_window_that_covers_it() {
        let ends =
            |shape, slice_end| Windows { shape, offset_ms: 0, attached: false }.ends(slice_end).collect::<Vec<_>>();
        assert_eq!(ends(WindowShape::Tumble { size_ms: 10 }, 20), [20]);
        assert_eq!(ends(WindowShape::Hop { size_ms: 6, slide_ms: 2 }, -2), [-2, 0, 2]);
        assert_eq!(ends(WindowShape::Hop { size_ms: 5, slide_ms: 2 }, 2), [3, 5]);
        assert_eq!(ends(WindowShape::Cumulate { size_ms: 9, step_ms: 3 }, 15), [15, 18]);
    }
}
