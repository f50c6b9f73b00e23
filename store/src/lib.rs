//! The trace in ClickHouse: schema, reads, writes and the embedded server.
