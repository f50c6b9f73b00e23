//! One module per command, each with its `Args` and `run`.

mod export;
mod import;
mod runs;
mod sql;
mod store;

use crate::exit::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    // Run and record.

    // Ask.
    Runs(runs::Args),
    Sql(sql::Args),

    // Operate.
    Store(store::Args),
    Export(export::Args),
    Import(import::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self {
            // Run and record.

            // Ask.
            Self::Runs(args) => runs::run(args),
            Self::Sql(args) => sql::run(args),

            // Operate.
            Self::Store(args) => store::run(args),
            Self::Export(args) => export::run(args),
            Self::Import(args) => import::run(args),
        }
    }
}
