//! One named state of one subtask, with its TTL.

use bytes::Bytes;
use dyetrace_trace::Row;
use foldhash::fast::RandomState;
use indexmap::{Equivalent, IndexMap, IndexSet};

use super::cell::{Cell, Span, Stored};
use super::{Access, StateSpec, ordered};
use crate::hooks::{Hooks, Moment};

/// Expired entries are left for a read to find, which tells more than a miss, until there are this many.
const MIN_SWEPT_ENTRIES: usize = 16_384;

/// A key and the end of a window.
type Address = (Row, Option<i64>);
pub type Cells = IndexMap<Address, Cell, RandomState>;

#[derive(Hash)]
struct Lookup<'a>(&'a Row, Option<i64>);

impl Equivalent<Address> for Lookup<'_> {
    fn equivalent(&self, address: &Address) -> bool {
        self.1 == address.1 && *self.0 == address.0
    }
}

/// Who uses a table, where and when.
pub struct Cursor<'a> {
    pub key: &'a Row,
    pub window_end: Option<i64>,
    pub now: i64,
    pub hooks: &'a mut Hooks,
}

impl Cursor<'_> {
    fn lookup(&self) -> Lookup<'_> {
        Lookup(self.key, self.window_end)
    }
}

pub struct Table {
    pub spec: StateSpec,
    cells: Cells,
    /// Since the last checkpoint, if there was one.
    changed: Option<IndexSet<Address, RandomState>>,
    entries: usize,
    sweep_at: usize,
}

impl Table {
    pub fn new(spec: StateSpec) -> Self {
        let sweep_at = if spec.ttl_ms.is_some() { MIN_SWEPT_ENTRIES } else { usize::MAX };
        Self { spec, cells: Cells::default(), changed: None, entries: 0, sweep_at }
    }

    pub fn restore(&mut self, cells: Cells) {
        self.entries = cells.values().map(Cell::len).sum();
        self.cells = cells;
    }

    /// All the cells, or those that changed since the last call. One that was removed comes as an empty one.
    pub fn save(&mut self, is_full: bool) -> Cells {
        let with_cell = |address| (self.cells.get(&address).cloned().unwrap_or_default(), address);
        match self.changed.replace(IndexSet::default()).filter(|_| !is_full) {
            Some(changed) => changed.into_iter().map(with_cell).map(|(cell, address)| (address, cell)).collect(),
            None => self.cells.clone(),
        }
    }

    pub fn entries(&self) -> usize {
        self.entries
    }

    pub fn get(&mut self, mut at: Cursor<'_>, entry: &[u8]) -> Option<Row> {
        let value = match self.cells.get(&at.lookup()).and_then(|cell| cell.get(entry)) {
            Some(stored) if self.is_live(stored, at.now) => Some(stored.value.clone()),
            Some(_) => {
                self.expire(&mut at, entry);
                None
            }
            None => None,
        };
        at.hooks.state_read(self.access(at.window_end, Some(entry), value.as_ref()), value.is_some().into());
        value
    }

    pub fn scan(&mut self, mut at: Cursor<'_>, span: Span<'_>) -> Vec<(Bytes, Row)> {
        let (mut found, mut expired) = (Vec::new(), Vec::new());
        if let Some(cell) = self.cells.get(&at.lookup()).filter(|_| span.limit > 0) {
            cell.visit(span, |entry, stored| {
                if self.is_live(stored, at.now) {
                    found.push((entry.clone(), stored.value.clone()));
                } else {
                    expired.push(entry.clone());
                }
                found.len() < span.limit
            });
        }
        expired.iter().for_each(|entry| self.expire(&mut at, entry));
        at.hooks.state_read(self.access(at.window_end, None, None), found.len());
        found
    }

    pub fn put(&mut self, at: Cursor<'_>, entry: Bytes, value: Row) {
        at.hooks.state_written(self.access(at.window_end, Some(&entry), Some(&value)));
        self.note_change(&at.lookup());
        let stored = Stored { value, written_ms: at.now };
        let is_new = match self.cells.get_mut(&at.lookup()) {
            Some(cell) => cell.put(entry, stored),
            None => self.cells.insert((at.key.clone(), at.window_end), Cell::new(entry, stored)).is_none(),
        };
        self.entries += usize::from(is_new);
    }

    /// Puts a value after all others with this prefix, and gives its entry. No prefix may begin another.
    pub fn append(&mut self, at: Cursor<'_>, prefix: &[u8], value: Row) -> Bytes {
        let (mut entry, mut sequence) = (ordered::past(prefix), 0);
        if let Some(cell) = self.cells.get(&at.lookup()) {
            cell.visit(Span::between(prefix, &entry).last(1), |last, _| {
                sequence = last.last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes) + 1);
                false
            });
        }
        entry[prefix.len()..].copy_from_slice(&sequence.to_be_bytes());
        let entry = Bytes::from(entry);
        self.put(at, entry.clone(), value);
        entry
    }

    pub fn remove(&mut self, at: Cursor<'_>, entry: &[u8]) {
        if let Some(stored) = self.take(&at.lookup(), entry) {
            at.hooks.state_deleted(self.access(at.window_end, Some(entry), Some(&stored.value)));
        }
    }

    pub fn clear(&mut self, at: Cursor<'_>) {
        if let Some(cell) = self.cells.swap_remove(&at.lookup()) {
            self.entries -= cell.len();
            self.note_change(&at.lookup());
            at.hooks.state_deleted(self.access(at.window_end, None, None));
        }
    }

    /// Whether the table has doubled since the last sweep.
    #[inline]
    pub fn wants_sweep(&self) -> bool {
        self.entries >= self.sweep_at
    }

    /// Removes what has expired.
    pub fn sweep(&mut self, hooks: &mut Hooks, moment: Moment) {
        let mut expired = Vec::new();
        for (address, cell) in &self.cells {
            cell.visit(Span::ALL, |entry, stored| {
                if !self.is_live(stored, moment.now) {
                    expired.push((address.clone(), entry.clone()));
                }
                true
            });
        }
        for ((key, window_end), entry) in expired {
            if let Some(Stored { value, written_ms }) = self.take(&Lookup(&key, window_end), &entry) {
                hooks.state_swept(&key, self.access(window_end, Some(&entry), Some(&value)), written_ms, moment);
            }
        }
        self.sweep_at = MIN_SWEPT_ENTRIES.max(self.entries * 2);
    }

    fn is_live(&self, stored: &Stored, now: i64) -> bool {
        self.spec.ttl_ms.is_none_or(|ttl| now < stored.written_ms.saturating_add(ttl))
    }

    fn expire(&mut self, at: &mut Cursor<'_>, entry: &[u8]) {
        if let Some(Stored { value, written_ms }) = self.take(&at.lookup(), entry) {
            at.hooks.state_expired(self.access(at.window_end, Some(entry), Some(&value)), written_ms, at.now);
        }
    }

    fn take(&mut self, lookup: &Lookup<'_>, entry: &[u8]) -> Option<Stored> {
        let (index, _, cell) = self.cells.get_full_mut(lookup)?;
        let stored = cell.remove(entry)?;
        if cell.len() == 0 {
            self.cells.swap_remove_index(index);
        }
        self.entries -= 1;
        self.note_change(lookup);
        Some(stored)
    }

    #[inline]
    fn note_change(&mut self, lookup: &Lookup<'_>) {
        if let Some(changed) = self.changed.as_mut().filter(|changed| !changed.contains(lookup)) {
            changed.insert((lookup.0.clone(), lookup.1));
        }
    }

    fn access<'a>(&'a self, window_end: Option<i64>, entry: Option<&'a [u8]>, value: Option<&'a Row>) -> Access<'a> {
        Access { spec: &self.spec, window_end, entry, value }
    }
}
