//! The embedded engine: Flink SQL to a plan, operators and state.
