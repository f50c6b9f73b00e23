//! The events about an operator as a whole: its rules, counters and notes.

use std::time::{Duration, Instant};

use dyetrace_trace::wire::Detail;
use dyetrace_trace::{Event, Kind};

use super::Recorder;
use crate::hooks::Moment;
use crate::hooks::rules::Scope;
use crate::hooks::stats::Counters;

const BUSY_STATS_INTERVAL: Duration = Duration::from_secs(1);
const QUIET_STATS_INTERVAL: Duration = Duration::from_secs(10);

impl Recorder {
    pub fn tick(&mut self, moment: Moment, counters: &Counters) {
        if self.scope.version != self.book.version() {
            let scope = self.book.scope(self.operator);
            self.scope = Scope { saw_every_write: self.scope.saw_every_write && scope.all, ..scope };
            self.dye.retain(self.scope.in_force);
            self.send_rules(Event { time_ms: moment.now, ..Event::of(Kind::Rules) });
        }
        if let Some(text) = self.dye.take_overflow_note() {
            self.control(Event { text, ..Event::of(Kind::Note) }, moment);
        }
        let (sent, sent_counters, sent_watermark) = &self.last_stats;
        let changed = sent_counters != counters || *sent_watermark != moment.watermark;
        if sent.elapsed() >= if changed { BUSY_STATS_INTERVAL } else { QUIET_STATS_INTERVAL } {
            self.send_stats(Event::of(Kind::Stats), moment, counters);
        } else {
            self.send_waiting_watermarks();
            self.stream.flush();
        }
    }

    pub fn send_stats(&mut self, event: Event, moment: Moment, counters: &Counters) {
        self.last_stats = (Instant::now(), counters.clone(), moment.watermark);
        let counters = counters.named().into_iter().chain(self.load.named()).collect();
        let detail = Detail { counters, histograms: self.histograms.named(), ..Detail::default() };
        self.control(Event { detail: Some(Box::new(detail)), ..event }, moment);
    }

    pub fn control(&mut self, event: Event, moment: Moment) {
        self.send_waiting_watermarks();
        self.stream.control(moment.stamp(event));
    }

    pub(super) fn send_rules(&mut self, mut event: Event) {
        event.detail.get_or_insert_default().rules = Some(self.scope.published.clone());
        self.stream.control(event);
    }

    fn send_waiting_watermarks(&mut self) {
        for event in self.watermarks.take_waiting() {
            self.stream.record(event);
        }
    }
}
