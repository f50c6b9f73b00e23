//! The trace in ClickHouse: schema, reads, writes and the embedded server.

mod select;

pub use select::{Order, Select};
