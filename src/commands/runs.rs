use std::io::Write;

use dyetrace_query_tui::render::{Document, Screen, Table, number};
use dyetrace_trace::{Timestamp, Value};
use serde_json::json;

use crate::exit::Exit;
use crate::options::StoreOptions;

const DEFAULT_LIMIT: usize = 20;

/// List the recorded runs, newest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dyetrace runs --limit 5")]
pub struct Args {
    /// Only the runs with this name or id
    #[arg(long, value_name = "NAME")]
    run: Option<String>,

    /// How many to show, or 0 for all [default: 20, and all in JSON]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,

    #[command(flatten)]
    store: StoreOptions,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let reader = args.store.reader()?;
    let mut runs = reader.runs()?;
    if let Some(wanted) = &args.run {
        reader.run(Some(wanted))?;
        runs.retain(|run| [&run.id, &run.name].contains(&wanted));
    }
    let total = runs.len();
    let limit = args.limit.or((!args.json).then_some(DEFAULT_LIMIT)).filter(|&limit| limit > 0);
    runs.truncate(limit.unwrap_or(total));
    let mut out = std::io::stdout().lock();
    if args.json {
        let runs = runs.iter().map(|run| {
            json!({"id": run.id, "name": run.name, "engine": run.engine, "events": run.events,
                   "started": instant(run.started_ms), "updated": instant(run.updated_ms)})
        });
        writeln!(out, "{:#}", json!({"cut": runs.len() < total, "runs": Vec::from_iter(runs)}))?;
        return Ok(Exit::Success);
    }
    let mut table = Table::new(["name", "engine", "started", "events", "id"]);
    for run in &runs {
        table.push([&run.name, &run.engine, &instant(run.started_ms / 1000 * 1000), &number(run.events), &run.id]);
    }
    let mut document = Document::default();
    match total {
        0 => document.note("Nothing has been recorded yet. Try `dyetrace demo`, or `dyetrace run JOB.sql`."),
        _ => document.table(table),
    };
    if runs.len() < total {
        document.note(&format!("The newest {} of {total}. --limit 0 shows all.", runs.len()));
    }
    document.write_text(&mut out, Screen::stdout())?;
    Ok(Exit::Success)
}

fn instant(millis: i64) -> String {
    Value::TimestampLtz(Timestamp::from_millis(millis)).to_string()
}
