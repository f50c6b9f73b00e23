//! The aggregate calls of one operator, with their FILTER and DISTINCT.

mod function;
mod view;

use dyetrace_trace::graph::AggregateCall;
use dyetrace_trace::{Column, DataType, Row, RowBuilder, Value};
use function::Function;
use view::Counts;

use super::{Outcome, Setup, unfit};
use crate::state::Field;
use crate::step::Step;

/// The running values of all calls for one group. The first counts the group's rows.
pub struct Accumulator {
    values: Vec<Value>,
    /// The window under which its calls keep what does not fit in a value.
    window: Option<i64>,
}

impl Accumulator {
    pub fn rows(&self) -> i64 {
        self.values[0].as_i64().unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.rows() == 0
    }
}

struct Call {
    function: Function,
    args: Vec<usize>,
    filter: Option<usize>,
    distinct: Option<Counts>,
    /// Where its values start in an accumulator.
    slot: usize,
}

pub struct Aggregator {
    calls: Vec<Call>,
    empty: Vec<Value>,
    pub fields: Vec<Field>,
    retracts: bool,
    args: Vec<Value>,
    builder: RowBuilder,
}

/// What an operator needs of its calls.
pub struct Needs {
    /// Where the results start among the operator's columns.
    pub first_column: usize,
    pub retraction: bool,
    pub ttl_ms: Option<i64>,
}

impl Aggregator {
    pub fn new(setup: &mut Setup<'_>, calls: &[AggregateCall], needs: &Needs) -> Outcome<Self> {
        let (inputs, results) = (setup.input_fields(0), setup.operator().columns.iter().skip(needs.first_column));
        let mut aggregator = Self {
            calls: Vec::new(),
            empty: vec![Value::Bigint(0)],
            fields: vec![Field::number("rows")],
            retracts: needs.retraction,
            args: Vec::new(),
            builder: RowBuilder::default(),
        };
        for (call, result) in calls.iter().zip(results) {
            let Some(args) = call.args.iter().map(|&arg| inputs.get(arg).cloned()).collect::<Option<Vec<_>>>() else {
                return unfit(format!("{} reads a column that its input lacks", call.function));
            };
            aggregator.add(setup, call, &args, result, needs)?;
        }
        Ok(aggregator)
    }

    fn add(
        &mut self,
        setup: &mut Setup<'_>,
        call: &AggregateCall,
        args: &[Field],
        result: &Column,
        needs: &Needs,
    ) -> Outcome {
        let origins: Vec<_> = call.args.iter().chain(&call.filter).copied().collect();
        let label = format!("call-{}", self.calls.len());
        let role = format!("{}{}/{}", call.function, if call.distinct { " DISTINCT" } else { "" }, call.args.len());
        let owner = Field { role, ..Field::copy(result.clone(), origins) };
        let mut views = view::Maker { setup, label: &label, args, owner: &owner, ttl_ms: needs.ttl_ms };
        let function = Function::new(&call.function, &result.data_type, needs.retraction, &mut views)?;
        let distinct = call.distinct.then(|| views.counts("distinct"));
        let slot = self.empty.len();
        for (part, data_type, empty) in function.slots() {
            let (column, role) =
                (Column::new(format!("{}{part}", result.name), data_type), format!("{}{part}", owner.role));
            self.fields.push(Field { column, role, origins: owner.origins.clone(), is_counter: !empty.is_null() });
            self.empty.push(empty);
        }
        self.calls.push(Call { function, args: call.args.clone(), filter: call.filter, distinct, slot });
        Ok(())
    }

    /// Whether accumulators hold all there is, and merge to the same result in whatever slices the rows came.
    pub fn is_sliceable(&self) -> bool {
        self.calls.iter().all(|call| call.distinct.is_none() && call.function.is_sliceable())
    }

    /// `None` gives an empty one.
    pub fn load(&self, stored: Option<&Row>, window: Option<i64>) -> Accumulator {
        let mut values = Vec::with_capacity(self.empty.len());
        values.extend(stored.into_iter().flat_map(Row::iter));
        values.extend_from_slice(self.empty.get(values.len()..).unwrap_or_default());
        Accumulator { values, window }
    }

    pub fn store(&mut self, accumulator: &Accumulator) -> Row {
        accumulator.values.iter().for_each(|value| self.builder.push(value));
        self.builder.finish()
    }

    /// Adds a row, or takes one out.
    pub fn update(&mut self, step: &mut Step<'_>, accumulator: &mut Accumulator, row: &Row, retracts: bool) -> Outcome {
        let weight = if retracts { -1 } else { 1 };
        function::count(&mut accumulator.values[0], weight);
        for call in &self.calls {
            if call.filter.is_none_or(|filter| row.get(filter) == Value::Boolean(true)) {
                self.args.clear();
                self.args.extend(call.args.iter().map(|&column| row.get(column)));
                if call.function.takes(&self.args) {
                    call.apply(step, accumulator, &self.args, weight, self.retracts)?;
                }
            }
        }
        Ok(())
    }

    pub fn merge(&self, step: &mut Step<'_>, into: &mut Accumulator, from: &Accumulator) -> Outcome {
        function::count(&mut into.values[0], from.rows());
        for call in &self.calls {
            let replayed = match &call.distinct {
                Some(distinct) => Some(distinct.all(step, from.window)),
                None => call.function.viewed(step, from.window),
            };
            match replayed {
                Some(rows) => rows.iter().try_for_each(|(args, n)| call.apply(step, into, args, *n, self.retracts))?,
                None => call.function.merge(&mut into.values[call.slot..], &from.values[call.slot..])?,
            }
        }
        Ok(())
    }

    /// The results, between two runs of other columns.
    pub fn results(
        &mut self,
        step: &mut Step<'_>,
        accumulator: &Accumulator,
        before: &Row,
        after: &[Value],
    ) -> Outcome<Row> {
        self.builder.clear();
        self.builder.push_raw(before.bytes());
        for call in &self.calls {
            self.builder.push(&call.function.result(step, accumulator.window, &accumulator.values[call.slot..])?);
        }
        after.iter().for_each(|value| self.builder.push(value));
        Ok(self.builder.finish())
    }

    /// Removes what the calls keep beside the accumulator.
    pub fn clear(&self, step: &mut Step<'_>, window: Option<i64>) {
        for call in &self.calls {
            call.distinct.iter().for_each(|distinct| distinct.clear(step, window));
            call.function.clear(step, window);
        }
    }
}

impl Call {
    fn apply(
        &self,
        step: &mut Step<'_>,
        into: &mut Accumulator,
        args: &[Value],
        mut weight: i64,
        retracts: bool,
    ) -> Outcome {
        if let Some(distinct) = &self.distinct {
            let (before, after) = distinct.add(step, into.window, args, weight, retracts);
            weight = i64::from(after > 0) - i64::from(before > 0);
        }
        if weight == 0 {
            Ok(())
        } else {
            self.function.apply(step, into.window, &mut into.values[self.slot..], args, weight)
        }
    }
}

/// A part of a call's accumulator: the end of its name, its type, and its value when empty.
type Slot = (&'static str, DataType, Value);
