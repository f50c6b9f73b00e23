//! Coarse spans of time that are kept beside each event, so that min-max indexes can pass over it.
//!
//! An index on a nullable column cannot do that: one NULL in a granule counts as a time without end.

use dyetrace_trace::{Event, Value};

use crate::KINDS_OF_ROWS;

/// Seconds since 1970, inclusive. Times before that, or after 2106, count as the nearest that fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Seconds {
    pub first: u32,
    pub last: u32,
}

impl Default for Seconds {
    fn default() -> Self {
        Self::NONE
    }
}

impl Seconds {
    const NONE: Self = Self { first: u32::MAX, last: 0 };
    const ALL: Self = Self { first: 0, last: u32::MAX };

    pub fn from_millis((first, last): (i64, i64)) -> Self {
        let second = |millis: i64| (millis / 1000).clamp(0, u32::MAX.into()) as u32;
        Self { first: second(first), last: second(last) }
    }

    /// Widened to hold this time, if there is one.
    pub fn with(self, millis: Option<i64>) -> Self {
        let other = millis.map_or(Self::NONE, |millis| Self::from_millis((millis, millis)));
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    pub fn with_field(self, value: &Value) -> Self {
        match value {
            Value::Timestamp(time) | Value::TimestampLtz(time) => self.with(Some(time.millis)),
            _ => self,
        }
    }

    pub fn of_window(event: &Event) -> Self {
        match event.window_end {
            None if KINDS_OF_ROWS.contains(&event.kind()) => Self::ALL,
            end => Self::NONE.with(end),
        }
    }

    /// The condition that a row's `first_NAME` and `last_NAME` overlap this span.
    pub fn overlaps(self, name: &str) -> String {
        format!("last_{name} >= {} AND first_{name} <= {}", self.first, self.last)
    }
}
