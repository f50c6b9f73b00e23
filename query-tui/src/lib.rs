//! The terminal UI, and the rendering of answers that the CLI shares with it.

pub mod render;
