//! Feeds recorded input back into an engine.
