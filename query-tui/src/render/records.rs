//! Records and state as tables and one-line texts.

use dyetrace_lineage::describe::instant;
use dyetrace_lineage::{Record, StateChange, Step};
use dyetrace_trace::{RowKind, Value};

use super::Table;

/// A table of records that have the same columns.
pub(crate) struct RecordTable {
    pub table: Table,
    /// The table's column for the records' first field.
    pub first_field: usize,
}

/// The fields, and the row kind, watermark and position where any of the records has one to show.
pub(crate) fn record_table(records: &[Record]) -> RecordTable {
    let kinds = records.iter().any(|record| record.kind != RowKind::Insert);
    let watermarks = records.iter().any(|record| record.watermark.is_some());
    let positions = records.iter().any(|record| record.position.is_some());
    let fields = records.first().map_or(&[][..], |record| &record.columns).iter().map(|column| column.name.as_str());
    let titles = kinds.then_some("op").into_iter().chain(fields);
    let mut table =
        Table::new(titles.chain(watermarks.then_some("met watermark")).chain(positions.then_some("read at")));
    for record in records {
        let kind = kinds.then(|| record.kind.symbol().to_owned());
        let watermark = watermarks.then(|| record.watermark.map(watermark).unwrap_or_default());
        let position = record.position.as_ref().map(ToString::to_string);
        table.push(kind.into_iter().chain(record.values.iter().map(Value::to_string)).chain(watermark).chain(position));
    }
    let first_field = usize::from(kinds);
    if let Some(record) = records.first().filter(|_| watermarks) {
        // A row's own time against the watermark is the whole proof that it was late.
        table.pin(first_field + record.values.len());
        let times = record.values.iter().enumerate().filter(|(_, value)| value.as_millis().is_some());
        times.for_each(|(index, _)| table.pin(first_field + index));
    }
    RecordTable { table, first_field }
}

/// The records of each table, in the order in which the tables first appear.
pub(crate) fn by_table(records: &[Record]) -> Vec<Vec<Record>> {
    let mut groups: Vec<Vec<Record>> = Vec::new();
    for record in records {
        match groups.iter_mut().find(|group| same_table(&group[0], record)) {
            Some(group) => group.push(record.clone()),
            None => groups.push(vec![record.clone()]),
        }
    }
    groups
}

pub(crate) fn same_table(a: &Record, b: &Record) -> bool {
    a.table == b.table && a.columns == b.columns
}

/// `name=value` for each field.
pub(crate) fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, &'a Value)>) -> String {
    fields.into_iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

pub(crate) fn values(values: &[Value]) -> String {
    format!("[{}]", values.iter().map(Value::to_string).collect::<Vec<_>>().join(", "))
}

/// As Flink's print connector would write it.
pub(crate) fn change(record: &Record) -> String {
    format!("{}{}", record.kind.symbol(), values(&record.values))
}

pub(crate) fn watermark(millis: i64) -> String {
    match millis {
        i64::MAX => "end of input".into(),
        i64::MIN => "none yet".into(),
        _ => instant(millis),
    }
}

/// Without the date, and always with milliseconds, so that a column of them lines up.
pub(crate) fn time_of_day(millis: i64) -> String {
    let (seconds, millis) = (millis.div_euclid(1000).rem_euclid(86_400), millis.rem_euclid(1000));
    format!("{:02}:{:02}:{:02}.{millis:03}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// The state's name, with its map key if it has one.
pub(crate) fn state_name(change: &StateChange) -> String {
    if change.entry.is_empty() { change.name.clone() } else { format!("{}{}", change.name, values(&change.entry)) }
}

/// What set a step off.
pub(crate) fn step_input(step: &Step) -> String {
    step.input.as_ref().map_or_else(|| format!("({})", step.trigger), change)
}

/// What a step emitted, or why it emitted nothing.
pub(crate) fn step_output(step: &Step) -> String {
    let dropped = step.dropped.iter().map(|reason| format!("dropped: {reason}"));
    dropped.chain(step.outputs.iter().map(change)).collect::<Vec<_>>().join(" ")
}

pub(crate) fn step_state(step: &Step) -> String {
    let changes = step.state.iter().map(|change| {
        let after = match &change.after {
            _ if change.expired => "expired".into(),
            Some(after) => values(after),
            None => "removed".into(),
        };
        format!("{} {after}", state_name(change))
    });
    changes.collect::<Vec<_>>().join("; ")
}
