//! How large a benchmark runs.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    /// Enough to show that a section works.
    Tiny,
    /// For a quick look, or under a profiler.
    Small,
    Full,
}

impl Scale {
    /// A count of rows or events.
    pub fn size(self, tiny: u64, full: u64) -> u64 {
        match self {
            Self::Tiny => tiny,
            Self::Small => (full / 10).max(tiny),
            Self::Full => full,
        }
    }

    /// How often each figure is measured.
    pub fn rounds(self) -> usize {
        match self {
            Self::Tiny => 1,
            Self::Small => 3,
            Self::Full => 5,
        }
    }
}
