//! The timers of one subtask.

use dyetrace_trace::Row;
use foldhash::HashSet;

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

#[derive(Default)]
pub struct Timers {
    /// By domain. A cancelled timer stays here until it is due.
    heaps: [Heap; 2],
    live: HashSet<Timer>,
}

impl Timers {
    /// Says whether the timer is new.
    pub fn set(&mut self, timer: Timer) -> bool {
        let is_new = !self.live.contains(&timer);
        if is_new {
            self.live.insert(timer.clone());
            self.heaps[timer.domain as usize].push(timer);
        }
        is_new
    }

    pub fn cancel(&mut self, timer: &Timer) {
        self.live.remove(timer);
    }

    /// In an order in which setting them again gives the same heaps.
    pub fn save(&self) -> Vec<Timer> {
        self.heaps.iter().flat_map(|heap| &heap.0).filter(|timer| self.live.contains(timer)).cloned().collect()
    }

    /// No timer is due before this.
    #[inline]
    pub fn next_time(&self, domain: Domain) -> Option<i64> {
        self.heaps[domain as usize].0.first().map(|timer| timer.time)
    }

    #[inline]
    pub fn take_due(&mut self, domain: Domain, time: i64) -> Option<Timer> {
        while self.next_time(domain)? <= time {
            let timer = self.heaps[domain as usize].pop();
            if self.live.remove(&timer) {
                return Some(timer);
            }
        }
        None
    }
}

/// Sifts as Flink's heap does, which the standard one does not, so that timers of one time fire in Flink's order.
#[derive(Default)]
struct Heap(Vec<Timer>);

impl Heap {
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
