//! One module per command, each with its `Args` and `run`.

use crate::exit::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    // Run and record.

    // Ask.

    // Operate.
}

impl Command {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self {
            // Run and record.

            // Ask.

            // Operate.
        }
    }
}
