//! Top-N, `LIMIT` and deduplication.

mod deduplicate;
mod top_n;
mod windowed;

use dyetrace_trace::graph::Rank;
use dyetrace_trace::{Row, RowKind};

use super::{Operator, Outcome, Setup, numbers, unfit};
use crate::step::Step;

pub fn build(setup: &mut Setup<'_>, spec: &Rank) -> Outcome<Box<dyn Operator>> {
    let bound = |rank: u64| usize::try_from(rank).unwrap_or(usize::MAX).min(usize::MAX - 1);
    let ranks =
        Ranks { skipped: bound(spec.first.saturating_sub(1)), last: bound(spec.last), is_shown: spec.outputs_rank };
    match (&spec.window, spec.keep) {
        (Some(window), _) => windowed::build(setup, spec, window, ranks),
        (None, Some(_)) if spec.order.len() > 1 => unfit("a deduplication is ordered by one time"),
        (None, Some(keep)) => Ok(deduplicate::build(setup, keep, spec.order.first().map(|key| key.column), ranks)),
        (None, None) => top_n::build(setup, spec, ranks),
    }
}

/// The places that are emitted. A place is a rank less one.
#[derive(Clone, Copy)]
struct Ranks {
    skipped: usize,
    last: usize,
    is_shown: bool,
}

impl Ranks {
    fn contain(self, place: usize) -> bool {
        (self.skipped..self.last).contains(&place)
    }

    fn emit(self, step: &mut Step<'_>, kind: RowKind, row: &Row, place: usize) {
        if self.contain(place) && step.passes_on(kind) {
            step.emit_showing(kind, self.output(row, place), 0, row);
        }
    }

    /// Gives a place to a row, in place of `previous`.
    fn replace(self, step: &mut Step<'_>, previous: Option<&Row>, row: &Row, place: usize) {
        previous.into_iter().for_each(|previous| self.emit(step, RowKind::UpdateBefore, previous, place));
        self.emit(step, if previous.is_some() { RowKind::UpdateAfter } else { RowKind::Insert }, row, place);
    }

    fn output(self, row: &Row, place: usize) -> Row {
        if self.is_shown { row.concat(&numbers([place as i64 + 1])) } else { row.clone() }
    }
}
