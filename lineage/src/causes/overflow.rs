//! `overflow`: arithmetic that wrapped, or a cast that lost its value.

use std::rc::Rc;

use dyetrace_expr::{LossKind, to_sql};
use dyetrace_trace::graph::{Expr, Operator, Phase, Spec};
use dyetrace_trace::{Event, Row, Value};

use super::{Incident, key_text};
use crate::keyed::{At, KeyLog, phase};
use crate::walk::calls;
use crate::{Cause, Run, Severity, describe, evaluate};

pub(crate) fn can_overflow(operator: &Operator) -> bool {
    let is_risky = |function: &str, _: &_| matches!(function, "+" | "-" | "*" | "/" | "CAST" | "TRY_CAST" | "ABS");
    evaluate::find_call(&evaluate::expressions(operator), is_risky).is_some()
}

/// Evaluates a calc again on the row that it was given. `subject` stands for that row.
pub(crate) fn in_calc(run: &Run, operator: &Operator, subject: &Rc<Event>, row: &Row) -> Option<Incident> {
    let Spec::Calc { filter, projection } = &operator.spec else { return None };
    let values = row.values();
    let filtered = filter.as_ref().map(|filter| evaluate::inspection(&run.topology, filter, &values));
    let passed =
        filtered.as_ref().is_none_or(|filtered| !matches!(filtered.value, Ok(Value::Boolean(false) | Value::Null)));
    let computed = projection.iter().filter(|expr| passed && matches!(expr, Expr::Call { .. }));
    let projected = computed.map(|expr| evaluate::inspection(&run.topology, expr, &values));
    // Cutting off a fraction is what a cast to an integer is for.
    let loss = filtered
        .into_iter()
        .chain(projected)
        .flat_map(|inspection| inspection.losses)
        .find(|loss| loss.kind != LossKind::CastDroppedFraction)?;
    let columns = run.topology.input_columns(operator.id, 0);
    let (sql, data_type) = (to_sql(&loss.expr, &columns), loss.expr.data_type().clone());
    let (severity, fix) = match loss.kind {
        LossKind::Wrapped => (
            Severity::Warning,
            format!(
                "Widen an operand before the arithmetic, inside {sql}: CAST(… AS BIGINT). A cast of the result comes too late."
            ),
        ),
        LossKind::CastFailed => {
            (Severity::Info, "Correct the value at its source, or parse its spelling before the cast.".into())
        }
        _ => (Severity::Warning, format!("Use a wider type than {data_type}, one that holds {}.", loss.true_value)),
    };
    let (name, operands) = (operator.name.clone(), describe::assignments(&loss.expr.columns(), &columns, &values));
    let (result, truth) = (describe::literal(&loss.result), loss.true_value);
    let incident = Incident::new(Cause::Overflow, severity, subject, move |row, _| {
        format!(
            "For {row}, {name} computed {sql} as {data_type} with {operands}, and got {result} in place of {truth}."
        )
    });
    Some(Incident { operator: operator.id, ..incident.fixed_by(fix) })
}

/// Integer sums among the standing outputs whose rows add up to something else.
pub(super) fn in_sums(run: &Run, log: &KeyLog<'_>) -> Vec<Incident> {
    let has_own_rows = phase(log.operator) == Some(Phase::Whole)
        && calls(log.operator).iter().any(|call| call.function.contains("SUM"));
    if !has_own_rows || !run.recorded_fully(log.operator.id) {
        return Vec::new();
    }
    let in_output = |output: At| {
        let members: Vec<_> = log.inputs_of(output).into_iter().map(|at| log.events[at].clone()).collect();
        in_sum(run, log.operator, &log.events[output], &members)
    };
    log.standing_outputs().into_iter().filter_map(in_output).collect()
}

/// Names the row with which an aggregate's sum left its type's range.
pub(super) fn in_sum(run: &Run, operator: &Operator, output: &Event, members: &[Rc<Event>]) -> Option<Incident> {
    let sums = calls(operator).iter().enumerate().filter(|(_, call)| call.function.contains("SUM") && !call.distinct);
    sums.into_iter().find_map(|(place, call)| {
        let place = output.key_row().arity() + place;
        let result = output.row().get(place);
        let bits = match result {
            Value::Tinyint(_) => 8,
            Value::Smallint(_) => 16,
            Value::Int(_) => 32,
            Value::Bigint(_) => 64,
            _ => return None,
        };
        let fits = |sum: i128| (-(1i128 << (bits - 1))..1i128 << (bits - 1)).contains(&sum);
        let column = *call.args.first()?;
        let mut in_order: Vec<_> = members.iter().filter(|member| call.filter.is_none_or(|filter| member.row().get(filter) == Value::Boolean(true))).collect();
        in_order.sort_by_key(|member| (member.time_ms, member.id));
        let (mut sum, mut tipped) = (0i128, None);
        for member in in_order {
            let amount = i128::from(member.row().get(column).as_i64().unwrap_or(0));
            sum += if member.row_kind().is_retraction() { -amount } else { amount };
            tipped = if fits(sum) { None } else { tipped.or(Some(member)) };
        }
        let tipped = tipped?;
        let argument = run.topology.input_columns(tipped.operator(), 0).get(column).map_or_else(|| "…".into(), |column| column.name.clone());
        let wider = if bits == 64 { "DECIMAL(38, 0)" } else { "BIGINT" };
        let fix = format!("Sum in a wider type: SUM(CAST({argument} AS {wider})), and widen the sink's column.");
        let (name, key) = (operator.name.clone(), key_text(run, tipped));
        let incident = Incident::new(Cause::Overflow, Severity::Warning, tipped, move |row, _| {
            format!("With {row}, SUM({argument}) for {key} at {name} passed the range of {bits} bits: it is {sum}, and shows as {result}.")
        });
        Some(Incident { operator: operator.id, ..incident.fixed_by(fix) })
    })
}
