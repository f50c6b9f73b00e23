//! Bytes in one allocation with a count of their owners.
//!
//! `Arc<[u8]>` takes two atomic operations to free and one to fill. Most rows have one owner and live for a step, and
//! here those take none.

use std::alloc::{self, Layout};
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

pub(crate) struct SharedBytes {
    /// The bytes follow it.
    owners: NonNull<AtomicUsize>,
    length: usize,
}

// SAFETY: the bytes never change, and the count is atomic.
unsafe impl Send for SharedBytes {}
// SAFETY: as above.
unsafe impl Sync for SharedBytes {}

#[inline(always)]
fn layout(length: usize) -> Layout {
    let size = length.checked_add(size_of::<AtomicUsize>());
    size.and_then(|size| Layout::from_size_align(size, align_of::<AtomicUsize>()).ok()).expect("bytes that fit memory")
}

impl SharedBytes {
    #[inline(always)]
    pub fn joined(first: &[u8], second: &[u8]) -> Self {
        let length = first.len() + second.len();
        // SAFETY: the layout is not empty, and has room for the count and both parts, which are all written here.
        unsafe {
            let Some(start) = NonNull::new(alloc::alloc(layout(length))) else {
                alloc::handle_alloc_error(layout(length))
            };
            let owners = start.cast::<AtomicUsize>();
            owners.write(AtomicUsize::new(1));
            let bytes = owners.add(1).cast::<u8>().as_ptr();
            for (part, place) in [(first, 0), (second, first.len())] {
                if !part.is_empty() {
                    bytes.add(place).copy_from_nonoverlapping(part.as_ptr(), part.len());
                }
            }
            Self { owners, length }
        }
    }

    #[inline(always)]
    fn owners(&self) -> &AtomicUsize {
        // SAFETY: the allocation lives as long as any owner.
        unsafe { self.owners.as_ref() }
    }
}

impl Deref for SharedBytes {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: `joined` wrote so many bytes after the count, and they live as long as any owner.
        unsafe { std::slice::from_raw_parts(self.owners.add(1).cast().as_ptr(), self.length) }
    }
}

impl Clone for SharedBytes {
    #[inline(always)]
    fn clone(&self) -> Self {
        // Only owners that were leaked could be so many, but a count that wrapped would free the bytes too soon.
        if self.owners().fetch_add(1, Ordering::Relaxed) > usize::MAX / 2 {
            std::process::abort();
        }
        Self { owners: self.owners, length: self.length }
    }
}

impl Drop for SharedBytes {
    #[inline]
    fn drop(&mut self) {
        // Nobody can clone the bytes from their only owner while it is being dropped.
        if self.owners().load(Ordering::Acquire) == 1 || self.owners().fetch_sub(1, Ordering::AcqRel) == 1 {
            // SAFETY: this was the last owner, the others' reads came before it, and `joined` used this layout.
            unsafe { alloc::dealloc(self.owners.cast().as_ptr(), layout(self.length)) };
        }
    }
}

impl PartialEq for SharedBytes {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.owners == other.owners || self[..] == other[..]
    }
}

impl Eq for SharedBytes {}

impl std::fmt::Debug for SharedBytes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self[..].fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_outlive_all_but_their_last_owner() {
        let bytes = SharedBytes::joined(b"left, ", b"right");
        std::thread::scope(|scope| {
            for own in [bytes.clone(), bytes.clone()] {
                scope.spawn(move || (0..1000).for_each(|_| assert_eq!(own.clone()[..], *b"left, right")));
            }
        });
        assert_eq!((bytes.owners().load(Ordering::Relaxed), &bytes[..]), (1, &b"left, right"[..]));
    }
}
