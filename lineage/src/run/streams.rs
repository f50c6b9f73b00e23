//! What a run's control events say about each of its streams.

use std::collections::BTreeMap;

use dyetrace_trace::graph::Operator;
use dyetrace_trace::rules::Level;
use dyetrace_trace::wire::{Detail, Rule};
use dyetrace_trace::{Event, EventId, Kind, OperatorId, StreamId};
use hdrhistogram::Histogram;

#[derive(Default)]
pub(crate) struct Stream {
    pub control: Vec<Event>,
    /// Events up to the last control event that are not in the store, shed ones included.
    pub missing: u64,
    /// The last sequence number that no later attempt voided.
    valid_until: u64,
}

impl Stream {
    pub fn of_kind(&self, kind: Kind) -> impl DoubleEndedIterator<Item = &Event> {
        self.control.iter().filter(move |event| event.kind() == kind)
    }

    pub fn close(&self) -> Option<&Event> {
        self.of_kind(Kind::Close).next_back()
    }

    /// The latest STATS or CLOSE.
    pub fn heartbeat(&self) -> Option<&Event> {
        self.control.iter().rfind(|event| matches!(event.kind(), Kind::Stats | Kind::Close))
    }

    pub fn restored_checkpoint(&self) -> Option<u64> {
        self.of_kind(Kind::Open).find_map(|open| open.detail.as_ref()?.restored_checkpoint)
    }

    /// Each set of rules that was in force at some time.
    pub fn rule_sets(&self) -> impl Iterator<Item = &[Rule]> {
        let changes = self.control.iter().filter(|event| matches!(event.kind(), Kind::Open | Kind::Rules));
        changes.map(|event| {
            event.detail.as_ref().and_then(|detail| detail.rules.as_ref()).map_or(&[][..], |set| &set.rules)
        })
    }

    /// Whether `all` applied to this operator from the stream's first event on.
    pub fn always_traced(&self, operator: &Operator) -> bool {
        let covers = |rule: &Rule| {
            matches!(rule.text.parse(), Ok(Level::All | Level::Sample { per_million: 1_000_000 }))
                && applies(rule, operator)
        };
        self.of_kind(Kind::Open).next().is_some() && self.rule_sets().all(|rules| rules.iter().any(covers))
    }
}

pub(crate) fn applies(rule: &Rule, operator: &Operator) -> bool {
    rule.operators.is_empty()
        || rule.operators.iter().any(|name| *name == operator.name || *name == operator.id.to_string())
}

pub(crate) struct Streams {
    streams: BTreeMap<StreamId, Stream>,
    any_void: bool,
}

impl Streams {
    pub fn new(control: Vec<Event>, spans: &[(EventId, EventId)]) -> Self {
        let mut streams = BTreeMap::<StreamId, Stream>::new();
        for event in control {
            streams.entry(event.event_id().stream()).or_default().control.push(event);
        }
        for (first, _) in spans {
            streams.entry(first.stream()).or_default();
        }
        let restarts: Vec<_> = streams
            .iter()
            .map(|(id, stream)| (*id, stream.restored_checkpoint()))
            .filter(|(id, _)| id.attempt > 0)
            .collect();
        for (id, stream) in &mut streams {
            let last = stream.control.last().map_or(0, |event| event.event_id().sequence());
            let own = &spans[spans.partition_point(|(_, end)| *end < id.event(1))..];
            let stored = own.iter().take_while(|(first, _)| *first <= id.event(last));
            let stored: u64 = stored.map(|(first, end)| (*end).min(id.event(last)).0 - first.0 + 1).sum();
            stream.missing = last.saturating_sub(stored);
            let later = restarts.iter().filter(|(other, _)| {
                (other.operator, other.subtask) == (id.operator, id.subtask)
                    && other.attempt > id.attempt
                    && id.operator != OperatorId::JOB
            });
            stream.valid_until = later.map(|(_, restored)| last_valid(stream, *restored)).min().unwrap_or(u64::MAX);
        }
        let any_void = streams.values().any(|stream| stream.valid_until != u64::MAX);
        Self { streams, any_void }
    }

    pub fn has_void_events(&self) -> bool {
        self.any_void
    }

    /// Of each stream that a restart cut short, the last event that still counts.
    pub fn last_valid_ids(&self) -> impl Iterator<Item = EventId> {
        let cut_short = self.iter().filter(|(_, stream)| stream.valid_until < StreamId::MAX_SEQUENCE);
        cut_short.map(|(id, stream)| id.event(stream.valid_until))
    }

    pub fn iter(&self) -> impl Iterator<Item = (StreamId, &Stream)> {
        self.streams.iter().map(|(id, stream)| (*id, stream))
    }

    pub fn of(&self, operator: OperatorId) -> impl Iterator<Item = (StreamId, &Stream)> {
        let (first, last) = operator.id_range();
        self.streams.range(first.stream()..=last.stream()).map(|(id, stream)| (*id, stream))
    }

    /// The streams that no later attempt replaced.
    pub fn current(&self) -> impl Iterator<Item = (StreamId, &Stream)> {
        self.iter().filter(|(_, stream)| stream.valid_until == u64::MAX)
    }

    pub fn has_ended(&self) -> bool {
        let job_closed = self.of(OperatorId::JOB).any(|(_, stream)| stream.close().is_some());
        let job_opened = self.of(OperatorId::JOB).any(|(_, stream)| stream.of_kind(Kind::Open).next().is_some());
        let mut operators = self.current().filter(|(id, _)| id.operator != OperatorId::JOB).peekable();
        job_closed
            || (!job_opened && operators.peek().is_some() && operators.all(|(_, stream)| stream.close().is_some()))
    }

    pub fn failure(&self) -> Option<&str> {
        let failures = self.current().filter_map(|(_, stream)| stream.close().filter(|close| close.flag));
        failures.min_by_key(|close| close.text.is_empty()).map(|close| close.text.as_str())
    }

    pub fn last_time_ms(&self) -> i64 {
        self.iter().flat_map(|(_, stream)| &stream.control).map(|event| event.time_ms).max().unwrap_or(0)
    }

    pub fn recorded_fully(&self, operator: &Operator) -> bool {
        let whole = |stream: &Stream| stream.always_traced(operator) && stream.missing == 0;
        self.of(operator.id).next().is_some() && self.of(operator.id).all(|(_, stream)| whole(stream))
    }

    /// Whether the operator began with state that no recorded event wrote.
    pub fn began_with_state(&self, operator: OperatorId) -> bool {
        let first_attempt = self.of(operator).map(|(id, _)| id.attempt).min();
        self.of(operator)
            .any(|(id, stream)| Some(id.attempt) == first_attempt && stream.restored_checkpoint().is_some())
    }

    fn details(&self, operator: OperatorId) -> impl Iterator<Item = &Detail> {
        let counted = self.of(operator).filter(|(_, stream)| stream.valid_until > 0);
        counted.filter_map(|(_, stream)| stream.heartbeat()?.detail.as_deref())
    }

    /// The operator's counters whose names begin with `prefix`, by the rest of their names.
    pub fn counters(&self, operator: OperatorId, prefix: &str) -> BTreeMap<String, u64> {
        let mut sums = BTreeMap::new();
        for (name, count) in self.details(operator).flat_map(|detail| &detail.counters) {
            if let Some(rest) = name.strip_prefix(prefix) {
                *sums.entry(rest.to_owned()).or_default() += count;
            }
        }
        sums
    }

    /// The sum of the counters whose names begin with `prefix`.
    pub fn count(&self, operator: OperatorId, prefix: &str) -> u64 {
        self.counters(operator, prefix).values().sum()
    }

    pub fn histogram(&self, operator: OperatorId, name: &str) -> Option<Histogram<u64>> {
        let mut merged = Histogram::new(3).ok()?;
        for histogram in self.details(operator).filter_map(|detail| detail.histograms.get(name)) {
            for (value, count) in histogram.values.iter().zip(&histogram.counts) {
                merged.record_n((*value).min(i64::MAX as u64 / 2), *count).ok()?;
            }
        }
        (!merged.is_empty()).then_some(merged)
    }
}

/// The last sequence of `stream` whose effects are in the checkpoint that a later attempt restored.
fn last_valid(stream: &Stream, restored: Option<u64>) -> u64 {
    let Some(restored) = restored else { return 0 };
    let mut checkpoints = stream.of_kind(Kind::Checkpoint);
    match checkpoints.rfind(|checkpoint| checkpoint.count <= restored) {
        Some(checkpoint) if checkpoint.count == restored => checkpoint.event_id().sequence(),
        // A task that finished before the checkpoint takes no part in it, and all its work is kept.
        _ if stream.close().is_some_and(|close| !close.flag)
            && stream.restored_checkpoint() < Some(restored)
            && stream.of_kind(Kind::Checkpoint).all(|checkpoint| checkpoint.count < restored) =>
        {
            u64::MAX - 1
        }
        earlier => earlier.map_or(0, |checkpoint| checkpoint.event_id().sequence()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stream(attempt: u8) -> StreamId {
        StreamId { operator: OperatorId(1), subtask: 0, attempt }
    }

    fn control(attempt: u8, sequence: u64, kind: Kind, checkpoint: Option<u64>) -> Event {
        let detail = Detail { restored_checkpoint: checkpoint, ..Detail::default() };
        Event {
            id: stream(attempt).event(sequence).0,
            count: checkpoint.unwrap_or(0),
            detail: Some(Box::new(detail)),
            ..Event::of(kind)
        }
    }

    #[test]
    fn a_restart_voids_what_came_after_its_checkpoint() {
        let events = vec![
            control(0, 1, Kind::Open, None),
            control(0, 10, Kind::Checkpoint, Some(1)),
            control(0, 20, Kind::Checkpoint, Some(2)),
            control(1, 1, Kind::Open, Some(1)),
            control(2, 1, Kind::Open, Some(1)),
        ];
        let streams = Streams::new(events, &[]);
        assert_eq!(Vec::from_iter(streams.last_valid_ids()), [stream(0).event(10), stream(1).event(0)]);
    }

    #[test]
    fn holes_count_only_up_to_the_last_heartbeat() {
        let id = |sequence| stream(0).event(sequence);
        let events = vec![control(0, 1, Kind::Open, None), control(0, 10, Kind::Stats, None)];
        let streams = Streams::new(events, &[(id(1), id(4)), (id(8), id(12)), (id(20), id(30))]);
        assert_eq!(streams.iter().map(|(_, stream)| stream.missing).sum::<u64>(), 3);
    }
}
