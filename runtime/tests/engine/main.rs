//! The engine through its library: scripts in, changes and events out.

mod feed;
mod levels;
mod masks;
mod results;
mod support;
mod time;
