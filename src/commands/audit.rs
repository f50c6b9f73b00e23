//! `dyetrace audit`

use std::path::PathBuf;

use dyetrace_lineage::{Diff, DiffOptions, Reader, Run};
use dyetrace_query_tui::render::diff::Sides;
use dyetrace_replay::{Changes, Mode};
use dyetrace_store::Keeper;

use crate::exit::Exit;
use crate::options::ReadOptions;
use crate::rerun::{self, CompareOptions};

const BATCH: &str = "the batch";

/// Find wrong results: those that differ from the same SQL run as a batch, or from your own figures
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  dyetrace audit --run hourly\n  dyetrace audit --expect ledger.csv")]
pub struct Args {
    /// A CSV file of the right results, whose header names the sink's columns
    #[arg(long, value_name = "FILE")]
    expect: Option<PathBuf>,

    #[command(flatten)]
    compare: CompareOptions,

    #[command(flatten)]
    read: ReadOptions,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let reader = args.read.store.reader()?;
    let run = Run::open(&reader, args.read.run.as_deref())?;
    let options = args.compare.diff_options(args.read.json);
    let (against, found) = match &args.expect {
        Some(file) => (file.display().to_string(), dyetrace_replay::against_ledger(&run, file, &options)?),
        None => (BATCH.into(), against_batch(&args, &reader, &run, &options)?),
    };
    args.compare.print(Sides { before: &run.info().name, after: &against }, &found, args.read.json)
}

/// The batch is recorded, to learn which rows count in it. It is then deleted, lest it become the latest run.
fn against_batch(args: &Args, reader: &Reader, run: &Run, options: &DiffOptions) -> anyhow::Result<Diff> {
    let name = format!("audit-{:08x}", rand::random::<u32>());
    let replayed = rerun::embedded(&args.read.store.config()?, run, &Changes::default(), Mode::AsBatch, &name);
    let found = replayed
        .and_then(|id| Ok(dyetrace_replay::against_batch(run, &Run::open(reader, Some(&id))?.called(BATCH), options)?));
    if let Ok(batch) = reader.run(Some(&name)) {
        Keeper::new(reader).delete(&[batch]).unwrap_or_else(|error| tracing::warn!("the run {name} stays: {error}"));
    }
    found
}
