//! Group aggregates: an output is made from the rows that its key has had since its state was last empty.

use dyetrace_trace::graph::{Phase, Spec};
use dyetrace_trace::{Kind, RowKind, drop_reason};

use super::{At, KeyLog};

/// Every input that went into an output, before retractions are set against their rows.
pub(crate) fn contributions(log: &KeyLog<'_>, output: At) -> Vec<At> {
    // A retraction repeats the output before it.
    let output = if log.is_retraction(output) {
        log.of_kind(Kind::Output, 0..output).next_back().unwrap_or(output)
    } else {
        output
    };
    let first = log.of_kind(Kind::Output, 0..output + 1).rfind(|&at| log.events[at].row_kind() == RowKind::Insert);
    // A row that leaves the result as it was emits nothing, and belongs to the output before it all the same.
    let next = log.of_kind(Kind::Output, output + 1..log.events.len()).next();
    // Without batches, a flush was the end of a backlog, and the rows after it count at once.
    let batches =
        !matches!(&log.operator.spec, Spec::GroupAggregate(own) if own.phase == Phase::Whole && !own.mini_batch);
    let unflushed = || log.of_kind(Kind::Flush, output.saturating_sub(2)..log.events.len()).rfind(|_| batches);
    let end = next.map_or_else(|| unflushed().unwrap_or(log.events.len()), |next| batch_start(log, next));
    let inputs = log.of_kind(Kind::Input, first.map_or(0, |first| batch_start(log, first))..end.max(output));
    inputs
        .filter(|&at| log.in_step(at, Kind::Drop).is_none_or(|drop| drop.name != drop_reason::UNMATCHED_RETRACTION))
        .collect()
}

pub(super) fn members(log: &KeyLog<'_>, output: At) -> Vec<At> {
    log.settle(contributions(log, output))
}

/// Where the inputs that led to this output begin: at its own step, or for a mini-batch after the flush before.
pub(crate) fn batch_start(log: &KeyLog<'_>, output: At) -> At {
    let step = log.events[output].step();
    log.input_of_step(output).unwrap_or_else(|| {
        let ends_batch =
            |&at: &At| matches!(log.events[at].kind(), Kind::Flush | Kind::Output) && log.events[at].step() != step;
        (0..output).rfind(ends_batch).map_or(0, |at| at + 1)
    })
}

/// The last output. In a retracting stream also each one that TTL left behind, which nothing will retract.
pub(super) fn standing(log: &KeyLog<'_>, outputs: &[At]) -> Vec<At> {
    let retracts = log.operator.changelog == dyetrace_trace::graph::Changelog::Retract;
    let abandoned = outputs.windows(2).filter(|pair| retracts && log.events[pair[1]].row_kind() == RowKind::Insert);
    abandoned.map(|pair| pair[0]).chain(outputs.last().copied()).collect()
}

/// The rows in a local half's output: its subtask's inputs of that slice since the slice's last output.
pub(crate) fn partial_members(log: &KeyLog<'_>, output: At) -> Vec<At> {
    let event = &log.events[output];
    let same_stream =
        (0..output).rev().take_while(|&at| log.events[at].event_id().stream() == event.event_id().stream());
    let same_slice = same_stream.filter(|&at| log.events[at].window_end == event.window_end);
    let batch = same_slice.take_while(|&at| log.events[at].kind() != Kind::Output);
    let mut members: Vec<At> = batch.filter(|&at| log.events[at].kind() == Kind::Input).collect();
    members.reverse();
    members
}
