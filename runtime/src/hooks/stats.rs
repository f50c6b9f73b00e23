//! The counters and histograms of one stream.

use std::collections::HashMap;
use std::time::Duration;

use dyetrace_trace::{counter, drop_reason, histogram, wire};
use hdrhistogram::Histogram;

#[derive(Clone, Default, PartialEq)]
pub struct Counters {
    pub inputs: [u64; 2],
    pub outputs: u64,
    pub filtered: u64,
    pub state_reads: u64,
    pub state_writes: u64,
    pub state_deletes: u64,
    pub expired_reads: u64,
    pub swept: u64,
    pub state_entries: u64,
    pub over_budget: u64,
    /// By prefix and name.
    rare: Vec<((&'static str, &'static str), u64)>,
}

impl Counters {
    pub fn count_drop(&mut self, reason: &'static str) {
        self.count((counter::DROP, reason));
    }

    pub fn count_error(&mut self, class: &'static str) {
        self.count((counter::ERROR, class));
    }

    fn count(&mut self, name: (&'static str, &'static str)) {
        match self.rare.iter_mut().find(|(known, _)| *known == name) {
            Some((_, count)) => *count += 1,
            None => self.rare.push((name, 1)),
        }
    }

    pub fn named(&self) -> HashMap<String, u64> {
        let common = [
            ((counter::IN, "0"), self.inputs[0]),
            ((counter::IN, "1"), self.inputs[1]),
            ((counter::OUT, ""), self.outputs),
            ((counter::DROP, drop_reason::FILTERED), self.filtered),
            ((counter::STATE_READS, ""), self.state_reads),
            ((counter::STATE_WRITES, ""), self.state_writes),
            ((counter::STATE_DELETES, ""), self.state_deletes),
            ((counter::STATE_EXPIRED_READS, ""), self.expired_reads),
            ((counter::STATE_SWEPT, ""), self.swept),
            ((counter::STATE_ENTRIES, ""), self.state_entries),
            ((counter::OVER_BUDGET, ""), self.over_budget),
        ];
        let counted = common.iter().chain(&self.rare).filter(|(_, count)| *count > 0);
        counted.map(|((prefix, name), count)| (format!("{prefix}{name}"), *count)).collect()
    }
}

/// For how long a subtask has worked, of the time that it has been open.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub busy: Duration,
    pub open: Duration,
}

impl Load {
    pub fn named(self) -> [(String, u64); 2] {
        [(counter::BUSY_MICROS, self.busy), (counter::OPEN_MICROS, self.open)]
            .map(|(name, time)| (name.into(), time.as_micros() as u64))
    }
}

#[derive(Default)]
pub struct Histograms(Vec<(&'static str, Histogram<u64>)>);

impl Histograms {
    pub fn step_took(&mut self, time: Duration) {
        self.record(histogram::STEP_NANOS, 1, time.as_nanos().try_into().unwrap_or(i64::MAX));
    }

    pub fn late_by(&mut self, millis: i64) {
        self.record(histogram::LATENESS_MS, 3, millis);
    }

    pub fn expired_at(&mut self, age_ms: i64) {
        self.record(histogram::EXPIRED_AGE_MS, 3, age_ms);
    }

    fn record(&mut self, name: &'static str, significant_digits: u8, value: i64) {
        if !self.0.iter().any(|(known, _)| *known == name) {
            self.0.extend(Histogram::new(significant_digits).map(|histogram| (name, histogram)));
        }
        if let Some((_, histogram)) = self.0.iter_mut().find(|(known, _)| *known == name) {
            let value = value.max(0).unsigned_abs();
            // Only `record` grows the histogram.
            histogram.record(value).unwrap_or_else(|_| histogram.saturating_record(value));
        }
    }

    pub fn named(&self) -> HashMap<String, wire::Histogram> {
        let buckets = |histogram: &Histogram<u64>| {
            let (values, counts) =
                histogram.iter_recorded().map(|b| (b.value_iterated_to(), b.count_at_value())).unzip();
            wire::Histogram { values, counts }
        };
        self.0.iter().map(|(name, histogram)| (name.to_string(), buckets(histogram))).collect()
    }
}
