//! Joins each left row with the right side's version as of its time.

use dyetrace_trace::{Row, RowKind};

use super::{Pairing, STATE_NAMES};
use crate::operators::{Operator, Outcome, Placement, Setup, time_in, with_kind, without_kind};
use crate::record::Record;
use crate::state::{Domain, Span, State, Timer, ordered};
use crate::step::Step;

struct TemporalJoin {
    pairing: Pairing,
    time_columns: Option<[usize; 2]>,
    /// Left rows by time, until the watermark says that their version is known.
    waiting: State,
    /// By time. A retraction is a version too, in which the key has no row.
    versions: State,
}

pub fn build(setup: &mut Setup<'_>, pairing: Pairing, time_columns: Option<[usize; 2]>) -> Box<dyn Operator> {
    let [waiting, versions] = [0, 1].map(|side| setup.change_buffer(STATE_NAMES[side], side));
    Box::new(TemporalJoin { pairing, time_columns, waiting, versions })
}

impl TemporalJoin {
    fn join(&mut self, step: &mut Step<'_>, kind: RowKind, left: &Row, time: i64) -> Outcome {
        let version = step.scan(self.versions, Span::before(&ordered::time(time + 1)).last(1)).pop();
        let right = version.map(|(_, stored)| without_kind(&stored)).filter(|(kind, _)| !kind.is_retraction());
        match right {
            Some((_, right))
                if self.pairing.can_match(step.key) && self.pairing.matches(step.context(), 0, left, &right)? =>
            {
                Pairing::emit_pair(step, kind, 0, left, &right);
            }
            _ if self.pairing.is_outer(0) => self.pairing.emit_padded(step, kind, 0, left),
            _ => {}
        }
        Ok(())
    }
}

impl Operator for TemporalJoin {
    fn on_record(&mut self, step: &mut Step<'_>, side: usize, record: &Record) -> Outcome {
        // In processing time there is only the latest version.
        let time = self.time_columns.map_or(Ok(0), |columns| time_in(&record.row, columns[side]))?;
        match (side, self.time_columns) {
            (0, None) => return self.join(step, record.kind, &record.row, time),
            (0, Some(_)) => {
                step.append(self.waiting, &ordered::time(time), with_kind(record));
                step.hold(time);
            }
            _ => step.put(self.versions, ordered::time(time).to_vec(), with_kind(record)),
        }
        if self.time_columns.is_some() {
            step.set_timer(Domain::Event, time, None);
        }
        Ok(())
    }

    fn on_timer(&mut self, step: &mut Step<'_>, timer: &Timer) -> Outcome {
        let next = ordered::time(timer.time + 1);
        for (entry, stored) in step.drain(self.waiting, Span::before(&next)) {
            let (kind, left) = without_kind(&stored);
            self.join(step, kind, &left, ordered::time_of(&entry))?;
        }
        for (superseded, _) in step.scan(self.versions, Span::before(&next)).iter().rev().skip(1) {
            step.remove(self.versions, superseded);
        }
        Ok(())
    }

    fn placement(&self) -> Placement {
        self.time_columns.map_or(Placement::Timeless, Placement::Times)
    }
}
