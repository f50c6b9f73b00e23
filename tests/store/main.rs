//! The store, on the real embedded ClickHouse.

mod archive;
mod embedded;
mod reads;
mod remote;
mod retention;
mod sample;
mod scale;
mod sql;
