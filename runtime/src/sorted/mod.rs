//! Records in the order of their keys' bytes, more of them than fit in memory.

mod file;
mod merge;
mod sorter;

use std::io;

pub use file::{Run, Writer};
pub use merge::{Latest, Merge};
pub use sorter::Sorter;

/// A cursor that starts before its first record.
pub trait Sorted {
    /// Moves to the next record, and says whether there is one. It is not called again after false.
    fn advance(&mut self) -> io::Result<bool>;

    fn key(&self) -> &[u8];

    fn value(&self) -> &[u8];
}
