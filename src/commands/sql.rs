use std::io::Write;

use dyetrace_query_tui::render::{Document, Screen, Table, count};
use dyetrace_store::{SqlTable, StoreError};
use serde_json::{Map, json};

use crate::exit::Exit;
use crate::options::ReadOptions;

const DEFAULT_LIMIT: usize = 100;

/// Query a trace with read-only ClickHouse SQL
///
/// The views are `events`, `control`, `operators`, `runs`, and one for each of the job's tables and operators.
/// `SHOW TABLES` lists them, and `DESCRIBE VIEW` gives the columns.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dyetrace sql \"SELECT operator, kind, count() FROM events GROUP BY ALL\"")]
pub struct Args {
    /// One SELECT, or - to read it from standard input
    query: String,

    /// How many rows to show, or 0 for all [default: 100, and all in JSON]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,

    #[command(flatten)]
    read: ReadOptions,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let query = if args.query == "-" { std::io::read_to_string(std::io::stdin())? } else { args.query };
    let reader = args.read.store.reader()?;
    let run = match reader.run(args.read.run.as_deref()) {
        Err(StoreError::NoSuchRun(_)) if args.read.run.is_none() => None,
        run => Some(run?),
    };
    let limit = args.limit.unwrap_or(if args.read.json { 0 } else { DEFAULT_LIMIT });
    let found = reader.sql(run.as_ref(), query.trim_start_matches('\u{feff}'), limit)?;
    let SqlTable { columns, rows, cut } = &found;
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    if args.read.json {
        let rows = Vec::from_iter(rows.iter().map(|row| Map::from_iter(columns.iter().cloned().zip(row.clone()))));
        writeln!(out, "{:#}", json!({"run": run.map(|run| run.name), "columns": columns, "rows": rows, "cut": cut}))?;
    } else {
        let mut document = Document::default();
        document.table(Table::of_sql(&found));
        if *cut {
            document.note(&format!("The first {}. --limit 0 shows all.", count(rows.len() as u64, "row")));
        }
        document.write_text(&mut out, Screen::stdout())?;
    }
    out.flush()?;
    Ok(Exit::Success)
}
