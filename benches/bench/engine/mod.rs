//! The embedded engine: what tracing costs it, how it compares with Flink, and its state on disk.

pub mod against_flink;
pub mod overhead;
pub mod state;

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

use dyetrace_harness::Home;
use dyetrace_harness::deployment::Service;
use dyetrace_runtime::sql::{CompileOptions, Statement, compile};
use dyetrace_trace::graph::Graph;

use crate::{measure, nexmark};

fn only_job(text: &str) -> Graph {
    match compile(text, &CompileOptions::default()).unwrap_or_else(|error| panic!("{error}:\n{text}")).pop() {
        Some(Statement::Job(graph)) => graph,
        other => panic!("{other:?} is no job"),
    }
}

/// A script that sends a query's rows to this connector. Timed runs use `blackhole`, since printing costs more than
/// most queries do.
fn into_sink(tables: &str, query: &str, connector: &str) -> String {
    let graph = only_job(&format!("{tables}\n{query}"));
    let columns = graph.input_columns(graph.operators.last().expect("a sink"), 0);
    let columns = Vec::from_iter(columns.iter().enumerate().map(|(at, column)| format!("c{at} {}", column.data_type)));
    format!(
        "{tables}\nCREATE TABLE sunk ({}) WITH ('connector' = '{connector}');\nINSERT INTO sunk\n{query}",
        columns.join(", ")
    )
}

/// A Nexmark query without a sink of its own.
fn query(name: &str) -> String {
    let case = nexmark::case(name);
    case.split_once("INSERT INTO converted").map_or(&case[..], |(_, query)| query).into()
}

/// `dyetrace run` with counters and the flight recorder alone.
fn run_command(home: &Home, agent: &Service, script: &str, settings: &[(&str, &str)]) -> Command {
    let mut command = home.command(["run", "--trace", "off", "--agent", &agent.address]);
    command.arg(home.write("job.sql", script));
    command.args(settings.iter().map(|(name, value)| format!("--set={name}={value}")));
    command
}

/// How many rows a printed changelog leaves, and a hash of them in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Folded {
    rows: i64,
    hash: u64,
}

impl Folded {
    fn of(changelog: impl BufRead) -> Self {
        changelog.lines().map(|line| line.expect("a printed line")).fold(
            Self::default(),
            |Self { rows, hash }, line| {
                let (sign, mut hasher) = (if line.starts_with('+') { 1 } else { -1 }, DefaultHasher::new());
                line[2..].hash(&mut hasher);
                Self { rows: rows + sign, hash: hash.wrapping_add(hasher.finish().wrapping_mul(sign.cast_unsigned())) }
            },
        )
    }

    fn printed_by(command: &mut Command, folder: &Path) -> Self {
        let file = folder.join("printed");
        measure::run(command.stdout(File::create(&file).expect("a file for the output")), &[0]);
        Self::of(BufReader::new(File::open(file).expect("the output")))
    }
}
