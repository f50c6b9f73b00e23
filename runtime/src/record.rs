//! What flows between operators.

use dyetrace_trace::{Row, RowKind};

/// What tracing knows of a record. It travels beside the row and never enters state.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tag {
    /// The record's OUTPUT event, or 0 if that was not recorded.
    pub id: u64,
    /// The earliest recorded OUTPUT that it comes from through stateless operators alone, or 0.
    pub head: u64,
    /// One bit for each dye or sample rule that follows it.
    pub marks: u64,
}

#[derive(Clone, Debug)]
pub struct Record {
    pub kind: RowKind,
    pub row: Row,
    pub tag: Tag,
}

/// A whole row as its source read it.
#[derive(Clone, Debug, Default)]
pub struct SourceRow {
    pub kind: RowKind,
    pub row: Row,
    /// An index into the splits of its subtask.
    pub split: usize,
    pub offset: u64,
}

#[derive(Clone, Debug)]
pub enum Element {
    Record(Record),
    Watermark(i64),
    Idle(bool),
    /// The rows that follow on this channel are no backlog.
    CaughtUp,
    /// Nothing follows on this channel until a checkpoint has been handed in.
    Barrier,
    /// Nothing follows on this channel.
    End,
}
