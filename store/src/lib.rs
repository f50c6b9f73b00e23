//! The trace in ClickHouse: schema, reads, writes and the embedded server.
//!
//! [`Store`] and [`Writer`] are asynchronous, for ingest. [`Reader`] blocks, for whatever asks questions.

pub mod archive;
mod cells;
mod client;
mod config;
pub mod embedded;
mod error;
mod filter;
mod guard;
mod reader;
mod record;
mod retention;
mod runs;
mod schema;
mod select;
mod sql;
mod store;
mod views;
mod writer;

pub use config::{StoreConfig, cache_dir};
pub use error::{Result, StoreError};
pub use reader::{Cancel, Reader};
pub use retention::{Keeper, Pruning, Retention};
pub use runs::RunInfo;
pub use select::{Order, Select};
pub use sql::SqlTable;
pub use store::Store;
pub use writer::Writer;
