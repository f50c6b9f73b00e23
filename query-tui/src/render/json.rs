//! The JSON of `--json`. Users script against these keys: add to them, but do not rename or remove one.

use std::io::{self, Write};

use dyetrace_lineage::{self as lineage, Coverage};
use dyetrace_trace::{Timestamp, Value};
use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;
use serde_json::value::RawValue;

use super::text::is_active;

/// Writes one line of JSON.
pub fn write(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, TerminalSafe))?;
    writeln!(out)
}

/// JSON itself escapes only the ASCII controls; a terminal acts on more.
struct TerminalSafe;

impl Formatter for TerminalSafe {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        for piece in fragment.split_inclusive(is_active) {
            match piece.char_indices().next_back().filter(|&(_, last)| is_active(last)) {
                Some((end, last)) => write!(out, "{}\\u{:04x}", &piece[..end], u32::from(last))?,
                None => out.write_all(piece.as_bytes())?,
            }
        }
        Ok(())
    }
}

/// Numbers and booleans as such, NULL as null, and all else as Flink prints it.
struct Scalar<'a>(&'a Value);

impl Serialize for Scalar<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Null => serializer.serialize_none(),
            Value::Boolean(flag) => serializer.serialize_bool(*flag),
            // Through its text, so that a decimal keeps every digit.
            number if number.as_f64().is_some_and(f64::is_finite) => {
                RawValue::from_string(number.to_string()).map_err(serde::ser::Error::custom)?.serialize(serializer)
            }
            other => serializer.collect_str(other),
        }
    }
}

/// An object whose keys keep the order of the columns.
pub struct Fields<'a>(pub(crate) Vec<(&'a str, &'a Value)>);

impl<'a> FromIterator<(&'a str, &'a Value)> for Fields<'a> {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a Value)>>(fields: I) -> Self {
        Self(fields.into_iter().collect())
    }
}

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|&(name, value)| (name, Scalar(value))))
    }
}

fn scalars(values: &[Value]) -> Vec<Scalar<'_>> {
    values.iter().map(Scalar).collect()
}

fn processing_time(millis: i64) -> String {
    Value::TimestampLtz(Timestamp::from_millis(millis)).to_string()
}

/// As Flink prints the TIMESTAMP that it is compared with.
fn event_time(millis: i64) -> String {
    Value::Timestamp(Timestamp::from_millis(millis)).to_string()
}

pub(crate) fn coverage_word(coverage: &Coverage) -> &'static str {
    if coverage.is_complete() { "complete" } else { "partial" }
}

/// The keys that open every answer.
#[derive(Serialize)]
pub struct Header<'a> {
    run: &'a str,
    coverage: &'static str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    coverage_notes: &'a [String],
}

impl<'a> Header<'a> {
    pub fn new(run: &'a str, coverage: &'a Coverage) -> Self {
        Self { run, coverage: coverage_word(coverage), coverage_notes: &coverage.notes }
    }
}

#[derive(Serialize)]
pub struct Record<'a> {
    id: String,
    table: &'a str,
    kind: &'static str,
    fields: Fields<'a>,
    time: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<Position<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    watermark: Option<String>,
}

#[derive(Serialize)]
struct Position<'a> {
    split: &'a str,
    offset: u64,
}

impl<'a> From<&'a lineage::Record> for Record<'a> {
    fn from(record: &'a lineage::Record) -> Self {
        Self {
            id: record.id.to_string(),
            table: &record.table,
            kind: record.kind.symbol(),
            fields: Fields(record.fields().collect()),
            time: processing_time(record.time_ms),
            position: record.position.as_ref().map(|at| Position { split: &at.split, offset: at.offset }),
            watermark: record.watermark.map(event_time),
        }
    }
}

/// Cuts lists to `--limit`, and remembers whether it had to.
struct Limiter {
    limit: usize,
    cut: bool,
}

impl Limiter {
    fn new(limit: Option<usize>, cut: bool) -> Self {
        Self { limit: limit.unwrap_or(usize::MAX), cut }
    }

    fn records<'a>(&mut self, records: &'a [lineage::Record]) -> Vec<Record<'a>> {
        self.cut |= records.len() > self.limit;
        records.iter().take(self.limit).map(Record::from).collect()
    }

    fn findings<'a>(&mut self, findings: &'a [lineage::Finding]) -> Vec<Finding<'a>> {
        self.cut |= findings.len() > self.limit;
        findings.iter().take(self.limit).map(|finding| self.finding(finding)).collect()
    }

    fn finding<'a>(&mut self, finding: &'a lineage::Finding) -> Finding<'a> {
        Finding {
            cause: finding.cause.to_string(),
            severity: finding.severity.to_string(),
            operator: &finding.operator,
            topic: &finding.topic,
            message: &finding.message,
            fix: &finding.fix,
            count: finding.count,
            records: self.records(&finding.records),
            impact: finding.impact.as_ref().map(|impact| Impact {
                since: processing_time(impact.since_ms),
                results: self.records(&impact.results),
                whole: impact.whole,
            }),
            remedy: finding.remedy.as_ref().map(|remedy| match remedy {
                lineage::Remedy::WatermarkDelay { table, column, delay_ms } => {
                    Remedy::WatermarkDelay { table, column, delay_ms: *delay_ms }
                }
                lineage::Remedy::StateTtl { ttl_ms, .. } => Remedy::StateTtl { ttl_ms: *ttl_ms },
            }),
        }
    }
}

#[derive(Serialize)]
struct Finding<'a> {
    cause: String,
    severity: String,
    operator: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    topic: &'a str,
    message: &'a str,
    fix: &'a str,
    count: u64,
    records: Vec<Record<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    impact: Option<Impact<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<Remedy<'a>>,
}

#[derive(Serialize)]
struct Impact<'a> {
    since: String,
    results: Vec<Record<'a>>,
    whole: bool,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
enum Remedy<'a> {
    WatermarkDelay { table: &'a str, column: &'a str, delay_ms: i64 },
    StateTtl { ttl_ms: i64 },
}

/// An answer's keys between the header and `cut`.
#[derive(Serialize)]
struct Reply<'a, Body> {
    #[serde(flatten)]
    header: Header<'a>,
    #[serde(flatten)]
    body: Body,
    cut: bool,
}

#[derive(Serialize)]
struct Answers<'a> {
    verdict: &'a str,
    answers: Vec<Answer<'a>>,
    findings: Vec<Finding<'a>>,
    nearest: Vec<Record<'a>>,
}

#[derive(Serialize)]
struct Answer<'a> {
    record: Record<'a>,
    sources: Vec<Record<'a>>,
    results: Vec<Record<'a>>,
    findings: Vec<Finding<'a>>,
    path: Vec<Hop<'a>>,
}

#[derive(Serialize)]
struct Hop<'a> {
    operator: &'a str,
    rows: u64,
}

/// Of `why` and `why-not`.
pub fn answers<'a>(run: &'a str, answers: &'a lineage::Answers, limit: Option<usize>) -> impl Serialize + 'a {
    let mut limiter = Limiter::new(limit, answers.cut);
    let each = answers.answers.iter().map(|answer| Answer {
        record: (&answer.record).into(),
        sources: limiter.records(&answer.sources),
        results: limiter.records(&answer.results),
        findings: limiter.findings(&answer.findings),
        path: answer.path.iter().map(|(operator, rows)| Hop { operator, rows: *rows }).collect(),
    });
    let body = Answers {
        verdict: &answers.verdict,
        answers: each.collect(),
        findings: limiter.findings(&answers.findings),
        nearest: limiter.records(&answers.nearest),
    };
    Reply { header: Header::new(run, &answers.coverage), body, cut: limiter.cut }
}

/// Of `find`.
pub fn records<'a>(run: &'a str, found: &'a lineage::Records) -> impl Serialize + 'a {
    #[derive(Serialize)]
    struct Body<'a> {
        records: Vec<Record<'a>>,
    }
    let body = Body { records: found.records.iter().map(Record::from).collect() };
    Reply { header: Header::new(run, &found.coverage), body, cut: found.cut }
}

pub fn check<'a>(run: &'a str, report: &'a lineage::Report, limit: Option<usize>) -> impl Serialize + 'a {
    #[derive(Serialize)]
    struct Body<'a> {
        verdict: String,
        findings: Vec<Finding<'a>>,
    }
    let mut limiter = Limiter::new(limit, false);
    let body = Body { verdict: super::report::check_verdict(report).1, findings: limiter.findings(&report.findings) };
    Reply { header: Header::new(run, &report.coverage), body, cut: limiter.cut }
}

/// One line of `check --follow`.
pub fn finding<'a>(header: Header<'a>, finding: &'a lineage::Finding, limit: Option<usize>) -> impl Serialize + 'a {
    let mut limiter = Limiter::new(limit, false);
    let body = limiter.finding(finding);
    Reply { header, body, cut: limiter.cut }
}

#[derive(Serialize)]
struct Step<'a> {
    id: String,
    operator: &'a str,
    trigger: &'a str,
    time: String,
    input: Option<Record<'a>>,
    key: Fields<'a>,
    window_end: Option<String>,
    watermark: Option<String>,
    state: Vec<StateChange<'a>>,
    outputs: Vec<Record<'a>>,
    dropped: Option<&'a str>,
}

#[derive(Serialize)]
struct StateChange<'a> {
    name: &'a str,
    entry: Vec<Scalar<'a>>,
    before: Option<Vec<Scalar<'a>>>,
    after: Option<Vec<Scalar<'a>>>,
    expired: bool,
}

impl<'a> From<&'a lineage::Step> for Step<'a> {
    fn from(step: &'a lineage::Step) -> Self {
        let state = step.state.iter().map(|change| StateChange {
            name: &change.name,
            entry: scalars(&change.entry),
            before: change.before.as_deref().map(scalars),
            after: change.after.as_deref().map(scalars),
            expired: change.expired,
        });
        Self {
            id: step.id.to_string(),
            operator: &step.operator,
            trigger: step.trigger,
            time: processing_time(step.time_ms),
            input: step.input.as_ref().map(Record::from),
            key: Fields(step.key.iter().map(|(name, value)| (name.as_str(), value)).collect()),
            window_end: step.window_end.map(event_time),
            watermark: step.watermark.filter(|&millis| millis != i64::MIN).map(event_time),
            state: state.collect(),
            outputs: step.outputs.iter().map(Record::from).collect(),
            dropped: step.dropped.as_deref(),
        }
    }
}

pub fn history<'a>(run: &'a str, history: &'a lineage::History) -> impl Serialize + 'a {
    #[derive(Serialize)]
    struct Body<'a> {
        changes: Vec<Record<'a>>,
        steps: Vec<Step<'a>>,
    }
    let changes = history.changes.iter().map(Record::from).collect();
    let body = Body { changes, steps: history.steps.iter().map(Step::from).collect() };
    Reply { header: Header::new(run, &history.coverage), body, cut: history.cut }
}

#[cfg(test)]
mod tests {
    use dyetrace_trace::Decimal;

    use super::*;

    #[test]
    fn values_keep_their_digits_and_cannot_act_on_a_terminal() {
        let values = [
            Value::Null,
            Value::Boolean(true),
            Value::Bigint(i64::MAX),
            Value::Decimal(Decimal { unscaled: 123_456_789_012_345_678_901_250, scale: 2 }),
            Value::Float(0.1),
            Value::Double(f64::NAN),
            Value::Date(0),
            Value::string("a\x1b\u{9b}é"),
        ];
        let mut out = Vec::new();
        write(&mut out, &scalars(&values)).unwrap();
        let expected =
            r#"[null,true,9223372036854775807,1234567890123456789012.50,0.1,"NaN","1970-01-01","a\u001b\u009bé"]"#;
        assert_eq!(String::from_utf8(out).unwrap().trim_end(), expected);
    }
}
