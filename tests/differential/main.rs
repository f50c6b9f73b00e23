//! The embedded engine against real Flink: scripts whose output Flink recorded, and generated ones that it runs now.

mod compare;
mod embedded;
mod files;
mod generator;
mod recorded;

/// The Flink that the embedded engine follows where versions differ.
const ORACLE: &str = "1.20.5";
