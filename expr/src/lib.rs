//! Flink's functions and casts, their types, and the evaluator.
