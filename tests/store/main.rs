//! The store, on the real embedded ClickHouse.

mod reads;
mod sample;
