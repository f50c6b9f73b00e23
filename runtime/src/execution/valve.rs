//! Combines the watermarks and idleness of several channels, as Flink does.

#[derive(Clone, Copy)]
struct Channel {
    watermark: i64,
    idle: bool,
    /// Whether it takes part in the minimum.
    counts: bool,
}

/// What a valve lets through, in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Passed {
    pub watermark: Option<i64>,
    pub idle: Option<bool>,
}

impl Passed {
    pub fn is_any(self) -> bool {
        self != Self::default()
    }
}

pub struct Valve {
    channels: Vec<Channel>,
    watermark: i64,
    idle: bool,
    /// Among an input's channels, one that returns from idleness counts only once it has caught up, and when all are
    /// idle the highest watermark passes. Neither holds among an operator's inputs.
    within_input: bool,
}

impl Valve {
    pub fn of_channels(count: usize) -> Self {
        let channels = vec![Channel { watermark: i64::MIN, idle: false, counts: true }; count];
        Self { channels, watermark: i64::MIN, idle: false, within_input: true }
    }

    pub fn of_inputs(count: usize) -> Self {
        Self { within_input: false, ..Self::of_channels(count) }
    }

    pub fn watermark(&mut self, channel: usize, watermark: i64) -> Passed {
        let channel = &mut self.channels[channel];
        if (channel.idle && self.within_input) || watermark <= channel.watermark {
            return Passed::default();
        }
        channel.watermark = watermark;
        channel.counts |= !channel.idle && watermark >= self.watermark;
        self.settle()
    }

    pub fn idleness(&mut self, channel: usize, idle: bool) -> Passed {
        let channel = &mut self.channels[channel];
        channel.idle = idle;
        channel.counts = !idle && (!self.within_input || channel.watermark >= self.watermark);
        self.settle()
    }

    fn settle(&mut self) -> Passed {
        let idle = self.channels.iter().all(|channel| channel.idle);
        let watermark = if idle && self.within_input {
            self.channels.iter().map(|channel| channel.watermark).max()
        } else {
            self.channels.iter().filter(|channel| channel.counts).map(|channel| channel.watermark).min()
        };
        let passed = Passed {
            watermark: watermark.filter(|&watermark| watermark > self.watermark),
            idle: (idle != self.idle).then_some(idle),
        };
        (self.watermark, self.idle) = (passed.watermark.unwrap_or(self.watermark), idle);
        passed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_idle_channel_holds_nothing_back_until_it_has_caught_up() {
        let mut valve = Valve::of_channels(2);
        assert_eq!(valve.watermark(0, 10).watermark, None);
        assert_eq!(valve.watermark(1, 4).watermark, Some(4));
        assert_eq!(valve.idleness(1, true), Passed { watermark: Some(10), idle: None });
        assert_eq!(valve.idleness(1, false), Passed::default());
        assert_eq!(valve.watermark(0, 20).watermark, Some(20));
        assert_eq!(valve.watermark(1, 25).watermark, None);
        assert_eq!(valve.watermark(0, 30).watermark, Some(25));
        assert_eq!(valve.idleness(0, true), Passed::default());
        assert_eq!(valve.idleness(1, true), Passed { watermark: Some(30), idle: Some(true) });
    }
}
