//! The memory that all the hot tiers of a job share.

use std::sync::atomic::{AtomicUsize, Ordering};

const MAX_UNREPORTED_BYTES: usize = 64 << 10;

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
