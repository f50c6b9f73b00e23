//! What a replay must know about a run's input.

use std::collections::BTreeSet;

use dyetrace_trace::{Kind, OperatorId, StreamId};

use super::Run;

impl Run {
    /// The streams of an operator, also those of failed attempts.
    pub fn streams_of(&self, operator: OperatorId) -> Vec<StreamId> {
        self.streams.of(operator).map(|(id, _)| id).collect()
    }

    /// The processing time at which the job began.
    pub fn first_time_ms(&self) -> i64 {
        let openings = self.streams.iter().flat_map(|(_, stream)| stream.of_kind(Kind::Open));
        openings.map(|open| open.time_ms).min().unwrap_or_default()
    }

    /// When a source's input ran out; `None` if it still runs, failed or was stopped.
    pub fn input_ended_ms(&self, source: OperatorId) -> Option<i64> {
        let closes = |operator| {
            let current = self.streams.current().filter(|(id, _)| id.operator == operator);
            Vec::from_iter(current.map(|(_, stream)| stream.close()))
        };
        // The end of input is the final watermark, which a source that keeps none of its own only passes on.
        let readers = self.topology.downstream(source).into_iter().flat_map(|operator| closes(operator.id));
        let ended = readers.flatten().any(|close| close.watermark == Some(i64::MAX));
        closes(source).into_iter().map(|close| close.map(|close| close.time_ms)).max()?.filter(|_| ended)
    }

    /// Whether the job began from a checkpoint or savepoint whose making is not in the trace.
    pub fn began_with_state(&self) -> bool {
        self.graph()
            .operators
            .iter()
            .any(|operator| operator.spec.is_stateful() && self.streams.began_with_state(operator.id))
    }

    /// The sum of an operator's counters whose names begin with `prefix`.
    pub fn counter(&self, operator: OperatorId, prefix: &str) -> u64 {
        self.streams.count(operator, prefix)
    }

    /// Gives the run another name in answers.
    pub fn called(mut self, name: &str) -> Self {
        self.info.name = name.into();
        self
    }

    /// Each is `TABLE.FIELD`.
    pub fn masked_columns(&self) -> BTreeSet<&str> {
        let openings = self.streams.iter().flat_map(|(_, stream)| stream.of_kind(Kind::Open));
        openings.filter_map(|open| open.detail.as_ref()).flat_map(|detail| &detail.masked).map(String::as_str).collect()
    }
}
