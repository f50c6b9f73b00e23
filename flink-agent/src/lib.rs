//! Builds the Java agent and runs scripts on a local Flink.
