//! Keyed state and timers.
//!
//! There is one kind of state: per key and window, a sorted map from bytes to rows. A value is the map with the one
//! empty entry, and a list is a map whose entries end in a sequence number. Iteration is in the order of the entries'
//! bytes, so it is the same on every run.

mod backend;
mod budget;
mod cell;
mod cells;
mod cold;
mod disk;
mod layout;
pub mod ordered;
mod table;
mod timers;

pub use backend::Backend;
pub use cell::{Cell, Span, Stored};
pub use cells::{Cells, Change};
pub use disk::Frozen;
use dyetrace_trace::{Column, DataType, Row};
pub use layout::{Address, Item, Shelf, written_ms};
use serde::{Deserialize, Serialize};
pub use table::{Cursor, Table};
pub use timers::{Domain, Timer, Timers};

/// What a row is stored under, within its key and window.
pub type Entry = dyetrace_trace::SmallBytes;

/// How far a subtask's watermarks have got, by name.
pub type Progress = std::collections::BTreeMap<String, i64>;

/// One value of a stored row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub column: Column,
    /// The input columns that it is computed from; the right input's follow the left's.
    pub origins: Vec<usize>,
    /// What is made of them; empty for a copy.
    pub role: String,
    /// Whether it starts at 0 and not at NULL.
    pub is_counter: bool,
}

impl Field {
    pub fn derived(name: impl Into<String>, data_type: DataType, origins: Vec<usize>) -> Self {
        let column = Column::new(name, data_type);
        Self { role: column.name.clone(), ..Self::copy(column, origins) }
    }

    pub fn copy(column: Column, origins: Vec<usize>) -> Self {
        Self { column, origins, role: String::new(), is_counter: false }
    }

    /// A count or a time of the operator's own.
    pub fn number(name: &str) -> Self {
        Self { is_counter: true, ..Self::derived(name, DataType::Bigint, Vec::new()) }
    }
}

/// What a state's entries are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entries {
    /// There is only the empty one.
    Single,
    Rows(Vec<Field>),
    /// Bytes that only give an order. Events leave them out.
    Ordered,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StateSpec {
    /// The aggregate call that it serves, or the arguments of the DISTINCT calls that it does.
    pub owner: Option<Field>,
    pub name: String,
    pub ttl_ms: Option<i64>,
    pub entries: Entries,
    pub value: Vec<Field>,
}

impl StateSpec {
    #[inline]
    pub fn is_live(&self, written_ms: i64, now: i64) -> bool {
        self.ttl_ms.is_none_or(|ttl| now < written_ms.saturating_add(ttl))
    }

    /// Those of an entry, and then those of its value.
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.entry_fields().unwrap_or_default().iter().chain(&self.value)
    }

    pub fn entry_fields(&self) -> Option<&[Field]> {
        match &self.entries {
            Entries::Rows(fields) => Some(fields),
            Entries::Single | Entries::Ordered => None,
        }
    }
}

/// One of an operator's states, in one window or outside all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct State {
    pub index: usize,
    pub window_end: Option<i64>,
}

impl State {
    pub fn within(self, window_end: Option<i64>) -> Self {
        Self { window_end, ..self }
    }

    pub fn at(self, window_end: i64) -> Self {
        self.within(Some(window_end))
    }
}

/// A use of state, as hooks see it.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub spec: &'a StateSpec,
    pub window_end: Option<i64>,
    pub entry: Option<&'a [u8]>,
    pub value: Option<&'a Row>,
}
