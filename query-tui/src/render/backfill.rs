//! The rows of findings as a file, each with the place where it was read, so that a backfill can feed them again.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;

use dyetrace_lineage::{Cause, Finding, Record};
use serde::Serialize;

use super::json;

/// The underscore keeps these apart from a table's own columns.
const CSV_LEAD: [&str; 5] = ["_cause", "_table", "_kind", "_split", "_offset"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowFormat {
    Csv,
    JsonLines,
}

impl RowFormat {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "csv" => Some(Self::Csv),
            "jsonl" | "ndjson" | "json" => Some(Self::JsonLines),
            _ => None,
        }
    }
}

/// Writes each row once, under the first finding that has it, and returns how many there were.
pub fn write_rows<'a>(
    mut out: impl Write,
    format: RowFormat,
    findings: impl IntoIterator<Item = &'a Finding>,
) -> io::Result<usize> {
    #[derive(Serialize)]
    struct Line<'a> {
        cause: String,
        #[serde(flatten)]
        record: json::Record<'a>,
    }
    let mut seen = HashSet::new();
    let rows = findings.into_iter().flat_map(|finding| finding.records.iter().map(|record| (finding.cause, record)));
    let rows: Vec<_> = rows.filter(|(_, record)| seen.insert(record.id)).collect();
    match format {
        RowFormat::Csv => write_csv(&mut out, &rows)?,
        RowFormat::JsonLines => {
            for &(cause, record) in &rows {
                json::write(&mut out, &Line { cause: cause.to_string(), record: record.into() })?;
            }
        }
    }
    out.flush()?;
    Ok(rows.len())
}

/// Has the columns of every table among the rows. NULL, and a column that a row lacks, is empty.
fn write_csv(out: impl Write, rows: &[(Cause, &Record)]) -> io::Result<()> {
    let mut seen = HashSet::new();
    let names = rows.iter().flat_map(|(_, record)| record.fields()).map(|(name, _)| name);
    let names: Vec<_> = names.filter(|name| seen.insert(*name)).collect();
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(CSV_LEAD.iter().chain(&names))?;
    for (cause, record) in rows {
        let (split, offset) = record.position.as_ref().map(|at| (at.split.clone(), at.offset.to_string())).unzip();
        let lead =
            [Some(cause.to_string()), Some(record.table.to_string()), Some(record.kind.symbol().into()), split, offset];
        let fields = names.iter().map(|wanted| {
            let field = record.fields().find(|(name, value)| name == wanted && !value.is_null());
            field.map(|(_, value)| value.to_string())
        });
        csv.write_record(lead.into_iter().chain(fields).map(Option::unwrap_or_default))?;
    }
    csv.flush()
}
