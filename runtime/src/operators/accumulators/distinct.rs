//! The values that DISTINCT calls have seen. Calls with the same arguments share an entry for each, as in Flink.

use dyetrace_trace::{Column, DataType, Row, RowBuilder, Value, field};

use crate::operators::Setup;
use crate::state::{Entries, Field, Span, State, ordered};
use crate::step::Step;

pub struct Distinct {
    /// The calls, by their places in the aggregate.
    pub calls: Vec<usize>,
    /// A value holds how often each call has seen it, which is NULL for never, and then the arguments.
    state: State,
}

impl Distinct {
    /// Takes each call with its result, as the accumulator has it.
    pub fn new(setup: &mut Setup<'_>, calls: &[(usize, Field)], args: &[Field], ttl_ms: Option<i64>) -> Self {
        let counter = |result: &Field| {
            let column = Column::new(format!("{}.seen", result.column.name), DataType::Bigint);
            Field { column, is_counter: true, ..result.clone() }
        };
        let value = calls.iter().map(|(_, result)| counter(result)).chain(args.iter().cloned()).collect();
        let (first, result) = &calls[0];
        let state = setup.state(format!("call-{first}-distinct"), ttl_ms, Entries::Ordered, value);
        let origins = args.iter().flat_map(|arg| &arg.origins).copied().collect();
        let owner = Field::derived(&result.column.name, DataType::Bigint, origins);
        setup.states[state.index].owner = Some(Field { role: "DISTINCT".into(), ..owner });
        Self { calls: calls.iter().map(|(place, _)| *place).collect(), state }
    }

    /// Adds a weight for each call, and leaves in its place 1 if the value is now there for that call, -1 if it is
    /// gone, and otherwise 0. Unless it is `exact`, it only keeps whether a value is there.
    pub fn add(&self, step: &mut Step<'_>, window: Option<i64>, args: &[Value], weights: &mut [i64], exact: bool) {
        let (state, entry) = (self.state.within(window), ordered::values(args));
        let stored = step.get(state, &entry).unwrap_or_default();
        if !exact && counts(&stored).zip(&*weights).all(|(count, weight)| count > 0 || *weight == 0) {
            return weights.fill(0);
        }
        let (mut value, mut is_kept) = (RowBuilder::with_capacity(9 * (weights.len() + args.len())), false);
        for (before, weight) in counts(&stored).zip(weights) {
            let after = before + *weight;
            value.push(&if after == 0 { Value::Null } else { Value::Bigint(after) });
            (*weight, is_kept) = (i64::from(after > 0) - i64::from(before > 0), is_kept || after != 0);
        }
        args.iter().for_each(|arg| value.push(arg));
        if is_kept { step.put(state, entry, value.finish()) } else { step.remove(state, &entry) }
    }

    /// Each value in order, with how often each call has seen it.
    pub fn all(&self, step: &mut Step<'_>, window: Option<i64>) -> Vec<(Vec<Value>, Vec<i64>)> {
        let read =
            |row: &Row| (row.iter().skip(self.calls.len()).collect(), counts(row).take(self.calls.len()).collect());
        step.scan(self.state.within(window), Span::ALL).iter().map(|(_, row)| read(row)).collect()
    }

    pub fn clear(&self, step: &mut Step<'_>, window: Option<i64>) {
        step.clear(self.state.within(window));
    }
}

/// All are 0 for a value that is not stored.
fn counts(stored: &Row) -> impl Iterator<Item = i64> {
    stored.raw_fields().map(|count| field::integer(count).unwrap_or(0)).chain(std::iter::repeat(0))
}
