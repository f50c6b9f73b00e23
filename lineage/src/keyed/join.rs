//! Joins: each half of an output is the input that has its fields.

use std::collections::VecDeque;

use dyetrace_trace::graph::{Expr, Join, JoinTiming, JoinType};
use dyetrace_trace::{Event, EventId, Kind, Row};
use foldhash::HashMap;

use super::window::{event_time, slice_end, was_dropped_late};
use super::{At, KeyLog};
use crate::evaluate;

pub(crate) fn is_padded_side(join: &Join, side: usize) -> bool {
    matches!((join.join_type, side), (JoinType::Left, 1) | (JoinType::Right, 0) | (JoinType::Full, _))
}

pub(crate) fn emits_left_alone(join: &Join) -> bool {
    matches!(join.join_type, JoinType::Semi | JoinType::Anti)
}

/// By side, the inputs that added each row.
type Copies = [HashMap<Row, Vec<At>>; 2];

fn copies(log: &KeyLog<'_>) -> Copies {
    let mut copies = Copies::default();
    for at in log.inputs().filter(|&at| !log.is_retraction(at) && !was_dropped_late(log, at)) {
        copies[usize::from(log.events[at].side != 0)].entry(log.events[at].row()).or_default().push(at);
    }
    copies
}

fn left_arity(log: &KeyLog<'_>) -> usize {
    let left = log.inputs().map(|at| &log.events[at]).find(|input| input.side == 0);
    left.map_or_else(|| log.topology.input_columns(log.operator.id, 0).len(), |input| input.row().arity())
}

/// A batch emits only its net effect, so no step tells equal rows apart. But the outputs that stand in the end are as
/// many as the pairs of rows that do, and are matched with them in order. Any other shows the latest copies before it.
fn batched_origins(log: &KeyLog<'_>, join: &Join, left_arity: usize, copies: &Copies) -> HashMap<At, Vec<At>> {
    let mut equals = HashMap::<Row, Vec<At>>::default();
    log.outputs().for_each(|at| equals.entry(log.events[at].row()).or_default().push(at));
    let mut origins = HashMap::default();
    for (row, outputs) in equals {
        let halves: [Row; 2] = row.split_at(left_arity).into();
        let shown = [0, 1].into_iter().filter(|&side| !(is_padded_side(join, side) && halves[side].is_all_null()));
        let sides = Vec::from_iter(shown.filter_map(|side| copies[side].get(&halves[side])));
        let mut standing = VecDeque::new();
        for output in outputs {
            let ended = if log.is_retraction(output) { standing.pop_front() } else { None };
            standing.extend((!log.is_retraction(output)).then_some(output));
            let latest = |copies: &&Vec<At>| {
                copies[..copies.partition_point(|&at| at < ended.unwrap_or(output))].last().copied()
            };
            origins.insert(output, sides.iter().filter_map(latest).collect());
        }
        let mut pairs = vec![Vec::new()];
        for copies in &sides {
            let live = || copies.iter().filter(|&&at| log.is_live(at, log.events.len()));
            pairs = pairs.iter().flat_map(|pair| live().map(move |at| [&pair[..], &[*at]].concat())).collect();
        }
        pairs.sort_by_key(|pair| pair.iter().copied().max());
        origins.extend(standing.into_iter().rev().zip(pairs.into_iter().rev()));
    }
    origins
}

pub(super) fn origins(log: &KeyLog<'_>, join: &Join) -> HashMap<At, Vec<At>> {
    let (left_arity, copies) = (left_arity(log), copies(log));
    if join.mini_batch {
        return batched_origins(log, join, left_arity, &copies);
    }
    let mut repeats = HashMap::<(EventId, bool, Row), Vec<At>>::default();
    for at in log.outputs() {
        repeats.entry((log.events[at].step(), log.is_retraction(at), log.events[at].row())).or_default().push(at);
    }
    // Outside a record's own step, as when a timer fires, copies of a row may leave in several steps.
    let mut emitted = HashMap::<Row, usize>::default();
    let mut groups: Vec<_> = repeats.into_iter().collect();
    groups.sort_unstable_by_key(|(_, outputs)| outputs[0]);
    let mut origins = HashMap::default();
    for ((_, retracts, row), outputs) in groups {
        let first = outputs[0];
        let trigger = log.input_of_step(first);
        let halves: [Row; 2] = row.split_at(left_arity).into();
        let candidates = [0, 1].map(|side| {
            if side == 1 && emits_left_alone(join) || is_padded_side(join, side) && halves[side].is_all_null() {
                return Vec::new();
            }
            if let Some(own) =
                trigger.filter(|&at| log.events[at].side as usize == side && log.events[at].row() == halves[side])
            {
                return vec![own];
            }
            let earlier = copies[side]
                .get(&halves[side])
                .map_or(&[][..], |copies| &copies[..copies.partition_point(|&at| at < first)]);
            let live: Vec<At> = earlier.iter().copied().filter(|&at| log.is_live(at, first)).collect();
            let latest = || earlier.last().copied().into_iter().collect();
            let is_version = side == 1 && matches!(join.timing, JoinTiming::Temporal { .. });
            if live.is_empty() || is_version { latest() } else { live }
        });
        let [left, right] = &candidates;
        let pairs = left.len().max(1) * right.len().max(1);
        let start = match trigger {
            // Where fewer copies came out than were stored, the older ones had expired.
            Some(_) => pairs.saturating_sub(outputs.len()),
            None if retracts => 0,
            None => {
                let before = emitted.entry(row).or_default();
                std::mem::replace(before, *before + outputs.len())
            }
        };
        for (nth, output) in (start..).zip(outputs) {
            let nth = nth % pairs;
            let width = right.len().max(1);
            let mut inputs: Vec<At> =
                left.get(nth / width).into_iter().chain(right.get(nth % width)).copied().collect();
            if let (JoinType::Semi, Some(&kept)) = (join.join_type, inputs.first()) {
                inputs.extend(partners(log, join, kept));
            }
            origins.insert(output, inputs);
        }
    }
    origins
}

/// The rows of the other side that stand at the end and that this row may join.
pub(crate) fn partners(log: &KeyLog<'_>, join: &Join, input: At) -> Vec<At> {
    let joins = |&other: &At| log.is_live(other, log.events.len()) && mismatch(log, join, input, other).is_none();
    other_side(log, input).filter(joins).collect()
}

/// The rows, not retractions, that the other side had on this key.
pub(crate) fn other_side(log: &KeyLog<'_>, input: At) -> impl DoubleEndedIterator<Item = At> {
    log.of_kind(Kind::Input, 0..log.events.len())
        .filter(move |&at| log.events[at].side != log.events[input].side && !log.is_retraction(at))
}

/// Why two rows of one key do not join.
pub(crate) enum Mismatch<'a> {
    /// The left time less the right lies this many milliseconds outside the bounds, or the windows lie this far apart.
    Time {
        by_ms: i64,
    },
    Condition(&'a Expr),
}

/// `None` if the rows join, or if the trace cannot show otherwise.
pub(crate) fn mismatch<'a>(log: &KeyLog<'_>, join: &'a Join, a: At, b: At) -> Option<Mismatch<'a>> {
    let (left, right) =
        if log.events[a].side == 0 { (&log.events[a], &log.events[b]) } else { (&log.events[b], &log.events[a]) };
    let apart = |time: &dyn Fn(&Event) -> Option<i64>| Some(time(left)?.saturating_sub(time(right)?));
    let in_event_time = |event: &Event| event_time(log.operator, event);
    let (difference, lower, upper) = match join.timing {
        JoinTiming::Interval { time_columns: None, lower_ms, upper_ms } => {
            (apart(&|event| Some(event.time_ms)), lower_ms, upper_ms)
        }
        JoinTiming::Interval { lower_ms, upper_ms, .. } => (apart(&in_event_time), lower_ms, upper_ms),
        JoinTiming::Temporal { .. } => (apart(&in_event_time), 0, i64::MAX),
        JoinTiming::Window { .. } => (apart(&|event| slice_end(log.operator, event)), 0, 0),
        JoinTiming::Regular => (None, 0, 0),
    };
    if let Some(difference) = difference.filter(|difference| !(lower..=upper).contains(difference)) {
        return Some(Mismatch::Time { by_ms: difference.saturating_sub(difference.clamp(lower, upper)) });
    }
    evaluate::failing_conjunct(log.topology, join.condition.as_ref()?, &left.row().concat(&right.row()))
        .map(Mismatch::Condition)
}
