//! Answers questions about a recorded run.
