//! What an expression can see beside its row.

use jiff::tz::{Offset, TimeZone};

use crate::error::{EvalError, failed};

#[derive(Clone, Debug)]
pub struct Context {
    /// Processing time, for `NOW()` and its kin. `PAUSE` moves it on.
    pub now_ms: i64,
    /// Of the operator, for `CURRENT_WATERMARK`; `i64::MIN` while it has none.
    pub watermark: i64,
    pub zone: TimeZone,
    pub(crate) paused_ms: u64,
}

impl Context {
    pub fn new(zone: TimeZone) -> Self {
        Self { now_ms: 0, watermark: i64::MIN, zone, paused_ms: 0 }
    }

    /// What `PAUSE` has asked for since the last call. Waiting is up to the caller.
    pub fn take_pause_ms(&mut self) -> u64 {
        std::mem::take(&mut self.paused_ms)
    }
}

impl Default for Context {
    fn default() -> Self {
        Self::new(TimeZone::UTC)
    }
}

/// Reads a value of `table.local-time-zone`: a name such as `Europe/Oslo`, or `GMT+08:00`. Unset, it is the machine's.
pub fn time_zone(name: Option<&str>) -> Result<TimeZone, EvalError> {
    let Some(name) = name.filter(|name| *name != "default") else { return Ok(TimeZone::system()) };
    let offset = name.strip_prefix("GMT").or_else(|| name.strip_prefix("UTC")).unwrap_or(name);
    match fixed_offset(offset).map(TimeZone::fixed).or_else(|| TimeZone::get(name).ok()) {
        Some(zone) => Ok(zone),
        None => failed(format!("{name:?} is not a time zone; write a name such as Europe/Oslo, or GMT+08:00")),
    }
}

fn fixed_offset(text: &str) -> Option<Offset> {
    let sign = match text.bytes().next() {
        None => return Some(Offset::UTC),
        Some(b'+') => 1,
        Some(b'-') => -1,
        Some(_) => return None,
    };
    let (hours, minutes) = text[1..].split_once(':').unwrap_or((&text[1..], "0"));
    let minutes = i32::from(hours.parse::<u8>().ok()?) * 60 + i32::from(minutes.parse::<u8>().ok()?);
    Offset::from_seconds(sign * minutes * 60).ok()
}
