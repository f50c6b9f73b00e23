//! The value of `--since` and `--as-of`.

use std::str::FromStr;

use dyetrace_trace::{DataType, Value};

use crate::units;

/// A processing time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    At(i64),
    /// Before the run's latest event, not before now: files run on a virtual clock.
    Before(i64),
}

impl Moment {
    pub fn millis(self, latest_ms: i64) -> i64 {
        match self {
            Self::At(millis) => millis,
            Self::Before(span) => latest_ms.saturating_sub(span),
        }
    }
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let instant =
            Value::parse(text, &DataType::TimestampLtz { precision: 3 }).ok().and_then(|time| time.as_millis());
        let span = || units::duration(text.trim_start_matches('-')).ok()?.as_millis().try_into().ok();
        instant
            .map(Self::At)
            .or_else(|| span().map(Self::Before))
            .ok_or("write a span such as 10m, or a time such as 2026-03-08T14:00")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_counts_back_from_the_latest_event() {
        for (text, millis) in
            [("10m", 400_000), ("-1s", 999_000), ("1970-01-01 00:01", 60_000), ("1970-01-01T01:00+01:00", 0)]
        {
            assert_eq!(text.parse::<Moment>().unwrap().millis(1_000_000), millis, "{text}");
        }
        assert!("soon".parse::<Moment>().is_err());
    }
}
