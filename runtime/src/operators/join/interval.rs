//! A join within bounds in time. A row is kept until no partner can come any more.

use dyetrace_trace::{Row, RowKind};

use super::{Pairing, STATE_NAMES};
use crate::operators::{Operator, Outcome, Placement, Setup, number_in, numbers, time_in};
use crate::record::{Record, Tag};
use crate::state::{Domain, Entries, Field, Span, State, Timer, ordered};
use crate::step::{Services, Step};

/// Its arrays are by side.
struct IntervalJoin {
    pairing: Pairing,
    time_columns: Option<[usize; 2]>,
    /// How much later than a row its partners can be.
    reach_ms: [i64; 2],
    /// By time. In front of each row is whether it has matched.
    rows: [State; 2],
    /// When the key's rows are next cleaned up.
    cleanups: [State; 2],
    /// The time up to which rows were last found useless, on whichever key.
    expired: [i64; 2],
}

pub fn build(
    setup: &mut Setup<'_>,
    pairing: Pairing,
    time_columns: Option<[usize; 2]>,
    reach_ms: [i64; 2],
) -> Box<dyn Operator> {
    let rows = [0, 1].map(|side| {
        let value = [vec![Field::number("matched")], setup.input_fields(side)].concat();
        setup.state(STATE_NAMES[side], None, Entries::Ordered, value)
    });
    let cleanups = ["left-cleanup", "right-cleanup"].map(|name| setup.time_state(name, None));
    Box::new(IntervalJoin { pairing, time_columns, reach_ms, rows, cleanups, expired: [i64::MIN; 2] })
}

impl IntervalJoin {
    fn domain(&self) -> Domain {
        if self.time_columns.is_some() { Domain::Event } else { Domain::Processing }
    }

    fn progress(&self, step: &Step<'_>) -> i64 {
        if self.time_columns.is_some() { step.watermark() } else { step.now() }
    }

    fn cleanup_time(&self, side: usize, time: i64) -> i64 {
        time.saturating_add(self.reach_ms[side]).saturating_add(1)
    }

    fn schedule_cleanup(&self, step: &mut Step<'_>, side: usize, time: i64) {
        step.set_timer(self.domain(), self.cleanup_time(side, time), None);
        step.set_value(self.cleanups[side], numbers([self.cleanup_time(side, time)]));
    }

    fn update_expired(&mut self, step: &Step<'_>, side: usize) {
        self.expired[side] = match self.progress(step) {
            i64::MAX => i64::MAX - 1,
            progress => progress.saturating_sub(self.reach_ms[side]).saturating_sub(1),
        };
    }

    /// Removes the rows that can match no more. Those of an outer side that never did are emitted with NULLs.
    fn evict(&self, step: &mut Step<'_>, side: usize) {
        for (_, stored) in step.drain(self.rows[side], Span::before(&ordered::time(self.expired[side] + 1))) {
            if self.pairing.is_outer(side) && number_in(&stored, 0) == 0 {
                self.pairing.emit_padded(step, RowKind::Insert, side, &stored.split_at(1).1);
            }
        }
    }

    /// Emits a row with each of its partners, and says whether it has any.
    fn probe(&mut self, step: &mut Step<'_>, side: usize, row: &Row, time: i64) -> Outcome<bool> {
        let (other, mut has_matched) = (1 - side, false);
        let earliest = ordered::time(time.saturating_sub(self.reach_ms[other]));
        let too_late = ordered::time(self.cleanup_time(side, time));
        for (entry, stored) in step.scan(self.rows[other], Span::between(&earliest, &too_late)) {
            let partner = stored.split_at(1).1;
            if self.pairing.can_match(step.key) && self.pairing.matches(step.context(), side, row, &partner)? {
                has_matched = true;
                Pairing::emit_pair(step, RowKind::Insert, side, row, &partner);
                if self.pairing.is_outer(other) && number_in(&stored, 0) == 0 {
                    step.put(self.rows[other], entry, numbers([1]).concat(&partner));
                }
            }
        }
        Ok(has_matched)
    }
}

impl Operator for IntervalJoin {
    fn on_record(&mut self, step: &mut Step<'_>, side: usize, Record { row, .. }: &Record) -> Outcome {
        let time = self.time_columns.map_or(Ok(step.now()), |columns| time_in(row, columns[side]))?;
        let (last_partner, mut has_matched) = (time.saturating_add(self.reach_ms[side]), false);
        if self.expired[1 - side] < last_partner {
            self.update_expired(step, 1 - side);
            has_matched = self.probe(step, side, row, time)?;
            self.evict(step, 1 - side);
        }
        // In processing time, a partner may still come within this very millisecond.
        if self.progress(step).saturating_sub(self.time_columns.is_none().into()) < last_partner {
            step.append(self.rows[side], &ordered::time(time), numbers([has_matched.into()]).concat(row));
            if self.pairing.is_outer(side) && !has_matched {
                step.hold(self.cleanup_time(side, time));
            }
            if step.value(self.cleanups[side]).is_none() {
                self.schedule_cleanup(step, side, time);
            }
        } else if !has_matched {
            if self.pairing.is_outer(side) {
                step.emit(RowKind::Insert, self.pairing.padded(side, row));
            } else if self.time_columns.is_some() && time < step.watermark() {
                step.drop_late(time + 1);
            }
        }
        Ok(())
    }

    fn on_timer(&mut self, step: &mut Step<'_>, timer: &Timer) -> Outcome {
        for side in [1, 0] {
            if step.value(self.cleanups[side]).is_some_and(|due| number_in(&due, 0) == timer.time) {
                self.update_expired(step, side);
                self.evict(step, side);
                match step.scan(self.rows[side], Span::ALL.first(1)).first() {
                    Some((earliest, _)) => self.schedule_cleanup(step, side, ordered::time_of(earliest)),
                    None => step.clear(self.cleanups[side]),
                }
            }
        }
        Ok(())
    }

    /// A result can be as old as the rows that are kept, so the watermark is held back by as much.
    fn on_watermark(&mut self, services: &mut Services, watermark: i64) {
        let is_held = self.time_columns.is_some() && watermark != i64::MAX;
        let delay_ms = if is_held { self.reach_ms[0].max(self.reach_ms[1]).max(0) } else { 0 };
        services.emit_watermark(watermark.saturating_sub(delay_ms), Tag::default());
    }

    fn placement(&self) -> Placement {
        self.time_columns.map_or(Placement::Timeless, Placement::Times)
    }
}
