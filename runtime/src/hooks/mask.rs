//! Finds every column that is computed from a masked one, and hashes them in events.

use std::collections::HashMap;

use dyetrace_trace::graph::{AggregateCall, Expr, Graph, JoinType, Operator, Source, Spec, Watermark};
use dyetrace_trace::rules::MaskKey;
use dyetrace_trace::{OperatorId, Row, RowBuilder};

use super::rules::source_columns;
use crate::Masking;
use crate::state::Field;

/// Which columns of each operator are masked.
#[derive(Default)]
pub struct Taint {
    key: Option<MaskKey>,
    operators: HashMap<OperatorId, Masks>,
}

impl Taint {
    pub fn new(graph: &Graph, masking: Option<&Masking>) -> Result<Self, String> {
        let Some(masking) = masking.filter(|masking| !masking.columns.is_empty()) else { return Ok(Self::default()) };
        let mut named = Vec::new();
        for column in &masking.columns {
            let (table, field) = column.rsplit_once('.').ok_or(format!("the mask {column} is not TABLE.FIELD"))?;
            named
                .extend(source_columns(graph, table, field).map_err(|error| format!("cannot mask {column}: {error}"))?);
        }
        let mut taint = Self { key: Some(masking.key.clone()), operators: HashMap::new() };
        for operator in &graph.operators {
            let inputs: Vec<_> = (0..operator.inputs.len()).map(|side| taint.input(graph, operator, side)).collect();
            let keys = key_masks(operator, &inputs);
            let output: Vec<_> = match &operator.spec {
                Spec::Source(_) => (0..operator.columns.len()).map(|at| named.contains(&(operator.id, at))).collect(),
                _ => output_masks(operator, &inputs, &keys),
            };
            match &operator.spec {
                Spec::Source(Source { watermark: Some(watermark), .. }) => refuse_masked_time(watermark, &output)?,
                Spec::Watermark(watermark) => refuse_masked_time(watermark, &output)?,
                _ => {}
            }
            let is_affected = inputs.iter().chain([&output]).any(|columns| columns.contains(&true));
            let key = is_affected.then(|| masking.key.clone());
            taint.operators.insert(operator.id, Masks { key, all_inputs: inputs.concat(), inputs, output, keys });
        }
        Ok(taint)
    }

    pub fn masks_anything(&self) -> bool {
        self.key.is_some()
    }

    pub fn masks(&self, operator: OperatorId) -> Masks {
        self.operators.get(&operator).cloned().unwrap_or_default()
    }

    /// The key, if this column of an operator's output is masked.
    pub fn key_for(&self, operator: OperatorId, column: usize) -> Option<&MaskKey> {
        self.key.as_ref().filter(|_| self.operators.get(&operator).is_some_and(|masks| at(&masks.output, column)))
    }

    fn input(&self, graph: &Graph, operator: &Operator, side: usize) -> Vec<bool> {
        let is_masked = |from: &OperatorId, column: usize| {
            let column = match graph.operator(*from).map(|upstream| &upstream.spec) {
                Some(Spec::Source(Source { emits: Some(emits), .. })) => emits[column],
                _ => column,
            };
            self.key_for(*from, column).is_some()
        };
        let columns = 0..graph.input_columns(operator, side).len();
        columns.map(|column| operator.inputs[side].from.iter().any(|from| is_masked(from, column))).collect()
    }
}

fn at(masks: &[bool], column: usize) -> bool {
    masks.get(column).is_some_and(|masked| *masked)
}

fn reads_masked(expr: &Expr, masks: &[bool]) -> bool {
    expr.columns().into_iter().any(|column| at(masks, column))
}

/// Watermarks, window ends and timers would give an event time away, and are of no use as hashes.
fn refuse_masked_time(watermark: &Watermark, masks: &[bool]) -> Result<(), String> {
    if watermark.time.iter().chain(&watermark.expression).any(|expr| reads_masked(expr, masks)) {
        return Err(format!("cannot mask what the time attribute {} is computed from", watermark.column_name));
    }
    Ok(())
}

/// A part of the key is masked on both sides of a join if it is on either, so that equal keys still match.
fn key_masks(operator: &Operator, inputs: &[Vec<bool>]) -> Vec<bool> {
    let keys = || operator.inputs.iter().zip(inputs).filter_map(|(input, masks)| Some((input.key.as_ref()?, masks)));
    let width = keys().map(|(key, _)| key.len()).max().unwrap_or(0);
    (0..width).map(|part| keys().any(|(key, masks)| key.get(part).is_some_and(|&column| at(masks, column)))).collect()
}

fn output_masks(operator: &Operator, inputs: &[Vec<bool>], keys: &[bool]) -> Vec<bool> {
    let input = &inputs.concat();
    let of_calls = |calls: &[AggregateCall]| -> Vec<bool> {
        calls.iter().map(|call| call.args.iter().chain(&call.filter).any(|&column| at(input, column))).collect()
    };
    let (mut masks, rest) = match &operator.spec {
        Spec::Calc { projection, .. } => (projection.iter().map(|expr| reads_masked(expr, input)).collect(), false),
        Spec::Expand { projections } => {
            let is_masked = |column| projections.iter().filter_map(|p| p.get(column)).any(|e| reads_masked(e, input));
            ((0..operator.columns.len()).map(is_masked).collect(), false)
        }
        Spec::Unnest { collection, .. } => (input.clone(), reads_masked(collection, input)),
        Spec::GroupAggregate(aggregate) => ([keys, &of_calls(&aggregate.calls)].concat(), false),
        Spec::WindowAggregate(aggregate) => ([keys, &of_calls(&aggregate.calls)].concat(), false),
        Spec::OverAggregate(aggregate) => ([&input[..], &of_calls(&aggregate.calls)].concat(), false),
        Spec::Rank(rank) => (input.clone(), rank.order.iter().any(|key| at(input, key.column))),
        Spec::Join(join) if matches!(join.join_type, JoinType::Semi | JoinType::Anti) => (inputs[0].clone(), false),
        Spec::Stateless | Spec::Unknown => (Vec::new(), input.contains(&true)),
        Spec::Source(_) | Spec::Values { .. } => (Vec::new(), false),
        Spec::Join(_) | Spec::Watermark(_) | Spec::WindowAssign { .. } | Spec::Sort { .. } => (input.clone(), false),
        Spec::Normalize | Spec::Materialize | Spec::Sink(_) => (input.clone(), false),
    };
    masks.resize(operator.columns.len(), rest);
    masks
}

/// Turns one operator's rows and messages into what its events may hold.
#[derive(Clone, Default)]
pub struct Masks {
    /// `None` where nothing masked comes by.
    key: Option<MaskKey>,
    inputs: Vec<Vec<bool>>,
    all_inputs: Vec<bool>,
    output: Vec<bool>,
    keys: Vec<bool>,
}

impl Masks {
    pub fn input(&self, side: usize, row: &Row) -> Row {
        self.apply(row, |column| at(&self.inputs[side], column))
    }

    pub fn output(&self, row: &Row) -> Row {
        self.apply(row, |column| at(&self.output, column))
    }

    pub fn key(&self, key: &Row) -> Row {
        self.apply(key, |part| at(&self.keys, part))
    }

    /// A value that `fields` does not describe is masked.
    pub fn state(&self, fields: &[Field], row: &Row) -> Row {
        let is_masked = |field: &Field| field.origins.iter().any(|&column| at(&self.all_inputs, column));
        self.apply(row, |index| fields.get(index).is_none_or(is_masked))
    }

    /// An error's message may quote any value, so it is left out.
    pub fn text(&self, message: &str) -> String {
        if self.key.is_some() { String::new() } else { message.into() }
    }

    fn apply(&self, row: &Row, is_masked: impl Fn(usize) -> bool) -> Row {
        let Some(key) = &self.key else { return row.clone() };
        let mut builder = RowBuilder::default();
        for (index, field) in row.raw_fields().enumerate() {
            if is_masked(index) {
                builder.push(&key.mask(&dyetrace_trace::field::decode(field).unwrap_or_default()));
            } else {
                builder.push_raw(field);
            }
        }
        builder.finish()
    }
}
