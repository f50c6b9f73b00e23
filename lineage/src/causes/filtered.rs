//! `filtered`: names the term of a predicate that was not TRUE, with its values.

use std::rc::Rc;

use dyetrace_expr::to_sql;
use dyetrace_trace::graph::{Expr, Operator, Spec};
use dyetrace_trace::{Column, Event, Row, Value};

use super::Incident;
use crate::run::Topology;
use crate::walk::Tracer;
use crate::{Cause, Severity, describe, evaluate};

pub(super) fn incident(tracer: &Tracer<'_>, operator: &Operator, drop: &Rc<Event>) -> Incident {
    let topology = &tracer.run.topology;
    let parent = drop.parent_id().and_then(|id| tracer.event(id));
    let row = parent
        .filter(|_| drop.fields.is_empty())
        .map_or_else(|| drop.row(), |parent| evaluate::emitted_row(topology, parent));
    let columns = topology.input_columns(operator.id, 0);
    let (why, fix) = match &operator.spec {
        Spec::Calc { filter: Some(filter), .. } => match evaluate::failing_conjunct(topology, filter, &row) {
            Some(term) => explain(topology, term, &columns, &row),
            None => (
                format!("{} was not TRUE", to_sql(filter, &columns)),
                "Change the WHERE clause if the row should count.".into(),
            ),
        },
        Spec::Unnest { collection, .. } => (
            format!("{} was empty", to_sql(collection, &columns)),
            "Use LEFT JOIN UNNEST(…) ON TRUE to keep such rows.".into(),
        ),
        _ => ("it emitted nothing for it".into(), "Change the operator's condition if the row should count.".into()),
    };
    let name = operator.name.clone();
    Incident::new(Cause::Filtered, Severity::Info, drop, move |row, _| format!("{name} filtered out {row}: {why}."))
        .fixed_by(fix)
}

/// Says what a term came to for this row, and what to change.
pub(super) fn explain(topology: &Topology, term: &Expr, columns: &[Column], row: &Row) -> (String, String) {
    let values = row.values();
    let (sql, read) = (to_sql(term, columns), term.columns());
    let is_null = evaluate::value(topology, term, &values).is_some_and(|value| value.is_null());
    let outcome = if is_null { "NULL, not TRUE," } else { "FALSE" };
    let null_column =
        read.iter().find(|&&index| values.get(index).is_some_and(Value::is_null)).and_then(|&index| columns.get(index));
    let fix = match null_column.filter(|_| is_null) {
        Some(column) => format!(
            "A comparison with NULL is never TRUE. To keep such rows, write ({sql} OR {} IS NULL).",
            column.name
        ),
        None => format!("If the row should count, change or remove {sql}."),
    };
    (format!("{sql} was {outcome} with {}", describe::assignments(&read, columns, &values)), fix)
}
