//! Joins the rows of one window when it ends.

use dyetrace_trace::RowKind;
use dyetrace_trace::graph::JoinType;

use super::{Pairing, STATE_NAMES};
use crate::operators::window::Schedule;
use crate::operators::{Operator, Outcome, Placement, Setup, time_in};
use crate::record::Record;
use crate::state::{Span, State, Timer};
use crate::step::Step;

struct WindowJoin {
    pairing: Pairing,
    schedule: Schedule,
    end_columns: [usize; 2],
    rows: [State; 2],
}

pub fn build(setup: &mut Setup<'_>, pairing: Pairing, end_columns: [usize; 2]) -> Box<dyn Operator> {
    let rows = [0, 1].map(|side| setup.row_buffer(STATE_NAMES[side], side));
    Box::new(WindowJoin { pairing, schedule: Schedule::of(setup), end_columns, rows })
}

impl Operator for WindowJoin {
    fn on_record(&mut self, step: &mut Step<'_>, side: usize, record: &Record) -> Outcome {
        let end = time_in(&record.row, self.end_columns[side])?;
        if self.schedule.admits(step, end) {
            step.append(self.rows[side].at(end), &[], record.row.clone());
        }
        Ok(())
    }

    fn on_timer(&mut self, step: &mut Step<'_>, timer: &Timer) -> Outcome {
        let [lefts, rights] = self.rows.map(|rows| step.scan(rows.within(timer.window_end), Span::ALL));
        let (can_match, pairing) = (self.pairing.can_match(step.key), &mut self.pairing);
        let emit = |step: &mut Step<'_>, row| step.output(RowKind::Insert, row, timer.window_end, None);
        let mut right_has_matched = vec![false; rights.len()];
        for (_, left) in &lefts {
            let mut has_matched = false;
            for ((_, right), right_has_matched) in rights.iter().zip(&mut right_has_matched) {
                if can_match && pairing.matches(step.context(), 0, left, right)? {
                    (has_matched, *right_has_matched) = (true, true);
                    if pairing.only_filters() {
                        break;
                    }
                    emit(step, left.concat(right));
                }
            }
            match (pairing.join_type, has_matched) {
                (JoinType::Semi, true) | (JoinType::Anti, false) => emit(step, left.clone()),
                (JoinType::Left | JoinType::Full, false) => emit(step, pairing.padded(0, left)),
                _ => {}
            }
        }
        for ((_, right), has_matched) in rights.iter().zip(right_has_matched) {
            if !has_matched && pairing.is_outer(1) {
                emit(step, pairing.padded(1, right));
            }
        }
        self.rows.iter().for_each(|rows| step.clear(rows.within(timer.window_end)));
        Ok(())
    }

    fn placement(&self) -> Placement {
        Placement::WindowEnds(self.end_columns)
    }
}
