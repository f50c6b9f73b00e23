//! Which keys and stored rows of one subtask a rule follows. The table is bounded, and no part of the job's state.

use std::collections::VecDeque;
use std::hash::Hash;

use dyetrace_trace::Row;
use foldhash::HashMap;

use super::Cause;

const MAX_ENTRIES: usize = 50_000;
const NEIGHBOURS_PER_KEY: u32 = 100;

#[derive(Default)]
pub struct DyedKey {
    pub marks: u64,
    neighbours: u32,
}

impl DyedKey {
    /// Whether another step on this key is within its budget. A timer is, while a row was.
    pub fn admits(&mut self, cause: Cause<'_>) -> bool {
        self.neighbours = self.neighbours.saturating_add(matches!(cause, Cause::Record { .. }).into());
        self.neighbours <= NEIGHBOURS_PER_KEY
    }
}

/// A followed record that counts in the timers from one time to another.
struct Wait {
    marks: u64,
    from: i64,
    until: i64,
}

/// A map that forgets its oldest key to make room.
struct Bounded<K, V> {
    entries: HashMap<K, V>,
    order: VecDeque<K>,
}

impl<K, V> Default for Bounded<K, V> {
    fn default() -> Self {
        Self { entries: HashMap::default(), order: VecDeque::new() }
    }
}

impl<K: Clone + Eq + Hash, V: Default> Bounded<K, V> {
    fn entry(&mut self, key: K, overflowed: &mut bool) -> &mut V {
        if !self.entries.contains_key(&key) {
            if self.order.len() >= MAX_ENTRIES {
                *overflowed = true;
                self.order.pop_front().and_then(|oldest| self.entries.remove(&oldest));
            }
            self.order.push_back(key.clone());
        }
        self.entries.entry(key).or_default()
    }

    fn retain(&mut self, mut keep: impl FnMut(&mut V) -> bool) {
        self.entries.retain(|_, value| keep(value));
        self.order.retain(|key| self.entries.contains_key(key));
    }
}

#[derive(Default)]
pub struct DyeTable {
    keys: Bounded<Row, DyedKey>,
    rows: Bounded<(usize, Row), u64>,
    waits: HashMap<Row, Vec<Wait>>,
    wait_count: usize,
    overflowed: bool,
    overflow_noted: bool,
}

impl DyeTable {
    pub fn is_empty(&self) -> bool {
        self.keys.entries.is_empty() && self.waits.is_empty()
    }

    /// A dyed row reached `key`. `stored` is the row and its side, where later outputs can show it.
    pub fn dye(&mut self, key: &Row, marks: u64, stored: Option<(usize, &Row)>) {
        self.keys.entry(key.clone(), &mut self.overflowed).marks |= marks;
        if let Some((side, row)) = stored {
            *self.rows.entry((side, row.clone()), &mut self.overflowed) |= marks;
        }
    }

    pub fn key(&mut self, key: &Row) -> Option<&mut DyedKey> {
        self.keys.entries.get_mut(key)
    }

    pub fn marks_of(&self, side: usize, row: &Row) -> u64 {
        self.rows.entries.get(&(side, row.clone())).copied().unwrap_or(0)
    }

    pub fn hold(&mut self, key: &Row, marks: u64, from: i64, until: i64) {
        let mut waits = self.waits.get_mut(key).into_iter().flatten();
        if let Some(wait) = waits.find(|wait| (wait.from, wait.until) == (from, until)) {
            wait.marks |= marks;
        } else if self.wait_count < MAX_ENTRIES {
            self.waits.entry(key.clone()).or_default().push(Wait { marks, from, until });
            self.wait_count += 1;
        } else {
            self.overflowed = true;
        }
    }

    /// The marks of the records that count in a timer of `key` at `time`. Those that count in no later one are let go.
    pub fn release(&mut self, key: &Row, time: i64) -> u64 {
        let Some(waits) = self.waits.get_mut(key) else { return 0 };
        let marks = waits.iter().filter(|wait| wait.from <= time).fold(0, |marks, wait| marks | wait.marks);
        self.wait_count -= waits.extract_if(.., |wait| wait.until <= time).count();
        if waits.is_empty() {
            self.waits.remove(key);
        }
        marks
    }

    /// Forgets the rules that are no longer in force.
    pub fn retain(&mut self, in_force: u64) {
        let survives = |marks: &mut u64| {
            *marks &= in_force;
            *marks != 0
        };
        self.keys.retain(|key| survives(&mut key.marks));
        self.rows.retain(survives);
        self.waits.retain(|_, waits| {
            waits.retain_mut(|wait| survives(&mut wait.marks));
            !waits.is_empty()
        });
        self.wait_count = self.waits.values().map(Vec::len).sum();
    }

    /// Says once that the table has lost track of something.
    pub fn take_overflow_note(&mut self) -> Option<String> {
        (self.overflowed && !std::mem::replace(&mut self.overflow_noted, true)).then(|| {
            format!("more than {MAX_ENTRIES} chosen rows or keys met here, so some were not followed any further")
        })
    }
}
