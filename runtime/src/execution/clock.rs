//! Processing time.

use std::time::{SystemTime, UNIX_EPOCH};

pub fn wall_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

/// The real clock, or a virtual one that stands still while there is work and jumps over waits. Neither goes back.
pub struct Clock {
    pub is_real: bool,
    now: i64,
}

impl Clock {
    pub fn new(is_real: bool, start_ms: i64) -> Self {
        let mut clock = Self { is_real, now: start_ms };
        clock.refresh();
        clock
    }

    /// The time at the last `refresh` or `jump_to`.
    pub fn now(&self) -> i64 {
        self.now
    }

    pub fn refresh(&mut self) {
        if self.is_real {
            self.jump_to(wall_ms());
        }
    }

    pub fn jump_to(&mut self, time: i64) {
        self.now = self.now.max(time);
    }
}
