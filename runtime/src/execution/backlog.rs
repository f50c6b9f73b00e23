//! Whether a subtask is in backlog, and what it holds back meanwhile.
//!
//! With backlog enabled, every channel starts in it and can only leave. So a channel that has not been heard from
//! counts as behind, and nothing that it says later can bring back a subtask that has left.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use dyetrace_trace::graph::{Graph, Operator, Spec, WindowTime};
use dyetrace_trace::{Row, RowKind};
use prost::encoding::{decode_varint, encode_varint};

use super::Shared;
use super::exchange::Address;
use super::valve::Passed;
use crate::record::{Record, Tag};
use crate::sorted::{Merge, Sorted, Sorter};
use crate::sql::is_backlog_enabled;

/// How far a whole job is in catching up.
pub struct JobBacklog {
    pub is_enabled: bool,
    scans_behind: AtomicUsize,
    releases: AtomicUsize,
    sorters: usize,
}

impl JobBacklog {
    /// `parallelism` is by position.
    pub fn new(graph: &Graph, parallelism: &[usize]) -> Self {
        let is_enabled = is_backlog_enabled(graph);
        let subtasks = |counts: fn(&Operator) -> bool| {
            let all = graph.operators.iter().zip(parallelism);
            all.filter(|(operator, _)| is_enabled && counts(operator)).map(|(_, subtasks)| subtasks).sum::<usize>()
        };
        let scans_behind = subtasks(|operator| operator.inputs.is_empty()).into();
        Self { is_enabled, scans_behind, releases: 0.into(), sorters: subtasks(sorts) }
    }

    pub fn scan_left(&self) {
        self.scans_behind.fetch_sub(1, Ordering::Relaxed);
    }

    pub fn is_behind(&self) -> bool {
        self.scans_behind.load(Ordering::Relaxed) > 0 || self.is_releasing()
    }

    /// Sources wait while any subtask releases its rows, since their own would queue up behind those.
    #[inline]
    pub fn is_releasing(&self) -> bool {
        self.releases.load(Ordering::Relaxed) > 0
    }
}

/// Those that go by processing time would put all of a backlog into one moment.
fn sorts(operator: &Operator) -> bool {
    match &operator.spec {
        Spec::GroupAggregate(_) | Spec::Normalize => true,
        Spec::Rank(rank) => rank.window.as_ref().is_none_or(|window| window.time != WindowTime::Processing),
        Spec::WindowAggregate(aggregate) => aggregate.window.time != WindowTime::Processing,
        Spec::WindowAssign { window } => operator.spec.is_stateful() && window.time != WindowTime::Processing,
        Spec::OverAggregate(over) => over.time_column.is_some() || !over.range || over.preceding.is_none(),
        _ => false,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Behind,
    CaughtUp,
    /// It ended in backlog, and has no fresh rows that would have to wait.
    Ended,
}

pub struct Backlog {
    /// By side and channel: the operator upstream, and how its subtask stands.
    channels: Vec<Vec<(usize, Standing)>>,
    /// `None` at an operator that works as it always does.
    pub held: Option<Held>,
}

impl Backlog {
    /// `None` unless backlog is enabled.
    pub fn new(shared: &Shared<'_>, position: usize, subtask: usize) -> Option<Box<Self>> {
        let operator = Some(&shared.graph.operators[position]).filter(|_| shared.backlog.is_enabled)?;
        let channels = |side| {
            let senders = shared.topology.senders(position, side, subtask);
            Vec::from_iter(senders.into_iter().map(|(from, _)| (from, Standing::Behind)))
        };
        let held = sorts(operator).then(|| Held::new(shared.backend.sorter(shared.backlog.sorters)));
        Some(Box::new(Self { channels: (0..operator.inputs.len()).map(channels).collect(), held }))
    }

    pub fn hear(&mut self, Address { side, channel, .. }: Address, news: Standing) {
        let (_, standing) = &mut self.channels[side][channel];
        if *standing == Standing::Behind {
            *standing = news;
        }
    }

    /// One input that has caught up ends the backlog. An input has, once none of its subtasks is behind.
    pub fn has_caught_up(&self) -> bool {
        let mut inputs = self.channels.iter().flat_map(|channels| channels.chunk_by(|a, b| a.0 == b.0));
        let has = |input: &[(usize, Standing)], wanted| input.iter().any(|(_, standing)| *standing == wanted);
        inputs.any(|input| has(input, Standing::CaughtUp) && !has(input, Standing::Behind))
    }
}

/// Rows by key, and the watermark that came with them.
pub struct Held {
    sorter: Sorter,
    pub has_rows: bool,
    pub passed: Passed,
    buffer: Vec<u8>,
}

impl Held {
    fn new(sorter: Sorter) -> Self {
        Self { sorter, has_rows: false, passed: Passed::default(), buffer: Vec::new() }
    }

    pub fn push(&mut self, key: &Row, Record { kind, row, tag }: &Record) -> io::Result<()> {
        self.buffer.clear();
        [*kind as u64, tag.id, tag.head, tag.marks].into_iter().for_each(|part| encode_varint(part, &mut self.buffer));
        self.buffer.extend_from_slice(row.bytes());
        self.has_rows = true;
        self.sorter.push(key.bytes(), &self.buffer)
    }

    pub fn pass(&mut self, Passed { watermark, idle }: Passed) {
        self.passed = Passed { watermark: watermark.or(self.passed.watermark), idle: idle.or(self.passed.idle) };
    }

    /// `is_last` unless the backlog goes on after a checkpoint.
    pub fn release(&mut self, job: &JobBacklog, is_last: bool) -> Release {
        job.releases.fetch_add(1, Ordering::Relaxed);
        self.has_rows = false;
        let passed = if is_last { std::mem::take(&mut self.passed) } else { Passed::default() };
        Release { rows: self.sorter.take().into_sorted(), key: None, passed, fires_by_key: false }
    }
}

/// Held rows on their way into the operator.
pub struct Release {
    rows: Merge<'static>,
    /// The one being visited.
    pub key: Option<Row>,
    /// What follows the last row.
    pub passed: Passed,
    /// Whether a key's timers fire right after its rows, so that the state of closed windows is never stored.
    pub fires_by_key: bool,
}

impl Release {
    /// The next row, with its key.
    pub fn next(&mut self) -> io::Result<Option<(Row, Record)>> {
        if !self.rows.advance()? {
            return Ok(None);
        }
        let mut bytes = self.rows.value();
        let mut part = || decode_varint(&mut bytes);
        let kind = RowKind::try_from(part()? as i32).unwrap_or_default();
        let tag = Tag { id: part()?, head: part()?, marks: part()? };
        Ok(Some((Row::from_bytes(self.rows.key()), Record { kind, row: Row::from_bytes(bytes), tag })))
    }

    pub fn finish(self, job: &JobBacklog) -> Passed {
        job.releases.fetch_sub(1, Ordering::Relaxed);
        self.passed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_input_that_has_caught_up_ends_the_backlog_whatever_another_has_said() {
        use Standing::{CaughtUp, Ended};
        let ends_after = |news: &[(usize, usize, Standing)]| {
            let behind = |from| (from, Standing::Behind);
            let mut backlog =
                Backlog { channels: vec![vec![behind(0), behind(0), behind(1)], vec![behind(2)]], held: None };
            news.iter().for_each(|&(side, channel, news)| backlog.hear(Address { to: 3, side, channel }, news));
            backlog.has_caught_up()
        };
        assert!(ends_after(&[(1, 0, CaughtUp)]) && ends_after(&[(0, 2, CaughtUp), (0, 2, Ended)]));
        assert!(!ends_after(&[(0, 0, CaughtUp)]) && ends_after(&[(0, 0, CaughtUp), (0, 1, Ended)]));
        assert!(!ends_after(&[(1, 0, Ended), (0, 0, Ended), (0, 1, Ended)]));
    }
}
