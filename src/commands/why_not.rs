//! `dyetrace why-not`

use dyetrace_query_tui::render::report::Direction;

use crate::ask::{self, QuestionArgs, RowsOption};
use crate::exit::Exit;

/// Say what became of a source row, or why a result is missing
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  dyetrace why-not departures id=2518\n  dyetrace why-not seats_flown carrier=MQ")]
pub struct Args {
    #[command(flatten)]
    question: QuestionArgs,

    #[command(flatten)]
    rows: RowsOption,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    ask::trace(Direction::Forward, &args.question, &args.rows)
}
