//! One shelf's entries on disk. After a fault reads find nothing, and the job fails.

use std::sync::Arc;

use super::disk::{Batch, Disk, Scan};
use super::layout::{self, Item, Lookup, Shelf};
use super::{Cell, Entries, Entry, Span, Stored};
use crate::sorted::Sorted;

/// A cell with more entries is not brought into memory, where a step may want only one of them.
const MAX_LOADED_ENTRIES: usize = 128;

pub struct Cold {
    pub disk: Arc<Disk>,
    shelf: Shelf,
    is_single: bool,
    entries_are_rows: bool,
}

impl Cold {
    pub fn new(disk: Arc<Disk>, shelf: Shelf, entries: &Entries) -> Self {
        let (is_single, entries_are_rows) = (*entries == Entries::Single, matches!(entries, Entries::Rows(_)));
        Self { disk, shelf, is_single, entries_are_rows }
    }

    pub fn get(&self, at: Lookup<'_>, entry: &[u8]) -> Option<Stored> {
        self.disk.get(&self.shelf.key(at, entry), self.entries_are_rows, Stored::decode)
    }

    /// A whole cell, unless it is large.
    pub fn load(&self, at: Lookup<'_>) -> Option<Cell> {
        let (mut cell, mut weight) = (Cell::default(), 0);
        if self.is_single {
            self.get(at, &[]).map(|stored| cell.put(Entry::default(), stored.saved()));
            return Some(cell);
        }
        let mut fits = true;
        self.visit(at, Span::ALL, |entry, stored| {
            weight += stored.weight(entry);
            cell.put(entry.clone(), stored.clone().saved());
            fits = cell.len() <= MAX_LOADED_ENTRIES && weight <= self.disk.hot.cell_limit();
            fits
        });
        fits.then_some(cell)
    }

    /// As `Cell::visit`.
    pub fn visit(&self, at: Lookup<'_>, span: Span<'_>, mut visitor: impl FnMut(&Entry, &Stored) -> bool) {
        let address = self.shelf.key(at, &[]);
        let to = span.to.map_or_else(|| layout::past(&address), |to| [&address[..], to].concat());
        // The key of an entry that was cut says too little of where it sorts.
        let from = [&address[..], if self.entries_are_rows { &[] } else { span.from }].concat();
        if from < to {
            let mut scan = self.disk.scan_cell(from, to, span.backwards);
            while self.advance(&mut scan)
                && Stored::decode(scan.value())
                    .is_some_and(|stored| visitor(&Entry::new(&scan.key()[address.len()..]), &stored))
            {}
        }
    }

    /// Visits all entries in order, and removes those for which `visitor` says true.
    pub fn remove_where(&self, mut visitor: impl FnMut(Item) -> bool) {
        let (mut scan, mut writer) = (self.disk.scan_all(&self.shelf.prefix()), self.writer());
        while self.advance(&mut scan) {
            if Item::decode(scan.key(), scan.value()).is_some_and(&mut visitor) {
                writer.batch.put(scan.key(), &[]);
            }
        }
    }

    pub fn compact(&self) {
        self.disk.compact(&self.shelf.prefix());
    }

    pub fn writer(&self) -> Writer<'_> {
        Writer { shelf: self.shelf, batch: self.disk.batch(self.entries_are_rows) }
    }

    fn advance(&self, scan: &mut Scan<'_>) -> bool {
        self.disk.checked(scan.advance()) == Some(true)
    }
}

pub struct Writer<'a> {
    shelf: Shelf,
    batch: Batch<'a>,
}

impl Writer<'_> {
    /// `None` removes the entry.
    pub fn put(&mut self, at: Lookup<'_>, entry: &[u8], stored: Option<&Stored>) {
        self.batch.put(&self.shelf.key(at, entry), &stored.map(Stored::encode).unwrap_or_default());
    }
}
