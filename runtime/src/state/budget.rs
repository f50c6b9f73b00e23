//! The memory that all the hot tiers of a job share.

use std::sync::atomic::{AtomicUsize, Ordering};

const MAX_UNREPORTED_BYTES: usize = 64 << 10;
const MIN_RETURNED_BYTES: usize = 4 << 20;

/// Gives freed memory back to the system. glibc would keep it for allocations of the same sizes, which a job that
/// turns from filling windows to firing them no longer makes.
pub fn return_freed(bytes: usize) {
    if bytes >= MIN_RETURNED_BYTES {
        #[cfg(target_env = "gnu")]
        // SAFETY: it takes no pointer, and touches only memory that is free.
        unsafe {
            libc::malloc_trim(0);
        }
    }
}

pub struct Budget {
    limit: usize,
    used: AtomicUsize,
    /// How many claims are not zero.
    claims: AtomicUsize,
}

/// What one tier holds.
#[derive(Default)]
pub struct Claim {
    pub bytes: usize,
    /// Threads would contend if each change were reported.
    reported: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: 0.into(), claims: 0.into() }
    }

    /// The most that one cell may bring in from the disk.
    pub fn cell_limit(&self) -> usize {
        self.limit / 32
    }

    /// Whether the budget is spent and this claim is above the mean, as one of them then must be.
    #[inline]
    pub fn is_exceeded_by(&self, claim: &mut Claim) -> bool {
        if claim.bytes.abs_diff(claim.reported) > MAX_UNREPORTED_BYTES.min(self.limit / 64) {
            // The additions wrap, and so subtract too.
            let claims = usize::from(claim.bytes > 0).wrapping_sub((claim.reported > 0).into());
            self.claims.fetch_add(claims, Ordering::Relaxed);
            self.used.fetch_add(claim.bytes.wrapping_sub(claim.reported), Ordering::Relaxed);
            claim.reported = claim.bytes;
        }
        self.used.load(Ordering::Relaxed) > self.limit
            && claim.bytes > 0
            && claim.reported > self.limit / self.claims.load(Ordering::Relaxed).max(1)
    }
}
