//! A Flink SQL script to the graphs of its jobs.

mod error;

use std::path::PathBuf;

use dyetrace_trace::graph::Graph;
pub use error::SqlError;

#[derive(Clone, Debug, Default)]
pub struct CompileOptions {
    /// The script's file. A relative `'path'` option is relative to its folder.
    pub script: PathBuf,
    /// Flink's options from the command line. They win over the script's own `SET`.
    pub settings: Vec<(String, String)>,
}

/// What a script asks for, in order. Its other statements only declare things.
#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    /// An `INSERT`, a statement set, or a bare query, which prints its rows.
    Job(Graph),
    /// The text that an `EXPLAIN` shows.
    Explain(String),
}

/// Plans the whole script, so that a mistake in its last line is found before its first job runs.
pub fn compile(_text: &str, _options: &CompileOptions) -> error::Result<Vec<Statement>> {
    Err(SqlError::new((1, 1).into(), "no statement is supported yet"))
}
