//! One module per command, each with its `Args` and `run`.

mod agent;
mod doctor;
mod export;
mod import;
mod ingest;
mod run;
mod runs;
mod sql;
mod store;

use crate::exit::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    // Run and record.
    Run(Box<run::Args>),
    Agent(agent::Args),
    Ingest(ingest::Args),
    // Ask.
    Runs(runs::Args),
    Sql(sql::Args),

    // Operate.
    Store(store::Args),
    Export(export::Args),
    Import(import::Args),
    Doctor(doctor::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self {
            // Run and record.
            Self::Run(args) => run::run(*args),
            Self::Agent(args) => agent::run(args),
            Self::Ingest(args) => ingest::run(args),
            // Ask.
            Self::Runs(args) => runs::run(args),
            Self::Sql(args) => sql::run(args),

            // Operate.
            Self::Store(args) => store::run(args),
            Self::Export(args) => export::run(args),
            Self::Import(args) => import::run(args),
            Self::Doctor(args) => doctor::run(args),
        }
    }
}
