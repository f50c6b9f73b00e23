//! The timers of one subtask.
//!
//! The first thousand are in a heap like Flink's. Any more queue as state does, on whichever backend, and enter the
//! heap when they are due. So they fire in one order on both backends and under any cap.

use dyetrace_trace::Row;
use foldhash::HashSet;

use super::layout::{Address, Lookup, Shelf, split_window, window_bytes};
use super::{Cells, Change, Entry, Item, Span, Stored, ordered};

const HEAP_TIMERS: usize = 1024;
/// How many due timers leave the queue at a time.
const PAGE_TIMERS: usize = 256;
const DOMAINS: [Domain; 2] = [Domain::Event, Domain::Processing];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Domain {
    Event,
    Processing,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Timer {
    pub domain: Domain,
    pub time: i64,
    pub key: Row,
    pub window_end: Option<i64>,
}

impl Timer {
    /// The timer in an item from either of the timers' shelves.
    pub fn of(item: &Item) -> Option<Self> {
        let domain = *DOMAINS.get(usize::try_from(item.address.1?).ok()?)?;
        Self::decode(
            domain,
            if item.shelf.state == Shelf::HEAP_TIMERS { item.stored.value.bytes() } else { &item.entry },
        )
    }

    fn decode(domain: Domain, bytes: &[u8]) -> Option<Self> {
        let (window_end, key) = split_window(bytes.get(8..)?)?;
        Some(Self { domain, time: ordered::time_of(bytes), key: Row::from_bytes(key), window_end })
    }

    fn encode(&self) -> Entry {
        let (mut start, (window, length)) = ([0; 17], window_bytes(self.window_end));
        start[..8].copy_from_slice(&ordered::time(self.time));
        start[8..].copy_from_slice(&window);
        Entry::joined(&start[..8 + length], self.key.bytes())
    }
}

/// Each domain has one cell, which has no key.
fn address(domain: Domain) -> Address {
    Address(Row::default(), Some(domain as i64))
}

/// Its arrays are by domain.
pub struct Timers {
    /// A cancelled timer stays here until it is due.
    heaps: [Heap; 2],
    live: HashSet<Timer>,
    queue: Cells,
    /// No queued timer is earlier; `None` if there is none.
    floors: [Option<i64>; 2],
}

impl Timers {
    pub fn new(mut queue: Cells) -> Self {
        let floors = DOMAINS.map(|domain| earliest(&mut queue, address(domain).lookup()));
        Self { heaps: Default::default(), live: HashSet::default(), queue, floors }
    }

    /// Says whether the timer is new.
    pub fn set(&mut self, timer: Timer) -> bool {
        let (domain, queued) = (timer.domain as usize, self.queue.entries());
        if self.live.contains(&timer) {
            return false;
        }
        if self.floors[domain].is_none() && self.heaps[domain].0.len() < HEAP_TIMERS {
            self.push(timer);
            return true;
        }
        self.floors[domain] = Some(self.floors[domain].map_or(timer.time, |floor| floor.min(timer.time)));
        self.queue.put(address(timer.domain).lookup(), timer.encode(), Stored::new(Row::default(), 0));
        self.queue.entries() > queued
    }

    pub fn cancel(&mut self, timer: &Timer) {
        if !self.live.remove(timer) && self.floors[timer.domain as usize].is_some() {
            self.queue.remove(address(timer.domain).lookup(), &timer.encode());
        }
    }

    /// Puts a timer in the heap, however full that is.
    pub fn push(&mut self, timer: Timer) {
        self.live.insert(timer.clone());
        self.heaps[timer.domain as usize].push(timer);
    }

    /// The heaps are always saved whole, in an order in which pushing gives them again.
    pub fn save(&mut self, is_full: bool) -> [(Shelf, Vec<Change>); 2] {
        let live = self.heaps.iter().flat_map(|heap| &heap.0).filter(|timer| self.live.contains(timer));
        let change = |(timer, place): (&Timer, u32)| {
            (address(timer.domain), Entry::new(&place.to_be_bytes()), Some(Stored::new(timer.encode().into(), 0)))
        };
        let heaps = (Shelf { state: Shelf::HEAP_TIMERS, ..self.queue.shelf }, live.zip(0..).map(change).collect());
        [(self.queue.shelf, self.queue.save(is_full)), heaps]
    }

    pub fn make_room(&mut self) {
        self.queue.make_room();
    }

    /// No timer is due before this.
    #[inline]
    pub fn next_time(&self, domain: Domain) -> Option<i64> {
        self.heaps[domain as usize].first_time().into_iter().chain(self.floors[domain as usize]).min()
    }

    #[inline]
    pub fn take_due(&mut self, domain: Domain, time: i64) -> Option<Timer> {
        loop {
            let next = self.next_time(domain).filter(|next| *next <= time)?;
            if self.heaps[domain as usize].first_time() != Some(next) {
                self.dequeue(domain, time);
                continue;
            }
            let timer = self.heaps[domain as usize].pop();
            if self.live.remove(&timer) {
                return Some(timer);
            }
        }
    }

    fn dequeue(&mut self, domain: Domain, time: i64) {
        let (address, mut due, mut floor) = (address(domain), Vec::new(), None);
        self.queue.visit(address.lookup(), Span::ALL, |entry, _| {
            if due.len() < PAGE_TIMERS && ordered::time_of(entry) <= time {
                due.push(entry.clone());
            } else {
                floor = Some(ordered::time_of(entry));
            }
            floor.is_none()
        });
        self.floors[domain as usize] = floor;
        for entry in due {
            self.queue.remove(address.lookup(), &entry);
            Timer::decode(domain, &entry).into_iter().for_each(|timer| self.push(timer));
        }
    }
}

fn earliest(queue: &mut Cells, at: Lookup<'_>) -> Option<i64> {
    let mut earliest = None;
    queue.visit(at, Span::ALL, |entry, _| {
        earliest = Some(ordered::time_of(entry));
        false
    });
    earliest
}

/// Sifts as Flink's heap does, which the standard one does not, so that timers of one time fire in Flink's order.
#[derive(Default)]
struct Heap(Vec<Timer>);

impl Heap {
    #[inline]
    fn first_time(&self) -> Option<i64> {
        self.0.first().map(|timer| timer.time)
    }

    fn push(&mut self, timer: Timer) {
        let mut at = self.0.len();
        self.0.push(timer);
        while at > 0 && self.0[at].time < self.0[(at - 1) / 2].time {
            self.0.swap(at, (at - 1) / 2);
            at = (at - 1) / 2;
        }
    }

    fn pop(&mut self) -> Timer {
        let (first, mut at) = (self.0.swap_remove(0), 0);
        loop {
            let children = (2 * at + 1..self.0.len()).take(2);
            match children.min_by_key(|&child| self.0[child].time) {
                Some(child) if self.0[child].time < self.0[at].time => {
                    self.0.swap(at, child);
                    at = child;
                }
                _ => return first,
            }
        }
    }
}
