//! A `Select` as a condition in SQL, written so that the table's indexes serve it.

use clickhouse::Client;
use clickhouse::query::Query;
use dyetrace_trace::{EventId, Kind, Value};

use crate::reader::SEQUENCE_BITS;
use crate::seconds::Seconds;
use crate::{KINDS_OF_ROWS, Select, cells};

/// A longer set travels as one string, which ClickHouse splits far faster than it parses as many literals.
const LONGEST_LITERAL: usize = 200;
/// So many events are read sooner than threads are started for them.
const FEW_IDS: usize = 16;
/// As in the index `by_parent`.
const PARENT_BLOCK_BITS: u32 = 10;

/// The text holds only numbers and placeholders: whatever came from users is bound.
pub(crate) struct Filter {
    conditions: Vec<String>,
    bound: Vec<String>,
    settings: Vec<(&'static str, &'static str)>,
}

impl Filter {
    pub fn new(run: u64, select: &Select) -> Self {
        let mut settings = Vec::new();
        if select.kinds.iter().flatten().any(|kind| matches!(kind, Kind::Input | Kind::Output)) {
            // Nearly every granule has inputs or outputs, so the index of kinds would only cost time.
            settings.push(("ignore_data_skipping_indices", "by_kind"));
        }
        if [&select.ids, &select.parents].into_iter().flatten().any(|ids| ids.len() <= FEW_IDS) {
            settings.extend([("max_threads", "1"), ("output_format_parallel_formatting", "0")]);
        }
        let mut filter = Self { conditions: vec![format!("run = {run}")], bound: Vec::new(), settings };
        filter.identities(select);
        filter.attributes(select);
        for (index, values) in &select.fields {
            filter.field(*index, values);
        }
        if let Some(text) = &select.containing {
            filter.conditions.push("arrayExists(field -> positionCaseInsensitiveUTF8(field, ?) > 0, fields)".into());
            filter.bound.push(text.clone());
        }
        filter
    }

    /// The query `HEAD CONDITION TAIL`.
    pub fn query(&self, client: &Client, head: &str, tail: &str) -> Query {
        let query = client.query(&format!("{head} {} {tail}", self.conditions.join(" AND ")));
        let query = self.settings.iter().fold(query, |query, (name, value)| query.with_setting(*name, *value));
        self.bound.iter().fold(query, Query::bind)
    }

    fn identities(&mut self, select: &Select) {
        if let Some(operators) = &select.operators {
            let ranges = operators.iter().map(|operator| operator.id_range());
            self.any(ranges.map(|(first, last)| format!("id BETWEEN {} AND {}", first.0, last.0)));
        }
        if let Some((first, last)) = select.id_range {
            self.conditions.push(format!("id BETWEEN {} AND {}", first.0, last.0));
        }
        if !select.void_after.is_empty() {
            // One condition however many there are: a job that fails over and over has thousands.
            let [streams, lasts] =
                [SEQUENCE_BITS, 0].map(|shift| array(select.void_after.iter().map(|id| id.0 >> shift)));
            self.conditions
                .push(format!("id <= transform(bitShiftRight(id, {SEQUENCE_BITS}), {streams}, {lasts}, id)"));
        }
        if let Some(ids) = &select.ids {
            self.numbers("id", ids.iter().map(|id| id.0));
        }
        if let Some(steps) = &select.steps {
            // A step's events follow its first, within its operator.
            if let Some((first, last)) = steps.iter().min().zip(steps.iter().max()) {
                let (_, EventId(end)) = last.operator().id_range();
                self.conditions.push(format!("id BETWEEN {} AND {end}", first.0));
            }
            self.numbers("toUInt64(id - step_offset)", steps.iter().map(|id| id.0));
        }
        if let Some(parents) = &select.parents {
            let blocks = parents.iter().map(|id| id.0 >> PARENT_BLOCK_BITS);
            self.numbers(&format!("bitShiftRight(parent, {PARENT_BLOCK_BITS})"), blocks);
            self.numbers("parent", parents.iter().map(|id| id.0));
        }
    }

    fn attributes(&mut self, select: &Select) {
        if let Some(kinds) = &select.kinds {
            self.numbers("kind", kinds.iter().map(|&kind| kind as u64));
        }
        if let Some(selections) = &select.selections {
            self.numbers("selection", selections.iter().map(|&selection| selection as u64));
        }
        if let Some(side) = select.side {
            self.conditions.push(format!("side = {side}"));
        }
        self.conditions.extend(select.watermark.map(|watermark| format!("watermark = {watermark}")));
        if let Some(keys) = &select.keys {
            let set = self.strings(keys.iter().map(|key| key.bytes()).collect());
            self.conditions.push(set.map_or("0".into(), |set| format!("key IN {set}")));
        }
        if let Some((first, last)) = select.window_ends {
            let kinds = KINDS_OF_ROWS.map(|kind| (kind as i32).to_string()).join(",");
            self.conditions.push(Seconds::from_millis((first, last)).overlaps("window"));
            self.conditions.push(format!("ifNull(window_end BETWEEN {first} AND {last}, kind IN ({kinds}))"));
        }
        for times in [select.field_times, select.event_times].into_iter().flatten() {
            self.conditions.push(Seconds::from_millis(times).overlaps("time"));
        }
        for (column, range) in [("time_ms", select.times_ms), ("event_time", select.event_times)] {
            self.conditions.extend(range.map(|(first, last)| format!("{column} BETWEEN {first} AND {last}")));
        }
    }

    fn field(&mut self, index: usize, values: &[Value]) {
        let position = index.saturating_add(1);
        let mut texts = Vec::from_iter(values.iter().map(Value::to_string));
        if texts.len() <= LONGEST_LITERAL && !texts.is_empty() {
            // Only this form uses the index.
            self.conditions.push(format!("hasAny(fields, [{}])", vec!["?"; texts.len()].join(", ")));
            self.bound.append(&mut texts);
        }
        let is_null = format!("substring(fields_types, {position}, 1) = '{}'", cells::NULL);
        let set = self.strings(values.iter().filter(|value| !value.is_null()).map(Value::to_string).collect());
        let equal =
            set.map(|set| format!("length(fields) >= {position} AND fields[{position}] IN {set} AND NOT ({is_null})"));
        self.any(equal.into_iter().chain(values.iter().any(Value::is_null).then_some(is_null)));
    }

    fn any(&mut self, alternatives: impl Iterator<Item = String>) {
        let alternatives = Vec::from_iter(alternatives).join(" OR ");
        self.conditions.push(if alternatives.is_empty() { "0".into() } else { format!("({alternatives})") });
    }

    fn numbers(&mut self, column: &str, numbers: impl Iterator<Item = u64>) {
        let mut numbers = Vec::from_iter(numbers);
        numbers.sort_unstable();
        numbers.dedup();
        let steps = || numbers.iter().scan(0, |last, &number| Some(number - std::mem::replace(last, number)));
        self.conditions.push(match numbers.len() {
            0 => "0".into(),
            1..=LONGEST_LITERAL => format!("{column} IN ({})", list(numbers.iter().copied())),
            // The differences between ids are a fraction as long as the ids.
            _ => format!("{column} IN (SELECT arrayJoin(arrayCumSum(materialize({}))))", array(steps())),
        });
    }

    /// A set of strings that may hold any bytes, or `None` for the empty set.
    fn strings(&mut self, strings: Vec<impl AsRef<[u8]>>) -> Option<String> {
        let encoded = Vec::from_iter(strings.iter().map(hex::encode));
        match encoded.len() {
            0 => None,
            count @ 1..=LONGEST_LITERAL => {
                self.bound.extend(encoded);
                Some(format!("({})", vec!["unhex(?)"; count].join(", ")))
            }
            _ => {
                self.bound.push(encoded.join(","));
                Some("(SELECT unhex(arrayJoin(splitByChar(',', ?))))".into())
            }
        }
    }
}

fn list(numbers: impl Iterator<Item = u64>) -> String {
    Vec::from_iter(numbers.map(|number| number.to_string())).join(",")
}

fn array(numbers: impl Iterator<Item = u64>) -> String {
    format!("CAST('[{}]', 'Array(UInt64)')", list(numbers))
}
