//! Joins. Side 0 is the left.

mod interval;
mod regular;
mod temporal;
mod window;

use dyetrace_expr::{Context, Evaluator};
use dyetrace_trace::graph::{Join, JoinTiming, JoinType};
use dyetrace_trace::{Row, RowKind, field};

use super::{Operator, Outcome, Setup, unfit};
use crate::step::Step;

const STATE_NAMES: [&str; 2] = ["left-records", "right-records"];

pub fn build(setup: &mut Setup<'_>, spec: &Join) -> Outcome<Box<dyn Operator>> {
    let pairing = Pairing {
        join_type: spec.join_type,
        condition: spec.condition.as_ref().map(Evaluator::new).transpose()?,
        null_safe_keys: spec.null_safe_keys.clone(),
        nulls: [0, 1].map(|side| Row::nulls(setup.input_fields(side).len())),
    };
    match (spec.timing, spec.join_type) {
        (JoinTiming::Regular, _) => Ok(regular::build(setup, spec, pairing)),
        (JoinTiming::Window { end_columns }, _) => Ok(window::build(setup, pairing, end_columns)),
        (JoinTiming::Interval { time_columns, lower_ms, upper_ms }, _) if !pairing.only_filters() => {
            Ok(interval::build(setup, pairing, time_columns, [lower_ms.saturating_neg(), upper_ms]))
        }
        (JoinTiming::Temporal { time_columns }, JoinType::Inner | JoinType::Left) => {
            Ok(temporal::build(setup, pairing, time_columns))
        }
        (_, join_type) => unfit(format!("a join in time cannot be of the type {join_type:?}")),
    }
}

/// Which rows of one key match, and what a pair of them looks like.
struct Pairing {
    join_type: JoinType,
    condition: Option<Evaluator>,
    null_safe_keys: Vec<usize>,
    nulls: [Row; 2],
}

impl Pairing {
    /// Whether a row of this side without a partner is emitted with NULLs.
    fn is_outer(&self, side: usize) -> bool {
        matches!((self.join_type, side), (JoinType::Full, _) | (JoinType::Left, 0) | (JoinType::Right, 1))
    }

    /// Whether the right side only decides which left rows are emitted.
    fn only_filters(&self) -> bool {
        matches!(self.join_type, JoinType::Semi | JoinType::Anti)
    }

    /// Whether rows with this key can match at all.
    fn can_match(&self, key: &Row) -> bool {
        key.raw_fields().enumerate().all(|(part, raw)| !field::is_null(raw) || self.null_safe_keys.contains(&part))
    }

    fn matches(&mut self, context: &mut Context, side: usize, row: &Row, other: &Row) -> Outcome<bool> {
        let (left, right) = if side == 0 { (row, other) } else { (other, row) };
        Ok(self.condition.as_mut().map_or(Ok(true), |condition| condition.test_pair(left, right, context))?)
    }

    fn pair(side: usize, row: &Row, other: &Row) -> Row {
        if side == 0 { row.concat(other) } else { other.concat(row) }
    }

    fn padded(&self, side: usize, row: &Row) -> Row {
        Self::pair(side, row, &self.nulls[1 - side])
    }

    /// Emits a row of `side` with a stored row of the other.
    fn emit_pair(step: &mut Step<'_>, kind: RowKind, side: usize, row: &Row, other: &Row) {
        step.emit_showing(kind, Self::pair(side, row, other), 1 - side, other);
    }

    fn emit_padded(&self, step: &mut Step<'_>, kind: RowKind, side: usize, row: &Row) {
        step.emit_showing(kind, self.padded(side, row), side, row);
    }
}
