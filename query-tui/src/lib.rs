//! The terminal UI, and the text rendering that the CLI shares.
