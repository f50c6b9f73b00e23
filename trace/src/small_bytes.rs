//! Immutable bytes that are cheap to make and to clone.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

/// Enough for most keys and accumulators, in 32 bytes.
const INLINE_BYTES: usize = 30;
/// The reference counts, and what an allocator adds.
const ALLOCATION_OVERHEAD: usize = 32;

/// Short ones need no allocation, and longer ones share one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SmallBytes(Repr);

/// Equal bytes have one form, so that they compare as they stand.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Repr {
    Inline { length: u8, padded: [u8; INLINE_BYTES] },
    Shared(Arc<[u8]>),
}

impl SmallBytes {
    #[inline]
    pub fn new(bytes: &[u8]) -> Self {
        if bytes.len() > INLINE_BYTES {
            return Self(Repr::Shared(bytes.into()));
        }
        let mut padded = [0; INLINE_BYTES];
        padded[..bytes.len()].copy_from_slice(bytes);
        Self(Repr::Inline { length: bytes.len() as u8, padded })
    }

    /// The memory that it holds beside its own size.
    #[inline]
    pub fn allocated(&self) -> usize {
        match &self.0 {
            Repr::Inline { .. } => 0,
            Repr::Shared(bytes) => bytes.len() + ALLOCATION_OVERHEAD,
        }
    }
}

impl Default for SmallBytes {
    #[inline]
    fn default() -> Self {
        Self::new(&[])
    }
}

impl Deref for SmallBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Repr::Inline { length, padded } => &padded[..usize::from(*length).min(INLINE_BYTES)],
            Repr::Shared(bytes) => bytes,
        }
    }
}

impl Borrow<[u8]> for SmallBytes {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl From<Vec<u8>> for SmallBytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self::new(&bytes)
    }
}

impl Hash for SmallBytes {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self[..].hash(state);
    }
}

impl Ord for SmallBytes {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self[..].cmp(other)
    }
}

impl PartialOrd for SmallBytes {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
