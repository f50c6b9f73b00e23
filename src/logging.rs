//! Progress and warnings, on stderr. `DYETRACE_LOG` sets how much.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};

use dyetrace_query_tui::render::theme;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::writer::MakeWriterExt;

static MUTED: AtomicBool = AtomicBool::new(false);

pub fn start() {
    let filter = EnvFilter::try_from_env("DYETRACE_LOG");
    tracing_subscriber::fmt()
        .with_env_filter(filter.unwrap_or_else(|_| EnvFilter::new("dyetrace=info")))
        .with_writer(io::stderr.with_filter(|_| !MUTED.load(Ordering::Relaxed)))
        .with_ansi(io::stderr().is_terminal() && theme::colour_allowed())
        .with_target(false)
        .without_time()
        .log_internal_errors(false)
        .init();
}

/// Keeps the log off the terminal while `work` draws on it.
pub fn muted<T>(work: impl FnOnce() -> T) -> T {
    MUTED.store(io::stderr().is_terminal(), Ordering::Relaxed);
    let outcome = work();
    MUTED.store(false, Ordering::Relaxed);
    outcome
}
