//! The entries of one key and window, in order.

use std::collections::BTreeMap;
use std::ops::Bound;

use bytes::Bytes;
use dyetrace_trace::Row;

/// Most keys hold one or two entries, for which a tree would waste most of a node.
const MAX_FLAT_ENTRIES: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub value: Row,
    pub written_ms: i64,
}

/// Which entries a scan wants.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    /// Inclusive.
    pub from: &'a [u8],
    /// Exclusive.
    pub to: Option<&'a [u8]>,
    pub backwards: bool,
    pub limit: usize,
}

impl<'a> Span<'a> {
    pub const ALL: Self = Self { from: &[], to: None, backwards: false, limit: usize::MAX };

    pub fn between(from: &'a [u8], to: &'a [u8]) -> Self {
        Self { from, to: Some(to), ..Self::ALL }
    }

    pub fn before(to: &'a [u8]) -> Self {
        Self::between(&[], to)
    }

    pub fn first(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    pub fn last(self, limit: usize) -> Self {
        Self { limit, backwards: true, ..self }
    }
}

#[derive(Clone, Debug)]
pub enum Cell {
    Flat(Vec<(Bytes, Stored)>),
    Tree(BTreeMap<Bytes, Stored>),
}

impl Default for Cell {
    fn default() -> Self {
        Self::Flat(Vec::new())
    }
}

impl Cell {
    pub fn new(entry: Bytes, stored: Stored) -> Self {
        Self::Flat(vec![(entry, stored)])
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Flat(entries) => entries.len(),
            Self::Tree(entries) => entries.len(),
        }
    }

    pub fn get(&self, entry: &[u8]) -> Option<&Stored> {
        match self {
            Self::Flat(entries) => position(entries, entry).ok().map(|at| &entries[at].1),
            Self::Tree(entries) => entries.get(entry),
        }
    }

    /// Says whether the entry is new.
    pub fn put(&mut self, entry: Bytes, stored: Stored) -> bool {
        match self {
            Self::Tree(entries) => return entries.insert(entry, stored).is_none(),
            Self::Flat(entries) => match position(entries, &entry) {
                Ok(at) => {
                    entries[at].1 = stored;
                    return false;
                }
                Err(at) if entries.len() < MAX_FLAT_ENTRIES => entries.insert(at, (entry, stored)),
                Err(_) => *self = Self::Tree(entries.drain(..).chain([(entry, stored)]).collect()),
            },
        }
        true
    }

    pub fn remove(&mut self, entry: &[u8]) -> Option<Stored> {
        match self {
            Self::Flat(entries) => position(entries, entry).ok().map(|at| entries.remove(at).1),
            Self::Tree(entries) => entries.remove(entry),
        }
    }

    /// Visits the span's entries while `visitor` says true. The span's limit is the visitor's business.
    pub fn visit(&self, span: Span<'_>, visitor: impl FnMut(&Bytes, &Stored) -> bool) {
        if span.to.is_some_and(|to| to <= span.from) {
            return;
        }
        match self {
            Self::Flat(entries) => {
                let start_of = |bound| position(entries, bound).unwrap_or_else(|at| at);
                let entries = &entries[start_of(span.from)..span.to.map_or(entries.len(), start_of)];
                walk(entries.iter().map(|(entry, stored)| (entry, stored)), span.backwards, visitor);
            }
            Self::Tree(entries) => {
                let bounds = (Bound::Included(span.from), span.to.map_or(Bound::Unbounded, Bound::Excluded));
                walk(entries.range::<[u8], _>(bounds), span.backwards, visitor);
            }
        }
    }
}

fn position(entries: &[(Bytes, Stored)], entry: &[u8]) -> Result<usize, usize> {
    entries.binary_search_by(|(known, _)| known[..].cmp(entry))
}

fn walk<'a>(
    mut entries: impl DoubleEndedIterator<Item = (&'a Bytes, &'a Stored)>,
    backwards: bool,
    mut visitor: impl FnMut(&Bytes, &Stored) -> bool,
) {
    while let Some((entry, stored)) = if backwards { entries.next_back() } else { entries.next() } {
        if !visitor(entry, stored) {
            break;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_and_large_cells_scan_alike() {
        for size in [10u8, 100] {
            let stored = || Stored { value: Row::default(), written_ms: 0 };
            let mut cell = Cell::new(vec![0].into(), stored());
            assert!((1..size).rev().all(|n| cell.put(vec![n].into(), stored())));
            assert!(!cell.put(vec![4].into(), stored()) && cell.remove(&[5]).is_some());
            let scan = |span| {
                let mut seen = Vec::new();
                cell.visit(span, |entry, _| {
                    seen.push(entry[0]);
                    true
                });
                seen
            };
            assert_eq!(scan(Span::between(&[3], &[7])), [3, 4, 6]);
            assert_eq!(scan(Span::before(&[2]).last(9)), [1, 0]);
            assert_eq!(scan(Span::between(&[7], &[3])), [0u8; 0]);
        }
    }
}
