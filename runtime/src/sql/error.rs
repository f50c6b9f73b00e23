//! What is wrong with a script, and where.

use sqlparser::tokenizer::Location;

pub(super) type Result<T> = std::result::Result<T, SqlError>;

/// Lines and columns count from 1. Both are 0 for a mistake in the command line's options.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", self.place())]
pub struct SqlError {
    pub line: u64,
    pub column: u64,
    pub message: String,
    /// Whether the parser found it, before any name was looked up.
    pub is_syntax: bool,
}

impl SqlError {
    pub(super) fn new(at: Location, message: impl Into<String>) -> Self {
        Self { line: at.line, column: at.column, message: message.into(), is_syntax: false }
    }

    fn place(&self) -> String {
        if self.line == 0 { String::new() } else { format!("line {}, column {}: ", self.line, self.column) }
    }
}

pub(super) fn fail<T>(at: Location, message: impl Into<String>) -> Result<T> {
    Err(SqlError::new(at, message))
}

/// Refuses valid Flink SQL that the embedded engine does not run.
pub(super) fn unsupported<T>(at: Location, what: impl std::fmt::Display) -> Result<T> {
    fail(at, format!("{what} is not supported by the embedded engine; try `--engine flink`"))
}

/// Reports a name that does not exist, with the nearest of those that do.
pub(super) fn unknown<T>(
    at: Location,
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item: AsRef<str>>,
) -> Result<T> {
    fail(at, format!("unknown {kind} `{name}`{}", suggestion(name, known)))
}

/// The end of a message about a mistyped name; empty if nothing is near.
pub(super) fn suggestion(name: &str, known: impl IntoIterator<Item: AsRef<str>>) -> String {
    let known = Vec::from_iter(known);
    match dyetrace_trace::names::meant(name, known.iter().map(AsRef::as_ref)) {
        Some(meant) if meant.to_lowercase() == name.to_lowercase() => {
            format!("; names are case-sensitive: did you mean `{meant}`?")
        }
        Some(meant) => format!("; did you mean `{meant}`?"),
        None => String::new(),
    }
}
