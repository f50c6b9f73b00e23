use std::fs::File;
use std::io::{self, Seek, Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::Context;
use dyetrace_query_tui::render::{count, visible};
use dyetrace_store::Keeper;
use serde_json::json;

use crate::exit::Exit;
use crate::options::StoreOptions;

/// Read a run that `export` wrote
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dyetrace import hourly.dye")]
pub struct Args {
    /// The file to read, or - for standard input
    file: PathBuf,

    #[command(flatten)]
    store: StoreOptions,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let failed = || format!("cannot import {}", args.file.display());
    let file = open(&args.file).with_context(failed)?;
    let run = Keeper::new(&args.store.reader()?).import(file).with_context(failed)?;
    match args.json {
        true => writeln!(stdout(), "{:#}", json!({"run": run.name, "id": run.id, "events": run.events}))?,
        false => writeln!(stdout(), "Imported the run {}, with {}.", visible(&run.name), count(run.events, "event"))?,
    }
    Ok(Exit::Success)
}

/// The file is read twice, to check and to store it, so a pipe is copied first.
fn open(path: &Path) -> io::Result<File> {
    let mut source = File::open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
    if source.metadata()?.is_file() {
        return Ok(source);
    }
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut source, &mut copy)?;
    copy.rewind().map(|()| copy)
}
