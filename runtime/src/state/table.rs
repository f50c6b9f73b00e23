//! One named state of one subtask, with its TTL and its hooks.

use dyetrace_trace::Row;

use super::layout::Lookup;
use super::{Access, Cells, Entry, Span, StateSpec, Stored, ordered};
use crate::hooks::{Hooks, Moment};

/// Expired entries are left for a read to find, which tells more than a miss, until there are this many entries.
const MIN_SWEPT_ENTRIES: usize = 16_384;

/// Who uses a table, where and when.
pub struct Cursor<'a> {
    pub key: &'a Row,
    pub window_end: Option<i64>,
    pub now: i64,
    pub hooks: &'a mut Hooks,
}

impl<'a> Cursor<'a> {
    fn lookup(&self) -> Lookup<'a> {
        Lookup(self.key, self.window_end)
    }
}

pub struct Table {
    pub spec: StateSpec,
    pub cells: Cells,
    /// The next sweep comes when the table has this many entries, or at this time.
    next_sweep: (usize, i64),
}

impl Table {
    pub fn new(spec: StateSpec, cells: Cells) -> Self {
        Self { spec, cells, next_sweep: (0, i64::MIN) }
    }

    #[inline]
    pub fn get(&mut self, mut at: Cursor<'_>, entry: &[u8]) -> Option<Row> {
        let value = match self.cells.get(at.lookup(), entry) {
            Some(stored) if self.spec.is_live(stored.written_ms, at.now) => Some(stored.value),
            Some(_) => {
                self.expire(&mut at, entry);
                None
            }
            None => None,
        };
        at.hooks.state_read(self.access(at.window_end, Some(entry), value.as_ref()), value.is_some().into());
        value
    }

    /// Visits the live entries of a span.
    pub fn scan(&mut self, mut at: Cursor<'_>, span: Span<'_>, mut visitor: impl FnMut(&Entry, &Row)) {
        let (mut found, mut expired) = (0, Vec::new());
        if span.limit > 0 {
            self.cells.visit(at.lookup(), span, |entry, stored| {
                if self.spec.is_live(stored.written_ms, at.now) {
                    visitor(entry, &stored.value);
                    found += 1;
                } else {
                    expired.push(entry.clone());
                }
                found < span.limit
            });
        }
        expired.iter().for_each(|entry| self.expire(&mut at, entry));
        at.hooks.state_read(self.access(at.window_end, None, None), found);
    }

    #[inline]
    pub fn put(&mut self, at: Cursor<'_>, entry: Entry, value: Row) {
        at.hooks.state_written(self.access(at.window_end, Some(&entry), Some(&value)));
        self.cells.put(at.lookup(), entry, Stored::new(value, at.now));
    }

    /// Puts a value after all others with this prefix, and gives its entry. No prefix may begin another.
    pub fn append(&mut self, at: Cursor<'_>, prefix: &[u8], value: Row) -> Entry {
        let mut sequence = 0;
        self.cells.visit(at.lookup(), Span::between(prefix, &ordered::past(prefix)).last(1), |last, _| {
            sequence = last.last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes) + 1);
            false
        });
        let entry = Entry::joined(prefix, &sequence.to_be_bytes());
        self.put(at, entry.clone(), value);
        entry
    }

    pub fn remove(&mut self, at: Cursor<'_>, entry: &[u8]) {
        if let Some(stored) = self.cells.remove(at.lookup(), entry) {
            at.hooks.state_deleted(self.access(at.window_end, Some(entry), Some(&stored.value)));
        }
    }

    pub fn clear(&mut self, at: Cursor<'_>) {
        if self.cells.clear(at.lookup()) {
            at.hooks.state_deleted(self.access(at.window_end, None, None));
        }
    }

    /// Removes what has expired, each time that the table has doubled or a TTL has passed. A sweep thus costs no more
    /// than the writes since the one before.
    #[inline]
    pub fn sweep(&mut self, hooks: &mut Hooks, moment: Moment) {
        let Some(ttl_ms) = self.spec.ttl_ms else { return };
        let (entries, deadline) = (self.cells.entries(), moment.now.saturating_sub(ttl_ms));
        let is_due = entries >= self.next_sweep.0 || moment.now >= self.next_sweep.1;
        if is_due && entries >= MIN_SWEPT_ENTRIES && self.cells.oldest_ms() <= deadline {
            self.cells.remove_until(deadline, |Lookup(key, window_end), entry, stored| {
                let access = Access { spec: &self.spec, window_end, entry: Some(entry), value: Some(&stored.value) };
                hooks.state_swept(key, access, stored.written_ms, moment);
            });
            self.next_sweep = (self.cells.entries() * 2, moment.now.saturating_add(ttl_ms));
        }
    }

    fn expire(&mut self, at: &mut Cursor<'_>, entry: &[u8]) {
        if let Some(Stored { value, written_ms, .. }) = self.cells.remove(at.lookup(), entry) {
            at.hooks.state_expired(self.access(at.window_end, Some(entry), Some(&value)), written_ms, at.now);
        }
    }

    #[inline]
    fn access<'a>(&'a self, window_end: Option<i64>, entry: Option<&'a [u8]>, value: Option<&'a Row>) -> Access<'a> {
        Access { spec: &self.spec, window_end, entry, value }
    }
}
