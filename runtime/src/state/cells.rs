//! The cells of one shelf: all in memory, or the recently used ones in front of the disk.
//!
//! A cell is in memory whole or not at all, so that scans and misses need no disk. Changes are only marked, and are
//! written when the cell is evicted or a checkpoint comes. A cell that is too large to bring back is read and written
//! on the disk, entry by entry.

use foldhash::fast::RandomState;
use indexmap::{Equivalent, IndexMap};

use super::budget::{Claim, return_freed};
use super::cell::Status;
use super::cold::Cold;
use super::layout::{Address, Item, Lookup, Shelf};
use super::{Backend, Cell, Entries, Entry, Span, Stored};

/// What a cell costs beside its entries.
const CELL_WEIGHT: usize = 64;
const REMOVAL_WEIGHT: usize = 128;

/// An entry as it now is; `None` if it was removed.
pub type Change = (Address, Entry, Option<Stored>);

enum Held {
    Whole(Cell),
    /// On the disk, with no entry below this one. A scan starts there, past the tombstones of a queue.
    Large(Entry),
}

struct Slot {
    held: Held,
    used_at: u64,
}

impl Slot {
    fn weight(&self, address: &Address) -> usize {
        let mut weight = CELL_WEIGHT + address.0.allocated();
        if let Held::Whole(cell) = &self.held {
            cell.for_each(|entry, stored| weight += stored.weight(entry));
        }
        // The slot has room for one entry, whether or not there is one.
        weight + size_of::<Cell>()
    }
}

pub struct Cells {
    pub shelf: Shelf,
    hot: IndexMap<Address, Slot, RandomState>,
    /// The slot that was used last. A step mostly reads a cell and then writes it.
    last: usize,
    uses: u64,
    /// The entry that the disk last lacked, until the next write, which is mostly of that entry.
    missed: Option<(Address, Entry)>,
    /// Entries that are gone from `hot`, and still on the disk or in the last checkpoint.
    removed: Vec<(Address, Entry)>,
    claim: Claim,
    cold: Option<Cold>,
    /// Whether the disk may have a cell that `hot` lacks.
    is_partial: bool,
    entries: usize,
    /// No entry was written before this.
    oldest_ms: i64,
}

impl Cells {
    pub fn new(backend: &Backend, shelf: Shelf, entries: &Entries) -> Self {
        Self {
            shelf,
            hot: IndexMap::default(),
            last: 0,
            uses: 0,
            missed: None,
            removed: Vec::new(),
            claim: Claim::default(),
            cold: backend.disk.clone().map(|disk| Cold::new(disk, shelf, entries)),
            is_partial: false,
            entries: 0,
            oldest_ms: i64::MAX,
        }
    }

    pub fn entries(&self) -> usize {
        self.entries
    }

    pub fn oldest_ms(&self) -> i64 {
        self.oldest_ms
    }

    /// Adds an entry of a checkpoint, before any other use.
    pub fn restore(&mut self, Item { address, entry, stored, .. }: Item) {
        let Some(cold) = &self.cold else { return self.put(address.lookup(), entry, stored) };
        cold.writer().put(address.lookup(), &entry, Some(&stored));
        (self.is_partial, self.entries, self.oldest_ms) =
            (true, self.entries + 1, self.oldest_ms.min(stored.written_ms));
    }

    #[inline]
    pub fn get(&mut self, at: Lookup<'_>, entry: &[u8]) -> Option<Stored> {
        let slot = self.locate(at)?;
        match &self.hot[slot].held {
            Held::Whole(cell) => cell.get(&Entry::new(entry)).cloned(),
            Held::Large(_) => {
                let found = self.cold.as_ref()?.get(at, entry);
                self.missed = found.is_none().then(|| (at.to_address(), Entry::new(entry)));
                found
            }
        }
    }

    /// As `Cell::visit`.
    pub fn visit(&mut self, at: Lookup<'_>, span: Span<'_>, mut visitor: impl FnMut(&Entry, &Stored) -> bool) {
        let Some(slot) = self.locate(at) else { return };
        let held = &mut self.hot[slot].held;
        match (&mut *held, &self.cold) {
            (Held::Whole(cell), _) => cell.visit(span, visitor),
            (Held::Large(floor), Some(cold)) => {
                let (mut first, is_from_floor) = (None, span.from <= &floor[..] && !span.backwards);
                cold.visit(at, Span { from: span.from.max(&floor[..]), ..span }, |entry, stored| {
                    first.get_or_insert_with(|| entry.clone());
                    visitor(entry, stored)
                });
                match first.or(span.to.map(Entry::new)) {
                    _ if !is_from_floor => {}
                    Some(lowest) => *floor = lowest.max(floor.clone()),
                    None => *held = Held::Whole(Cell::default()),
                }
            }
            (Held::Large(_), None) => {}
        }
    }

    #[inline]
    pub fn put(&mut self, at: Lookup<'_>, entry: Entry, stored: Stored) {
        self.oldest_ms = self.oldest_ms.min(stored.written_ms);
        let slot = self.locate(at).unwrap_or_else(|| self.admit(at, Held::Whole(Cell::default())));
        let was_missed = self.missed.take().is_some_and(|(address, missed)| at.equivalent(&address) && missed == entry);
        let is_new = match (&mut self.hot[slot].held, &self.cold) {
            (Held::Whole(cell), _) => {
                let (weight, value_weight) = (stored.weight(&entry), stored.value.allocated());
                let replaced = cell.put(entry, stored);
                self.claim.bytes += if replaced.is_some() { value_weight } else { weight };
                self.claim.bytes -= replaced.as_ref().map_or(0, |value| value.allocated());
                replaced.is_none()
            }
            (Held::Large(floor), cold) => cold.as_ref().is_some_and(|cold| {
                let is_new = was_missed || cold.get(at, &entry).is_none();
                cold.writer().put(at, &entry, Some(&stored));
                *floor = entry.min(floor.clone());
                is_new
            }),
        };
        self.entries += usize::from(is_new);
        self.make_room();
    }

    pub fn remove(&mut self, at: Lookup<'_>, entry: &[u8]) -> Option<Stored> {
        let slot = self.locate(at)?;
        let stored = match &mut self.hot[slot].held {
            Held::Whole(cell) => {
                let ((entry, stored), is_emptied) = (cell.remove(&Entry::new(entry))?, cell.len() == 0);
                self.forget(at, &entry, &stored);
                if is_emptied {
                    self.vacate(slot);
                }
                stored
            }
            Held::Large(_) => {
                let cold = self.cold.as_ref()?;
                cold.get(at, entry).inspect(|_| cold.writer().put(at, entry, None))?
            }
        };
        self.entries -= 1;
        Some(stored)
    }

    /// Says whether the cell had entries.
    pub fn clear(&mut self, at: Lookup<'_>) -> bool {
        let (Some(slot), before) = (self.locate(at), self.entries) else { return false };
        match (std::mem::replace(&mut self.hot[slot].held, Held::Whole(Cell::default())), &self.cold) {
            (Held::Whole(cell), _) => {
                self.entries -= cell.len();
                cell.for_each(|entry, stored| self.forget(at, entry, stored));
            }
            (Held::Large(floor), Some(cold)) => {
                let mut writer = cold.writer();
                cold.visit(at, Span { from: &floor, ..Span::ALL }, |entry, _| {
                    writer.put(at, entry, None);
                    self.entries -= 1;
                    true
                });
            }
            (Held::Large(_), None) => {}
        }
        self.vacate(slot);
        self.entries < before
    }

    /// Removes the entries that were written at `deadline` or before, and reports them in the order of their keys.
    pub fn remove_until(&mut self, deadline: i64, mut report: impl FnMut(Lookup<'_>, &[u8], &Stored)) {
        let (mut oldest_ms, before) = (i64::MAX, self.entries);
        let mut is_due = |stored: &Stored| {
            oldest_ms = if stored.written_ms > deadline { oldest_ms.min(stored.written_ms) } else { oldest_ms };
            stored.written_ms <= deadline
        };
        if self.is_partial {
            self.evict(u64::MAX);
        }
        if let Some(cold) = self.cold.as_ref().filter(|_| self.is_partial) {
            cold.remove_where(|Item { address, entry, stored, .. }| {
                let is_due = is_due(&stored);
                if is_due {
                    report(address.lookup(), &entry, &stored);
                    self.entries -= 1;
                }
                is_due
            });
        }
        let mut due = Vec::new();
        for (address, cell) in self.whole_cells() {
            cell.for_each(|entry, stored| due.extend(is_due(stored).then(|| (address.clone(), entry.clone()))));
        }
        due.sort_unstable();
        for (address, entry) in due {
            self.remove(address.lookup(), &entry).inspect(|stored| report(address.lookup(), &entry, stored));
        }
        self.oldest_ms = oldest_ms;
        // Lesser removals leave with the compactions that later writes set off.
        if self.cold.is_some() && self.entries <= before / 2 {
            self.write_back(0);
            self.cold.iter().for_each(Cold::compact);
        }
    }

    /// All entries, or those that changed since the last call; of two for one entry the later counts. With a disk they
    /// are written there instead, and the checkpoint reads that.
    pub fn save(&mut self, is_full: bool) -> Vec<Change> {
        if self.cold.is_some() {
            self.write_back(u64::MAX);
            return Vec::new();
        }
        let removed = self.take_removed().into_iter().filter(|_| !is_full);
        let mut changes: Vec<_> = removed.map(|(address, entry)| (address, entry, None)).collect();
        for (address, slot) in &mut self.hot {
            if let Held::Whole(cell) = &mut slot.held {
                cell.save(is_full, |entry, stored| {
                    changes.push((address.clone(), entry.clone(), Some(stored.clone())))
                });
            }
        }
        changes
    }

    /// Evicts the least recently used third, for as long as the job is over its budget and this shelf over its share.
    #[inline]
    pub fn make_room(&mut self) {
        while self.cold.as_ref().is_some_and(|cold| cold.disk.hot.is_exceeded_by(&mut self.claim)) {
            let mut uses: Vec<_> = self.hot.values().map(|slot| slot.used_at).collect();
            let third = uses.len() / 3;
            self.evict(if uses.is_empty() { 0 } else { *uses.select_nth_unstable(third).1 });
        }
    }

    /// The cell's slot; `None` if it is known to have no entries.
    #[inline]
    fn locate(&mut self, at: Lookup<'_>) -> Option<usize> {
        if !self.hot.get_index(self.last).is_some_and(|(address, _)| at.equivalent(address)) {
            self.last = self.hot.get_index_of(&at).or_else(|| self.load(at))?;
            self.uses += 1;
            self.hot[self.last].used_at = self.uses;
        }
        Some(self.last)
    }

    fn load(&mut self, at: Lookup<'_>) -> Option<usize> {
        if !self.is_partial {
            return None;
        }
        self.make_room();
        let held = self.cold.as_ref()?.load(at).map_or(Held::Large(Entry::default()), Held::Whole);
        Some(self.admit(at, held))
    }

    fn admit(&mut self, at: Lookup<'_>, held: Held) -> usize {
        self.uses += 1;
        let (address, slot) = (at.to_address(), Slot { held, used_at: self.uses });
        self.claim.bytes += slot.weight(&address);
        self.last = self.hot.insert_full(address, slot).0;
        self.last
    }

    /// Gives up an empty slot, unless it has to hide what the disk still holds.
    fn vacate(&mut self, slot: usize) {
        if !self.is_partial
            && let Some((address, slot)) = self.hot.swap_remove_index(slot)
        {
            self.claim.bytes -= slot.weight(&address);
        }
    }

    fn forget(&mut self, at: Lookup<'_>, entry: &Entry, stored: &Stored) {
        self.claim.bytes -= stored.weight(entry);
        if stored.status != Status::New {
            self.claim.bytes += REMOVAL_WEIGHT + entry.allocated();
            self.removed.push((at.to_address(), entry.clone()));
        }
    }

    fn take_removed(&mut self) -> Vec<(Address, Entry)> {
        self.claim.bytes -= self.removed.iter().map(|(_, entry)| REMOVAL_WEIGHT + entry.allocated()).sum::<usize>();
        std::mem::take(&mut self.removed)
    }

    /// Writes all removals, and the changes to the cells that were last used at `until` or before.
    fn write_back(&mut self, until: u64) {
        let removed = self.take_removed();
        let Some(mut writer) = self.cold.as_ref().map(Cold::writer) else { return };
        removed.iter().for_each(|(address, entry)| writer.put(address.lookup(), entry, None));
        let is_due =
            |slot: &Slot| slot.used_at <= until && matches!(&slot.held, Held::Whole(cell) if cell.has_changed());
        let mut due: Vec<_> = (0..self.hot.len()).filter(|&slot| is_due(&self.hot[slot])).collect();
        // A memtable takes keys faster in order.
        due.sort_unstable_by_key(|&slot| self.hot.get_index(slot).map(|(address, _)| address));
        for slot in due {
            if let Some((address, Slot { held: Held::Whole(cell), .. })) = self.hot.get_index_mut(slot) {
                cell.save(false, |entry, stored| writer.put(address.lookup(), entry, Some(stored)));
            }
        }
    }

    fn evict(&mut self, until: u64) {
        let before = self.claim.bytes;
        self.write_back(until);
        self.hot.retain(|address, slot| {
            if slot.used_at <= until {
                self.claim.bytes -= slot.weight(address);
                self.is_partial |= !matches!(&slot.held, Held::Whole(cell) if cell.len() == 0);
            }
            slot.used_at > until
        });
        if self.hot.capacity() > 4 * self.hot.len() {
            self.hot.shrink_to_fit();
        }
        return_freed(before - self.claim.bytes);
    }

    fn whole_cells(&self) -> impl Iterator<Item = (&Address, &Cell)> {
        self.hot.iter().filter_map(|(address, slot)| match &slot.held {
            Held::Whole(cell) => Some((address, cell)),
            Held::Large(_) => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use dyetrace_trace::{OperatorId, Row};
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn a_disk_under_any_cap_answers_as_memory_does() {
        for (cap, entries) in
            [("2 kb", Entries::Ordered), ("200 kb", Entries::Ordered), ("90 kb", Entries::Rows(vec![]))]
        {
            let settings = [("state.backend.type", "rocksdb"), ("taskmanager.memory.managed.size", cap)];
            let rocks = Backend::open(&settings.map(|(name, value)| (name.into(), value.into())).into(), 1).unwrap();
            let shelf = Shelf { operator: OperatorId(1), state: 0, subtask: 0 };
            let mut both = [&Backend::default(), &rocks].map(|backend| Cells::new(backend, shelf, &entries));
            let mut random = StdRng::seed_from_u64(1);
            for now in 0..8000 {
                let key = Row::from_bytes(vec![7; random.random_range(0..12_usize).pow(2) / 20 * 60]);
                let at = Lookup(&key, random.random_bool(0.2).then_some(-1));
                let [entry, other] = [(); 2].map(|()| {
                    [vec![random.random_range(0..2); random.random_range(0..4) * 48], vec![random.random::<u8>()]]
                        .concat()
                });
                let span = match entries {
                    Entries::Ordered => [Span::between(&entry, &other), Span::before(&entry).last(9), Span::ALL],
                    _ => [Span::ALL; 3],
                }[now as usize % 3];
                let choice = random.random_range(0..1000);
                let [in_memory, on_disk] = both.each_mut().map(|cells| {
                    let mut seen = Vec::new();
                    let mut see = |entry: &[u8], stored: &Stored| seen.push((entry.to_vec(), stored.written_ms));
                    match choice {
                        0 => cells.remove_until(now - 2000, |_, entry, stored| see(entry, stored)),
                        1..3 => _ = cells.clear(at),
                        3..9 => _ = cells.save(false),
                        9..100 => cells.visit(at, span, |entry, stored| (see(entry, stored), true).1),
                        100..250 => _ = cells.get(at, &entry).inspect(|stored| see(&entry, stored)),
                        250..400 => _ = cells.remove(at, &entry).inspect(|stored| see(&entry, stored)),
                        _ => cells.put(at, Entry::new(&entry), Stored::new(Row::from_bytes(&other), now)),
                    }
                    (seen, cells.entries())
                });
                assert_eq!(in_memory, on_disk, "{cap} at {now}");
            }
            assert!(both[1].is_partial && both[1].claim.bytes < both[0].claim.bytes / 2 && rocks.fault().is_none());
        }
    }
}
