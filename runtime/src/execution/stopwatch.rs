//! How a worker's time divides among its operators.
//!
//! Reading the clock at each step would slow the job. So the time that a worker rests is measured in full, and the
//! remainder is shared out as it was in a sample of the worker's turns.

use std::time::{Duration, Instant};

use crate::hooks::Load;

/// One in this many turns is timed, and so are as many at the start, for a short job.
const TIMED_TURN_INTERVAL: u64 = 31;

pub struct Stopwatch {
    opened: Instant,
    rested: Duration,
    turns: u64,
    is_timing: bool,
    /// The position of the operator at work, and since when.
    lap: Option<(usize, Instant)>,
    /// By position.
    timed: Vec<Duration>,
}

impl Stopwatch {
    pub fn new(operators: usize) -> Self {
        let timed = vec![Duration::ZERO; operators];
        Self { opened: Instant::now(), rested: Duration::ZERO, turns: 0, is_timing: false, lap: None, timed }
    }

    pub fn begin_turn(&mut self) {
        self.end_lap();
        self.turns += 1;
        self.is_timing = self.turns < TIMED_TURN_INTERVAL || self.turns.is_multiple_of(TIMED_TURN_INTERVAL);
    }

    /// The time from here on is this operator's.
    #[inline]
    pub fn turn_to(&mut self, position: usize) {
        if self.is_timing {
            self.lap = Some((position, self.end_lap().unwrap_or_else(Instant::now)));
        }
    }

    pub fn resting<T>(&mut self, wait: impl FnOnce() -> T) -> T {
        let began = self.end_lap().unwrap_or_else(Instant::now);
        let outcome = wait();
        self.rested += began.elapsed();
        outcome
    }

    /// By position.
    pub fn loads(&mut self) -> Vec<Load> {
        self.end_lap();
        let (open, timed) = (self.opened.elapsed(), self.timed.iter().sum::<Duration>().max(Duration::from_nanos(1)));
        let busy = open.saturating_sub(self.rested);
        self.timed.iter().map(|own| Load { busy: busy.mul_f64(own.div_duration_f64(timed)), open }).collect()
    }

    /// Gives the time now, if a lap was running.
    #[cold]
    fn end_lap(&mut self) -> Option<Instant> {
        let (position, since) = self.lap.take()?;
        let now = Instant::now();
        self.timed[position] += now - since;
        Some(now)
    }
}
