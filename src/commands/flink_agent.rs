//! `dyetrace flink-agent`

use std::path::PathBuf;

use anyhow::Context;

use crate::exit::Exit;
use crate::record::flink;

/// Write the Java agent's jar, to attach to a Flink cluster
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dyetrace flink-agent -o /opt/flink/dyetrace-agent.jar")]
pub struct Args {
    /// Where to write it
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let jar = dyetrace_flink::agent_jar(&flink::cache())?;
    // Read first, because copying a file onto itself empties it.
    let bytes = std::fs::read(&jar).with_context(|| format!("cannot read {}", jar.display()))?;
    std::fs::write(&args.output, bytes).with_context(|| format!("cannot write {}", args.output.display()))?;
    Ok(Exit::Success)
}
