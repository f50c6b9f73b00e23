//! OVER windows: an output is made from its own row and the rest of that row's frame.

use dyetrace_trace::Kind;
use dyetrace_trace::graph::OverAggregate;

use super::window::{event_time, was_dropped_late};
use super::{At, KeyLog};

pub(super) fn frame(log: &KeyLog<'_>, over: &OverAggregate, output: At) -> Vec<At> {
    let Some(&own) = log.shown_in(output).first() else { return Vec::new() };
    let time_of = |at: At| {
        if over.time_column.is_some() {
            event_time(log.operator, &log.events[at])
        } else {
            Some(log.events[at].time_ms)
        }
    };
    let mut frame: Vec<At> = if over.range && (over.time_column.is_some() || over.preceding.is_some()) {
        let last = time_of(own).unwrap_or(i64::MAX);
        let first = over.preceding.map_or(i64::MIN, |preceding| last.saturating_sub(preceding));
        let in_range =
            |&at: &At| time_of(at).is_some_and(|time| (first..=last).contains(&time)) && !was_dropped_late(log, at);
        log.of_kind(Kind::Input, 0..output).filter(in_range).collect()
    } else {
        // Rows leave in the order in which they were aggregated.
        let rows = over.preceding.map_or(usize::MAX, |preceding| preceding as usize + 1);
        log.of_kind(Kind::Output, 0..output + 1).rev().take(rows).flat_map(|at| log.shown_in(at)).copied().collect()
    };
    frame.sort_unstable();
    frame
}
