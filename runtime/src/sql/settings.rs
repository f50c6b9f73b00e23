//! Flink's options: those of `SET` statements under those of the command line.

use std::collections::BTreeMap;

use dyetrace_trace::graph::Graph;

use super::error::{Result, fail, unsupported};
use super::syntax::{Location, Setting};

pub const STATE_TTL: &str = "table.exec.state.ttl";
pub const IDLE_TIMEOUT: &str = "table.exec.source.idle-timeout";
pub const CDC_DUPLICATES: &str = "table.exec.source.cdc-events-duplicate";
pub const MINI_BATCH: &str = "table.exec.mini-batch.enabled";
pub const EARLY_FIRE: &str = "table.exec.emit.early-fire.enabled";
pub const EARLY_FIRE_DELAY: &str = "table.exec.emit.early-fire.delay";
pub const LATE_FIRE: &str = "table.exec.emit.late-fire.enabled";
pub const LATE_FIRE_DELAY: &str = "table.exec.emit.late-fire.delay";
pub const ALLOW_LATENESS: &str = "table.exec.emit.allow-lateness";
pub const MATERIALIZE: &str = "table.exec.sink.upsert-materialize";
pub const NOT_NULL_ENFORCER: &str = "table.exec.sink.not-null-enforcer";
pub const REUSE_SOURCES: &str = "table.optimizer.reuse-source-enabled";
const BACKLOG: &str = "execution.backlog.enabled";
const MINI_BATCH_LATENCY: &str = "table.exec.mini-batch.allow-latency";

#[derive(Clone, Debug, Default)]
pub struct Settings {
    script: BTreeMap<String, String>,
    command_line: BTreeMap<String, String>,
}

impl Settings {
    pub fn new(command_line: &[(String, String)]) -> Result<Self> {
        command_line.iter().try_for_each(|(key, value)| check(key, value, Location::empty()))?;
        Ok(Self { script: BTreeMap::new(), command_line: command_line.iter().cloned().collect() })
    }

    pub fn set(&mut self, Setting { key, value }: &Setting) -> Result<()> {
        check(&key.text, value, key.at)?;
        self.script.insert(key.text.clone(), value.clone());
        Ok(())
    }

    /// Forgets one of the script's options, or all.
    pub fn reset(&mut self, key: Option<&str>) {
        self.script.retain(|known, _| key.is_some_and(|key| key != known));
    }

    pub fn all(&self) -> BTreeMap<String, String> {
        self.script.clone().into_iter().chain(self.command_line.clone()).collect()
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.command_line.get(key).or_else(|| self.script.get(key)).map(|value| value.trim())
    }

    pub fn is(&self, key: &str, value: &str) -> bool {
        self.get(key).is_some_and(|set| set.eq_ignore_ascii_case(value))
    }

    pub fn millis(&self, key: &str) -> Option<u64> {
        parse_duration(self.get(key)?)
    }
}

/// Checks the options that shape a plan. Like Flink, it lets unknown ones pass.
fn check(key: &str, value: &str, at: Location) -> Result<()> {
    let one_of = |choices: &[&str]| choices.iter().any(|choice| choice.eq_ignore_ascii_case(value.trim()));
    let refuse = || unsupported(at, format!("'{key}' = '{value}'"));
    let (valid, expected) = match key {
        STATE_TTL | IDLE_TIMEOUT | EARLY_FIRE_DELAY | ALLOW_LATENESS | MINI_BATCH_LATENCY => {
            return duration(key, value, at).map(drop);
        }
        LATE_FIRE_DELAY if duration(key, value, at)? > 0 => return refuse(),
        BACKLOG | CDC_DUPLICATES | MINI_BATCH | EARLY_FIRE | LATE_FIRE | REUSE_SOURCES => {
            (one_of(&["true", "false"]), "true or false")
        }
        NOT_NULL_ENFORCER => (one_of(&["error", "drop"]), "ERROR or DROP"),
        MATERIALIZE => (one_of(&["auto", "force", "none"]), "AUTO, FORCE or NONE"),
        "table.local-time-zone" => (dyetrace_expr::time_zone(Some(value)).is_ok(), "a time zone such as Europe/Oslo"),
        "execution.runtime-mode" if !one_of(&["streaming"]) => return refuse(),
        "table.exec.legacy-cast-behaviour" if !one_of(&["disabled"]) => return refuse(),
        "table.sql-dialect" if !one_of(&["default"]) => return refuse(),
        _ => return Ok(()),
    };
    if valid { Ok(()) } else { fail(at, format!("'{key}' takes {expected}, not {value:?}")) }
}

pub fn is_backlog_enabled(graph: &Graph) -> bool {
    graph.settings.get(BACKLOG).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
}

pub fn duration(key: &str, value: &str, at: Location) -> Result<u64> {
    parse_duration(value)
        .map_or_else(|| fail(at, format!("'{key}' takes a duration such as '30 s', not {value:?}")), Ok)
}

/// The milliseconds of a duration in one of Flink's options.
pub fn parse_duration(text: &str) -> Option<u64> {
    let text = text.trim();
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let amount: u64 = digits.parse().ok()?;
    let millis = match unit.trim().to_lowercase().as_str() {
        "ns" | "nano" | "nanos" | "nanosecond" | "nanoseconds" => Some(amount / 1_000_000),
        "µs" | "micro" | "micros" | "microsecond" | "microseconds" => Some(amount / 1000),
        "" | "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => Some(amount),
        "s" | "sec" | "secs" | "second" | "seconds" => amount.checked_mul(1000),
        "m" | "min" | "minute" | "minutes" => amount.checked_mul(60_000),
        "h" | "hour" | "hours" => amount.checked_mul(3_600_000),
        "d" | "day" | "days" => amount.checked_mul(86_400_000),
        _ => None,
    };
    millis.filter(|millis| i64::try_from(*millis).is_ok())
}
