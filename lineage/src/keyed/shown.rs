//! Operators that emit rows as they came: Top-N, deduplication, normalisation, sorting. An output shows the input that
//! has its fields.

use dyetrace_trace::graph::{Changelog, Keep, Spec};
use dyetrace_trace::{Kind, Row};
use foldhash::{HashMap, HashSet};

use super::window::was_dropped_late;
use super::{At, KeyLog};

/// Whether each output replaces the one before it on its key.
pub(super) fn holds_one_row(spec: &Spec) -> bool {
    match spec {
        Spec::Rank(rank) => rank.keep.is_some() && rank.window.is_none(),
        _ => matches!(spec, Spec::Normalize | Spec::Materialize),
    }
}

pub(super) fn origins(log: &KeyLog<'_>) -> HashMap<At, Vec<At>> {
    let operator = log.operator;
    let arity = log.inputs().next().map_or(0, |at| log.events[at].row().arity());
    let prefers_latest = match &operator.spec {
        Spec::Rank(rank) => rank.keep == Some(Keep::Last),
        spec => holds_one_row(spec),
    };
    let replaced_by = match &operator.upsert_key {
        _ if holds_one_row(&operator.spec) => Some(&[][..]),
        Some(key) if operator.changelog == Changelog::Upsert => Some(key.as_slice()),
        _ => None,
    };
    let mut copies = HashMap::<Row, Vec<At>>::default();
    // The inputs that standing outputs show, by what a later output would have to repeat to end them.
    let mut standing = HashMap::<Row, Vec<At>>::default();
    let mut showing = HashSet::<At>::default();
    let mut origins = HashMap::default();
    let replaces_silently = prefers_latest && holds_one_row(&operator.spec) && operator.spec != Spec::Materialize;
    let mut last_output = None;
    for (at, event) in log.events.iter().enumerate() {
        match event.kind() {
            Kind::Input if !log.is_retraction(at) && !was_dropped_late(log, at) => {
                copies.entry(event.row()).or_default().push(at);
                // A row that equals the one kept takes its place without a word.
                if let Some(output) = last_output.filter(|&output: &At| {
                    replaces_silently && log.events[output].fields == event.fields && !log.is_retraction(output)
                }) && log.in_step(at, Kind::Output).is_none()
                {
                    origins.insert(output, vec![at]);
                }
            }
            Kind::Output => {
                let row = event.row();
                last_output = Some(at);
                let slot = standing.entry(replaced_by.map_or_else(|| row.clone(), |key| row.project(key))).or_default();
                let ended = if log.is_retraction(at) || replaced_by.is_some() {
                    let taken_back = slot.iter().position(|&input| !log.is_live(input, at));
                    taken_back.or(slot.len().checked_sub(1)).map(|place| slot.remove(place))
                } else {
                    None
                };
                ended.map(|input| showing.remove(&input));
                let equal = copies.get(&row.split_at(arity).0).map_or(&[][..], Vec::as_slice);
                let mut free =
                    equal.iter().copied().filter(|input| log.is_live(*input, at) && !showing.contains(input));
                let origin = match (log.is_retraction(at), prefers_latest) {
                    (true, _) => ended.or(log.input_of_step(at)),
                    (false, true) => free.next_back(),
                    (false, false) => free.next(),
                };
                let Some(origin) = origin.or(equal.last().copied()) else { continue };
                if !log.is_retraction(at) {
                    slot.push(origin);
                    showing.insert(origin);
                }
                origins.insert(at, vec![origin]);
            }
            _ => {}
        }
    }
    origins
}
