//! `dyetrace migrate`

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use dyetrace_query_tui::render::{Document, Screen, Table, json};
use dyetrace_runtime::checkpoint::Snapshot;
use dyetrace_runtime::migration::{Compatibility, Migration, Verdict};
use dyetrace_trace::graph::Graph;

use crate::ask;
use crate::exit::Exit;

/// Say whether a job's state fits changed SQL, and carry a savepoint over to it
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  dyetrace migrate old.sql new.sql\n  dyetrace migrate old.sql new.sql --from saved --to migrated"
)]
pub struct Args {
    #[arg(value_name = "OLD.sql")]
    old: PathBuf,

    #[arg(value_name = "NEW.sql")]
    new: PathBuf,

    /// A savepoint of the old job. It is left as it is
    #[arg(long, value_name = "SAVEPOINT", requires = "to")]
    from: Option<PathBuf>,

    /// A new folder for the new job's savepoint
    #[arg(long, value_name = "DIR", requires = "from")]
    to: Option<PathBuf>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let (old, new) = (only_job(&args.old)?, only_job(&args.new)?);
    let migration = Migration::plan(&old, &new)?;
    let fits = migration.compatibility() != Compatibility::Incompatible;
    let paths = args.from.as_deref().zip(args.to.as_deref()).filter(|_| fits);
    if let Some((from, to)) = paths {
        let snapshot = Snapshot::read(from)?;
        let is_of_old = Migration::plan(&snapshot.graph, &old)?.compatibility() <= Compatibility::AfterRename;
        ensure!(is_of_old, "{} is not a savepoint of {}", from.display(), args.old.display());
        Migration::plan(&snapshot.graph, &new)?.write(&snapshot, to)?;
    }
    let (mut out, written) = (std::io::stdout().lock(), paths.map(|(_, to)| to.display().to_string()));
    if args.json {
        let operator = |verdict: &Verdict| {
            serde_json::json!({"id": verdict.id.to_string(), "name": verdict.name, "reason": verdict.reason,
                "compatibility": verdict.compatibility.to_string(), "starts_empty": verdict.starts_empty})
        };
        let (class, operators) =
            (migration.compatibility().to_string(), Vec::from_iter(migration.verdicts.iter().map(operator)));
        json::write(
            &mut out,
            &serde_json::json!({"compatibility": class, "operators": operators, "written": written}),
        )?;
    } else {
        let (mut document, mut table) = (Document::default(), Table::new(["operator", "compatibility"]));
        migration.verdicts.iter().for_each(|verdict| table.push([&verdict.name, &verdict.compatibility.to_string()]));
        document.paragraph(&migration.compatibility().to_string()).table(table);
        for verdict in migration.verdicts.iter().filter(|verdict| verdict.compatibility != Compatibility::AsIs) {
            document.paragraph(&format!("{} {}.", verdict.name, verdict.reason));
        }
        match (written, args.to) {
            (Some(folder), _) => _ = document.note(&format!("Wrote the new savepoint to {folder}.")),
            (None, Some(_)) => _ = document.note("No savepoint was written."),
            (None, None) => {}
        }
        document.write_text(&mut out, Screen::stdout())?;
    }
    Ok(if fits { Exit::Success } else { Exit::Problem })
}

fn only_job(script: &Path) -> anyhow::Result<Graph> {
    match <[Graph; 1]>::try_from(ask::jobs(script).with_context(|| script.display().to_string())?) {
        Ok([graph]) => Ok(graph),
        Err(jobs) => bail!("{} has {} jobs, and saved state belongs to one", script.display(), jobs.len()),
    }
}
