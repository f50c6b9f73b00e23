//! A run's results against the user's own figures, in a CSV file whose header names the sink's columns.

use std::path::Path;
use std::sync::Arc;

use dyetrace_lineage::{Answer, Diff, DiffOptions, Difference, Parting, Question, Record, Run, Severity, compare};
use dyetrace_trace::{Column, DataType, EventId, RowKind, Value};

use crate::error::refuse;
use crate::{Error, Result};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// A title or a few blank lines may come before the header.
const HEADER_WITHIN: usize = 10;

/// The run is the first side, and the file the second.
pub fn against_ledger(run: &Run, file: &Path, options: &DiffOptions) -> Result<Diff> {
    let bytes = std::fs::read(file).map_err(Error::file(file))?;
    let ledger = Ledger::find(run, &String::from_utf8_lossy(&bytes), options.table.as_deref())?;
    let Some(ledger) = ledger else {
        let columns = |table: &Arc<str>| {
            Ok(format!(
                "{table} has {}",
                Vec::from_iter(sink_columns(run, table)?.iter().map(|column| &*column.name)).join(", ")
            ))
        };
        let sinks = run.sink_tables().iter().map(columns).collect::<Result<Vec<_>>>()?.join("; ");
        return refuse(format!("{} needs a header row with the names of a sink's columns: {sinks}", file.display()));
    };
    let expected = ledger.records().or_else(|why| refuse(format!("{}:{why}", file.display())))?;
    let mut keys = run.result_keys(&ledger.table, &options.key)?;
    // Figures often leave out a column that the others imply, such as a window's end.
    let named = |column: &usize| ledger.columns.iter().any(|(_, own, _)| own == column);
    let partial = Vec::from_iter(
        keys.iter().map(|key| Vec::from_iter(key.iter().copied().filter(named))).filter(|key| !key.is_empty()),
    );
    keys.extend(partial);
    let (same, mut differences) = compare(run.table_rows(&ledger.table)?, expected, &keys);
    for difference in differences.iter_mut().take(options.explain) {
        difference.parting = Some(explain(run, difference)?);
    }
    Ok(Diff { coverage: run.coverage().clone(), same, differences })
}

fn sink_columns<'r>(run: &'r Run, table: &str) -> Result<&'r [Column]> {
    Ok(&run.operators_named(table)?[0].columns)
}

/// The worst that the run has to say about a result, or about the rows that should have made it.
fn explain(run: &Run, difference: &Difference) -> Result<Parting> {
    let mut answers: Vec<Answer> = Vec::new();
    if let Some(row) = &difference.before {
        answers.extend(run.why_record(row.id)?.answers);
    }
    let mut findings = Vec::from_iter(answers.into_iter().flat_map(|answer| answer.findings));
    if let Some(row) =
        difference.after.as_ref().filter(|_| findings.iter().all(|finding| finding.severity == Severity::Info))
    {
        let mut question = Question::about(row);
        let in_key = |field: &str| difference.key.iter().any(|(name, _)| name == field);
        question.conditions.retain(|condition| difference.key.is_empty() || in_key(&condition.field));
        let stopped = run.why_not(&question)?;
        findings.extend(stopped.answers.into_iter().flat_map(|answer| answer.findings).chain(stopped.findings));
    }
    let message = match (&difference.before, &difference.after) {
        (None, _) => "No recorded source row would make this result.",
        (_, None) => "The figures have no such row; `why` lists the source rows that made it.",
        _ => "Nothing suspicious was recorded: the input itself, or the SQL, may differ from what the figures assume.",
    };
    Ok(match findings.iter().min_by_key(|finding| (finding.severity == Severity::Info, finding.cause)) {
        Some(finding) => Parting::at(run, finding),
        None => Parting::other(run, &difference.table, message.into()),
    })
}

struct Ledger {
    table: Arc<str>,
    /// Each is its place in the file and in the sink, and the sink's column.
    columns: Vec<(usize, usize, Column)>,
    /// Each with its line.
    rows: Vec<(u64, csv::StringRecord)>,
}

impl Ledger {
    /// Takes the separator, header row and sink with which the most columns have a name.
    fn find(run: &Run, text: &str, wanted: Option<&str>) -> Result<Option<Self>> {
        let tables = wanted.map_or_else(|| run.sink_tables(), |table| [table.into()].into());
        let plain = |name: &str| name.trim().to_lowercase().replace([' ', '-'], "_");
        // The reader places a row at the first of the blank lines before it.
        let line = |at: &csv::Position| {
            let blank = text.bytes().skip(at.byte() as usize).take_while(|byte| b"\r\n".contains(byte));
            at.line() + blank.filter(|&byte| byte == b'\n').count() as u64
        };
        let mut best: Option<Self> = None;
        for separator in SEPARATORS {
            let mut reader = csv::ReaderBuilder::new()
                .has_headers(false)
                .flexible(true)
                .delimiter(separator)
                .from_reader(text.as_bytes());
            let rows = Vec::from_iter(reader.records().flatten().map(|row| (row.position().map_or(0, line), row)));
            for (table, (at, (_, header))) in
                tables.iter().flat_map(|table| rows.iter().enumerate().take(HEADER_WITHIN).map(move |row| (table, row)))
            {
                let place = |(own, column): (usize, &Column)| {
                    Some((header.iter().position(|name| plain(name) == plain(&column.name))?, own, column.clone()))
                };
                let columns = Vec::from_iter(sink_columns(run, table)?.iter().enumerate().filter_map(place));
                if columns.len() > best.as_ref().map_or(0, |best| best.columns.len()) {
                    best = Some(Self { table: table.clone(), columns, rows: rows[at + 1..].into() });
                }
            }
        }
        Ok(best)
    }

    /// An error is `LINE: why`.
    fn records(&self) -> Result<Vec<Record>, String> {
        let columns: Arc<[Column]> = self.columns.iter().map(|(.., column)| column.clone()).collect();
        let record = |(line, row): &(u64, csv::StringRecord)| {
            let cell = |(at, _, column): &(usize, usize, Column)| {
                value(row.get(*at).unwrap_or_default(), &column.data_type)
                    .map_err(|why| format!("{line}: {}: {why}", column.name))
            };
            let values = self.columns.iter().map(cell).collect::<Result<_, _>>()?;
            let (table, columns) = (self.table.clone(), columns.clone());
            Ok(Record {
                id: EventId(0),
                table,
                kind: RowKind::Insert,
                columns,
                values,
                position: None,
                time_ms: 0,
                watermark: None,
            })
        };
        self.rows.iter().filter(|(_, row)| row.iter().any(|cell| !cell.trim().is_empty())).map(record).collect()
    }
}

fn value(text: &str, data_type: &DataType) -> Result<Value, String> {
    if text.is_empty() || text.trim().eq_ignore_ascii_case("null") {
        return Ok(Value::Null);
    }
    let is_integer = matches!(data_type, DataType::Tinyint | DataType::Smallint | DataType::Int | DataType::Bigint);
    match Value::parse(text, data_type) {
        Ok(value) => Ok(value),
        // The true figure may be one that the column's type could not hold.
        Err(error) if is_integer => {
            Value::parse(text, &DataType::Decimal { precision: 38, scale: 0 }).map_err(|_| error.to_string())
        }
        Err(_) if matches!(data_type, DataType::Array { .. } | DataType::Map { .. } | DataType::Row { .. }) => {
            Ok(Value::string(text))
        }
        Err(error) => Err(error.to_string()),
    }
}
