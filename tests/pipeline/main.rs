//! The path of an event, from a job to the store, on real Kafka and ClickHouse.

mod compose;
mod errors;
mod faults;
mod kafka;
mod live;
mod pressure;
mod proxy;
mod socket;
mod stored;
