//! What a reader can ask for.

use dyetrace_trace::{EventId, Kind, OperatorId, Row, Selection, Value};

/// The record events of one run that meet every condition set here. Each event comes once, however often it was
/// stored. Sets may be of any size; an empty set matches nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Select {
    pub operators: Option<Vec<OperatorId>>,
    pub ids: Option<Vec<EventId>>,
    /// Inclusive.
    pub id_range: Option<(EventId, EventId)>,
    /// Whole steps, each by the id of its first event.
    pub steps: Option<Vec<EventId>>,
    pub parents: Option<Vec<EventId>>,
    pub keys: Option<Vec<Row>>,
    pub kinds: Option<Vec<Kind>>,
    pub selections: Option<Vec<Selection>>,
    pub side: Option<u32>,
    /// Inclusive. Events without a `window_end` pass too, but for those of watermarks, timers and state accesses.
    pub window_ends: Option<(i64, i64)>,
    /// Inclusive, in processing time.
    pub times_ms: Option<(i64, i64)>,
    /// Inclusive. Events without an `event_time` do not pass.
    pub event_times: Option<(i64, i64)>,
    /// The operator's watermark was exactly this.
    pub watermark: Option<i64>,
    /// For each pair, the field at that index prints as one of the values does. NULL matches NULL alone.
    pub fields: Vec<(usize, Vec<Value>)>,
    /// Inclusive. It passes every row that has a timestamp in this range, and may pass others.
    pub field_times: Option<(i64, i64)>,
    /// Some field's text contains this, in any letter case.
    pub containing: Option<String>,
    /// Leaves the events' `fields`, `entry` and `key` empty, which are most of what there is to read.
    pub without_rows: bool,
    pub order: Order,
    pub limit: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Id,
    IdDescending,
    /// Each key's events together, and by id among them.
    Key,
}
