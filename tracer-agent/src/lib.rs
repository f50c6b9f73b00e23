//! Accepts sockets, grants credits, spools, produces to Kafka and hands out rules.
//!
//! The stages pass `Parcel`s through bounded channels: `Server`, then optionally `spool::relay`, then
//! `kafka::produce` or ingest. A stage confirms a parcel once it is safe, and ends when its input has closed and all
//! of it is passed on. So stopping the server drains the whole chain.

mod connection;
pub mod control;
mod error;
mod frames;
pub mod kafka;
mod metrics;
mod rules;
mod server;
pub mod spool;

pub use error::AgentError;
pub use metrics::Metrics;
pub use rules::{Order, Rulebook, now_ms};
pub use server::{Listen, Server, TlsFiles};
