//! `parse-error` and `exception`: what the engine itself reported.

use std::rc::Rc;

use dyetrace_expr::{EvalError, to_sql};
use dyetrace_trace::graph::Expr;
use dyetrace_trace::{Event, error_class};

use super::Incident;
use crate::run::{position, table_of};
use crate::{Cause, Run, Severity, describe, evaluate};

fn first_line(text: &str) -> String {
    text.lines().next().unwrap_or("the engine gave no reason").trim_end_matches('.').to_owned()
}

/// `row` is the source row that went on with a NULL in it, if it was recorded.
pub(crate) fn parse_error(run: &Run, error: &Rc<Event>, row: Option<&Rc<Event>>) -> Incident {
    let table = run.topology.table(error.operator());
    let place = position(error).map_or_else(|| "an unknown place".into(), |position| position.to_string());
    let reason = first_line(&error.text);
    let options = run.operator(error.operator()).and_then(table_of).map(|table| &table.options);
    let option =
        options.and_then(|options| options.keys().find(|option| option.ends_with("ignore-parse-errors")).cloned());
    let fix = format!(
        "Correct {place} or the column's type. To fail on such input and not lose it quietly, set '{}' = 'false'.",
        option.as_deref().unwrap_or("ignore-parse-errors")
    );
    let skipped = error.name == error_class::SKIPPED_ROW;
    let recorded = row.is_some();
    let incident = Incident::new(Cause::ParseError, Severity::Warning, row.unwrap_or(error), move |row, _| {
        match (skipped, recorded) {
            (true, _) => format!("{table} skipped {place}, which never became a row: {reason}."),
            (false, true) => format!("A field of {row} did not parse and became NULL, and the row went on: {reason}."),
            (false, false) => format!("A field of {table} at {place} did not parse and became NULL: {reason}."),
        }
    });
    Incident {
        topic: if skipped { error_class::SKIPPED_ROW } else { error_class::NULLED_FIELD },
        ..incident.fixed_by(fix)
    }
}

pub(crate) fn exception(run: &Run, error: &Rc<Event>) -> Incident {
    let (name, reason) = (run.name_of(error.operator()), first_line(&error.text));
    let columns = run.topology.input_columns(error.operator(), error.side as usize);
    let values = error.row().values();
    let fails =
        |expr: &Expr| matches!(evaluate::inspection(&run.topology, expr, &values).value, Err(EvalError::Failed(_)));
    let expressions = run.operator(error.operator()).map(evaluate::expressions).unwrap_or_default();
    let mut culprit = expressions.into_iter().find(|expr| !values.is_empty() && fails(expr));
    while let Some(Expr::Call { args, .. }) = culprit
        && let Some(inner) = args.iter().find(|arg| fails(arg))
    {
        culprit = Some(inner);
    }
    let fix = match culprit {
        Some(Expr::Call { function, .. }) if function == "CAST" => {
            "Use TRY_CAST, which gives NULL for such a value, or filter the row out first."
        }
        Some(Expr::Call { function, .. }) if matches!(function.as_str(), "/" | "%" | "MOD") => {
            "Guard the divisor, as in a / NULLIF(b, 0)."
        }
        _ if !error.split.is_empty() => {
            "Correct the input at that place, or the column's type; or set the format's 'ignore-parse-errors'."
        }
        _ => "Filter the row out or handle it: a restart will meet it again.",
    };
    let culprit = culprit.map(|expr| {
        format!(" in {} with {}", to_sql(expr, &columns), describe::assignments(&expr.columns(), &columns, &values))
    });
    let place = position(error).map(|position| position.to_string());
    let has_row = !error.fields.is_empty() || error.parent != 0 || error.head != 0;
    let incident = Incident::new(Cause::Exception, Severity::Error, error, move |row, _| {
        let on = place.as_deref().or(has_row.then_some(row)).map(|what| format!(" on {what}")).unwrap_or_default();
        format!("{name} failed{on}{}: {reason}.", culprit.as_deref().unwrap_or_default())
    });
    incident.fixed_by(fix)
}
