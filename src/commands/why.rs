//! `dyetrace why`

use dyetrace_query_tui::render::report::Direction;

use crate::ask::{self, QuestionArgs, RowsOption};
use crate::exit::Exit;

/// Explain a result: its source rows, its path, and the rows that nearly counted
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dyetrace why hourly origin=EWR 'hour_start=2013-03-08 14:00'")]
pub struct Args {
    #[command(flatten)]
    question: QuestionArgs,

    #[command(flatten)]
    rows: RowsOption,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    ask::trace(Direction::Back, &args.question, &args.rows)
}
