//! The entries of one key and window, in order.

use std::collections::{BTreeMap, btree_map};
use std::ops::Bound;

use dyetrace_trace::Row;

use super::Entry;

/// Most keys hold a few entries, for which a tree would waste most of a node.
const MAX_FLAT_ENTRIES: usize = 32;
/// An entry's size in a vector or tree that is two thirds full.
const ENTRY_WEIGHT: usize = size_of::<(Entry, Stored)>() * 3 / 2;

/// How an entry differs from its copy on the disk or in the last checkpoint.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    /// It has none, so its removal need not be noted.
    New,
    Changed,
    Saved,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub value: Row,
    pub written_ms: i64,
    pub status: Status,
}

impl Stored {
    pub fn new(value: Row, written_ms: i64) -> Self {
        Self { value, written_ms, status: Status::New }
    }

    pub fn saved(self) -> Self {
        Self { status: Status::Saved, ..self }
    }

    /// The memory that it takes in a cell.
    #[inline]
    pub fn weight(&self, entry: &Entry) -> usize {
        ENTRY_WEIGHT + entry.allocated() + self.value.allocated()
    }

    #[inline]
    fn replace(&mut self, Self { value, written_ms, .. }: Self) -> Row {
        self.status = if self.status == Status::New { Status::New } else { Status::Changed };
        self.written_ms = written_ms;
        std::mem::replace(&mut self.value, value)
    }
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
    One([(Entry, Stored); 1]),
    Flat(Vec<(Entry, Stored)>),
    Tree(BTreeMap<Entry, Stored>),
}

impl Default for Cell {
    fn default() -> Self {
        Self::Flat(Vec::new())
    }
}

impl Cell {
    pub fn len(&self) -> usize {
        match self {
            Self::One(_) => 1,
            Self::Flat(entries) => entries.len(),
            Self::Tree(entries) => entries.len(),
        }
    }

    #[inline]
    pub fn get(&self, entry: &Entry) -> Option<&Stored> {
        match self {
            Self::One([(only, stored)]) => (only == entry).then_some(stored),
            Self::Flat(entries) => position(entries, entry).ok().map(|at| &entries[at].1),
            Self::Tree(entries) => entries.get(entry),
        }
    }

    /// Gives the value that it replaces.
    #[inline]
    pub fn put(&mut self, entry: Entry, stored: Stored) -> Option<Row> {
        match self {
            Self::One([(only, known)]) if *only == entry => return Some(known.replace(stored)),
            Self::One([only]) => {
                let (only, new) = (only.clone(), (entry, stored));
                *self = Self::Flat(if only.0 < new.0 { vec![only, new] } else { vec![new, only] });
            }
            Self::Flat(entries) if entries.is_empty() => *self = Self::One([(entry, stored)]),
            Self::Flat(entries) => match position(entries, &entry) {
                Ok(at) => return Some(entries[at].1.replace(stored)),
                Err(at) if entries.len() < MAX_FLAT_ENTRIES => entries.insert(at, (entry, stored)),
                Err(_) => *self = Self::Tree(entries.drain(..).chain([(entry, stored)]).collect()),
            },
            Self::Tree(entries) => match entries.entry(entry) {
                btree_map::Entry::Occupied(known) => return Some(known.into_mut().replace(stored)),
                btree_map::Entry::Vacant(place) => _ = place.insert(stored),
            },
        }
        None
    }

    pub fn remove(&mut self, entry: &Entry) -> Option<(Entry, Stored)> {
        match self {
            Self::One([only]) => (only.0 == *entry).then(|| only.clone()).inspect(|_| *self = Self::default()),
            Self::Flat(entries) => position(entries, entry).ok().map(|at| entries.remove(at)),
            Self::Tree(entries) => entries.remove_entry(entry),
        }
    }

    pub fn has_changed(&self) -> bool {
        let mut has_changed = false;
        self.visit(Span::ALL, |_, stored| {
            has_changed = stored.status != Status::Saved;
            !has_changed
        });
        has_changed
    }

    /// Hands all entries to `save`, or those that have changed, and marks them as saved.
    pub fn save(&mut self, all: bool, mut save: impl FnMut(&Entry, &Stored)) {
        let mut mark = |entry: &Entry, stored: &mut Stored| {
            if std::mem::replace(&mut stored.status, Status::Saved) != Status::Saved || all {
                save(entry, stored);
            }
        };
        match self {
            Self::One([(entry, stored)]) => mark(entry, stored),
            Self::Flat(entries) => entries.iter_mut().for_each(|(entry, stored)| mark(entry, stored)),
            Self::Tree(entries) => entries.iter_mut().for_each(|(entry, stored)| mark(entry, stored)),
        }
    }

    pub fn for_each(&self, mut action: impl FnMut(&Entry, &Stored)) {
        self.visit(Span::ALL, |entry, stored| {
            action(entry, stored);
            true
        });
    }

    /// Visits the span's entries while `visitor` says true. The span's limit is the visitor's business.
    pub fn visit(&self, span: Span<'_>, visitor: impl FnMut(&Entry, &Stored) -> bool) {
        if !span.from.is_empty() && span.to.is_some_and(|to| to <= span.from) {
            return;
        }
        let entries = match self {
            Self::One(entries) => &entries[..],
            Self::Flat(entries) => entries,
            Self::Tree(entries) => {
                let from = if span.from.is_empty() { Bound::Unbounded } else { Bound::Included(Entry::new(span.from)) };
                let bounds = (from, span.to.map(Entry::new).map_or(Bound::Unbounded, Bound::Excluded));
                return walk(entries.range(bounds), span.backwards, visitor);
            }
        };
        let start_of = |bound: &[u8]| {
            if bound.is_empty() { 0 } else { position(entries, &Entry::new(bound)).unwrap_or_else(|at| at) }
        };
        let entries = &entries[start_of(span.from)..span.to.map_or(entries.len(), start_of)];
        walk(entries.iter().map(|(entry, stored)| (entry, stored)), span.backwards, visitor);
    }
}

fn position(entries: &[(Entry, Stored)], entry: &Entry) -> Result<usize, usize> {
    entries.binary_search_by(|(known, _)| known.cmp(entry))
}

fn walk<'a>(
    mut entries: impl DoubleEndedIterator<Item = (&'a Entry, &'a Stored)>,
    backwards: bool,
    mut visitor: impl FnMut(&Entry, &Stored) -> bool,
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
            let stored = || Stored::new(Row::default(), 0);
            let mut cell = Cell::default();
            assert!((0..size).rev().all(|n| cell.put(vec![n].into(), stored()).is_none()));
            assert!(cell.put(vec![4].into(), stored()).is_some() && cell.remove(&Entry::new(&[5])).is_some());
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
