//! The `print` and `blackhole` sinks.

use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError};

use dyetrace_trace::{Row, RowKind};

use super::options::{Checked, Options};
use super::table::{Accepts, SinkPlan};
use super::{ConnectorError, Sink, Site};
use crate::Stdout;

const BUFFER_BYTES: usize = 16 * 1024;

pub(super) struct Print {
    identifier: Option<String>,
    to_stderr: bool,
}

impl Print {
    pub fn new(options: &Options<'_>) -> Checked<Self> {
        let identifier = options.text("print-identifier").filter(|text| !text.is_empty()).map(String::from);
        Ok(Self { identifier, to_stderr: options.flag("standard-error", false)? })
    }
}

impl SinkPlan for Print {
    fn accepts(&self) -> Accepts {
        Accepts::Anything
    }

    fn open(self: Box<Self>, site: &Site<'_>) -> Result<Box<dyn Sink>, ConnectorError> {
        let subtask = (site.parallelism > 1).then(|| (site.subtask + 1).to_string());
        let label = self.identifier.into_iter().chain(subtask).collect::<Vec<_>>().join(":");
        let prefix = if label.is_empty() { label } else { label + "> " };
        let out: Stdout = if self.to_stderr { Arc::new(Mutex::new(std::io::stderr())) } else { site.stdout.clone() };
        Ok(Box::new(Printer { prefix, out, lines: Vec::new() }))
    }
}

struct Printer {
    prefix: String,
    out: Stdout,
    /// Whole lines, so that subtasks do not cut into each other's.
    lines: Vec<u8>,
}

fn cannot_print(error: std::io::Error) -> ConnectorError {
    ConnectorError::Io(format!("cannot print a row: {error}"))
}

impl Sink for Printer {
    fn write(&mut self, kind: RowKind, row: &Row) -> Result<(), ConnectorError> {
        writeln!(self.lines, "{}{}{row}", self.prefix, kind.symbol()).map_err(cannot_print)?;
        if self.lines.len() < BUFFER_BYTES { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<(), ConnectorError> {
        if self.lines.is_empty() {
            return Ok(());
        }
        let mut out = self.out.lock().unwrap_or_else(PoisonError::into_inner);
        let written = out.write_all(&self.lines).and_then(|()| out.flush());
        self.lines.clear();
        written.map_err(cannot_print)
    }
}

/// A job that fails has still printed the rows before the failure.
impl Drop for Printer {
    fn drop(&mut self) {
        self.flush().ok();
    }
}

pub(super) struct Blackhole;

impl SinkPlan for Blackhole {
    fn accepts(&self) -> Accepts {
        Accepts::Upserts
    }

    fn open(self: Box<Self>, _: &Site<'_>) -> Result<Box<dyn Sink>, ConnectorError> {
        Ok(self)
    }
}

impl Sink for Blackhole {
    fn write(&mut self, _: RowKind, _: &Row) -> Result<(), ConnectorError> {
        Ok(())
    }

    fn flush(&mut self) -> Result<(), ConnectorError> {
        Ok(())
    }
}
