//! The embedded engine: Flink SQL to a plan, operators and state.

pub mod connector;
mod error;
mod format;
mod job;
mod options;

pub use error::JobError;
pub use job::run;
pub use options::{Feed, FeedContent, FeedItem, Masking, RunOptions, SinkChange, Sinks, Stdout};

pub mod sql;
