//! Where a column's values come from, by the graph alone.

use dyetrace_trace::graph::{Expr, Graph, Operator, Spec};

/// The input and its column that an operator hands on unchanged as its own `column`.
pub fn passed_from(graph: &Graph, operator: &Operator, column: usize) -> Option<(usize, usize)> {
    let width = || graph.input_columns(operator, 0).len();
    match &operator.spec {
        Spec::Calc { projection, .. } => match projection.get(column)? {
            Expr::Column { index, .. } => Some((0, *index)),
            _ => None,
        },
        Spec::GroupAggregate(_) | Spec::WindowAggregate(_) => {
            Some((0, *operator.inputs.first()?.key.as_ref()?.get(column)?))
        }
        Spec::Join(_) => Some(column.checked_sub(width()).map_or((0, column), |right| (1, right))),
        Spec::Source(_) | Spec::Values { .. } | Spec::Expand { .. } | Spec::Stateless | Spec::Unknown => None,
        _ => (column < width()).then_some((0, column)),
    }
}

fn feeder<'g>(graph: &'g Graph, operator: &Operator, side: usize) -> Option<&'g Operator> {
    graph.operator(*operator.inputs.get(side)?.from.first()?)
}

/// The operator that makes a column's values, and the column there.
pub(super) fn maker<'g>(graph: &'g Graph, operator: &'g Operator, column: usize) -> (&'g Operator, usize) {
    let before = |&(operator, column): &(&'g Operator, usize)| {
        let (side, column) = passed_from(graph, operator, column)?;
        Some((feeder(graph, operator, side)?, column))
    };
    let chain = std::iter::successors(Some((operator, column)), before);
    chain.take(graph.operators.len() + 1).last().unwrap_or((operator, column))
}

/// Whether a column is an aggregate's result or is computed from one, and so is no part of a row's identity.
pub(super) fn is_measure(graph: &Graph, operator: &Operator, column: usize) -> bool {
    let (maker, column) = maker(graph, operator, column);
    let keys = maker.inputs.first().and_then(|input| input.key.as_ref()).map_or(0, Vec::len);
    match &maker.spec {
        Spec::GroupAggregate(_) | Spec::OverAggregate(_) => true,
        Spec::WindowAggregate(aggregate) => column < keys + aggregate.calls.len(),
        Spec::Calc { projection, .. } => feeder(graph, maker, 0).is_some_and(|feeder| {
            let read = projection.get(column).map(Expr::columns).unwrap_or_default();
            read.into_iter().any(|column| is_measure(graph, feeder, column))
        }),
        _ => false,
    }
}
