//! `superseded` and `evicted`: another row took this one's place.

use std::rc::Rc;

use dyetrace_trace::graph::{Keep, Rank};
use dyetrace_trace::{Event, Kind};

use super::{Incident, absent, key_text};
use crate::keyed::window::slice_end;
use crate::keyed::{At, KeyLog};
use crate::{Cause, Run, Severity, describe};

/// A row and the change that ended it, in either order.
pub(crate) fn updated(run: &Run, event: &Rc<Event>, other: &Rc<Event>) -> Incident {
    let (name, ended_it) = (run.name_of(event.operator()), event.row_kind().is_retraction());
    let incident = Incident::new(Cause::Superseded, Severity::Info, event, move |row, other| match ended_it {
        true => format!("{row} is a retraction: it took back {other} at {name}."),
        false => format!("{row} was updated or deleted by {other}, so it stands at {name} no more."),
    });
    Incident {
        topic: "updated",
        ..incident.with([other.clone()]).fixed_by("Nothing is wrong if the input meant that change.")
    }
}

/// An input of a Top-N or deduplication that no standing output shows.
pub(crate) fn outranked(run: &Run, log: &KeyLog<'_>, rank: &Rank, input: At) -> Incident {
    let event = &log.events[input];
    let slice = |at: At| slice_end(log.operator, &log.events[at]);
    let standing = log.standing_outputs().into_iter().flat_map(|output| log.shown_in(output)).copied();
    let ahead: Vec<At> = standing.filter(|&other| slice(other) == slice(input)).collect();
    if ahead.is_empty() || !run.recorded_fully(log.operator.id) {
        return absent::no_output(run, log, input);
    }
    let pusher = rank.keep.is_none().then(|| pusher(log, input)).flatten();
    let winners = pusher.map_or(ahead, |pusher| vec![pusher]);
    let columns = log.topology.input_columns(log.operator.id, 0);
    let by: Vec<usize> = rank.order.iter().map(|key| key.column).collect();
    let sort_values = |at: At| describe::assignments(&by, &columns, &log.events[at].row().values());
    let (name, key, own) = (log.operator.name.clone(), key_text(run, event), sort_values(input));
    let theirs = winners.last().map(|&winner| sort_values(winner)).unwrap_or_default();
    let incident = match rank.keep {
        Some(keep) => {
            let which = if keep == Keep::First { "first" } else { "last" };
            let (order, fix) = match (by.is_empty(), time_column_against(log, input, winners[0], keep)) {
                (true, Some(column)) => (
                    format!("the {which} to arrive, although its {column} says otherwise"),
                    format!("Order the deduplication by the rows' own time, {column}, and not by processing time."),
                ),
                (true, None) => (
                    format!("the {which} to arrive"),
                    "If both rows should count, add what tells them apart to PARTITION BY.".into(),
                ),
                (false, _) => (
                    format!("the {which} by time ({theirs}, against {own})"),
                    "If both rows should count, add what tells them apart to PARTITION BY.".into(),
                ),
            };
            Incident::new(Cause::Superseded, Severity::Info, event, move |row, other| {
                format!("{name} keeps one row for {key}, and in place of {row} it kept {other}: {order}.")
            })
            .fixed_by(fix)
        }
        None => {
            let (last, was_pushed) = (rank.last, pusher.is_some());
            Incident::new(Cause::Evicted, Severity::Info, event, move |row, other| match was_pushed {
                true => format!("{other} ({theirs}) pushed {row} ({own}) out of the top {last} for {key} at {name}."),
                false => format!("{row} ({own}) is not among the ranks that {name} keeps for {key}. They are held by {other}, the last with {theirs}."),
            })
            .fixed_by(format!("If the row that outranks it is wrong, filter such rows out before the ranking; or keep more than {last}."))
        }
    };
    incident.with(winners.into_iter().map(|at| log.events[at].clone()))
}

/// The input in whose step a row that had been shown left the ranks for good.
fn pusher(log: &KeyLog<'_>, input: At) -> Option<At> {
    let last_shown = log.outputs().rfind(|&output| log.shown_in(output).contains(&input))?;
    let slot = |at: At| log.operator.upsert_key.as_deref().map(|key| log.events[at].row().project(key));
    let ended = match log.is_retraction(last_shown) {
        true => last_shown,
        false => log
            .of_kind(Kind::Output, last_shown + 1..log.events.len())
            .find(|&later| slot(later) == slot(last_shown))?,
    };
    log.input_of_step(ended).filter(|&pusher| pusher != input)
}

/// A timestamp column by which the row that lost would have won.
fn time_column_against(log: &KeyLog<'_>, loser: At, winner: At, keep: Keep) -> Option<String> {
    let columns = log.topology.input_columns(log.operator.id, 0);
    let (loser, winner) = (log.events[loser].row(), log.events[winner].row());
    let contradicts = loser.iter().zip(winner.iter()).position(|(loser, winner)| {
        loser
            .as_millis()
            .zip(winner.as_millis())
            .is_some_and(|(loser, winner)| if keep == Keep::Last { loser > winner } else { loser < winner })
    });
    Some(columns.get(contradicts?)?.name.clone())
}
