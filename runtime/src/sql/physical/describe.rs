//! Operators in words: their names, their one line, and `EXPLAIN`.

use dyetrace_expr::to_sql;
use dyetrace_trace::graph::{
    AggregateCall, Changelog, Expr, Graph, Join, JoinTiming, Keep, SortKey, Spec, Table, Window, WindowShape,
};
use dyetrace_trace::{Column, OperatorId};

use crate::sql::bind::call_name;
use crate::sql::plan::{Plan, named_apart};

pub fn name(spec: &Spec, id: OperatorId) -> String {
    match spec {
        Spec::Source(source) => source.table.name.clone(),
        Spec::Sink(sink) => sink.table.name.clone(),
        _ => format!("{}-{id}", spec.kind_name()),
    }
}

pub fn describe(plan: &Plan) -> String {
    let input = named_apart(plan.inputs.iter().flat_map(|edge| edge.plan.columns.clone()).collect());
    let key = plan.inputs.first().and_then(|edge| edge.key.as_deref()).unwrap_or_default();
    let by = clause("by", list(key.iter().map(|&index| input[index].name.clone())));
    let calls = |calls: &[AggregateCall]| list(calls.iter().map(|call| call_name(call, &input)));
    let sql = |expr: &Option<Expr>| expr.as_ref().map(|expr| to_sql(expr, &input)).unwrap_or_default();
    let connector = |table: &Table| table.options.get("connector").cloned().unwrap_or_default();
    let parts = match &plan.spec {
        Spec::Source(source) => vec!["read from".into(), connector(&source.table)],
        Spec::Sink(sink) => vec!["write to".into(), connector(&sink.table)],
        Spec::Values { rows } => vec![format!("{} literal rows", rows.len())],
        Spec::Watermark(watermark) => vec!["watermark".into(), sql(&watermark.expression)],
        Spec::Calc { filter, projection } => {
            let outputs = projection.iter().zip(&plan.columns).map(|(value, Column { name, .. })| {
                let value = to_sql(value, &input);
                if value.starts_with(name) || name.starts_with("EXPR$") { value } else { format!("{value} AS {name}") }
            });
            vec![clause("select", list(outputs)), clause("where", sql(filter))]
        }
        Spec::Unnest { collection, .. } => vec!["unnest".into(), to_sql(collection, &input)],
        Spec::Expand { projections } => vec![format!("repeat for {} grouping sets", projections.len())],
        Spec::WindowAssign { window } => vec!["assign".into(), shape(window), by],
        Spec::GroupAggregate(aggregate) if aggregate.calls.is_empty() => vec!["distinct".into(), by],
        Spec::GroupAggregate(aggregate) => vec![calls(&aggregate.calls), by],
        Spec::WindowAggregate(aggregate) => vec![calls(&aggregate.calls), by, clause("in", shape(&aggregate.window))],
        Spec::OverAggregate(over) => {
            let frame = match over.preceding {
                None => "all earlier rows".into(),
                Some(millis) if over.range => format!("the last {}", duration(millis)),
                Some(rows) => format!("the {rows} rows before"),
            };
            vec![calls(&over.calls), by, clause("over", frame)]
        }
        Spec::Join(join) => vec![join_head(join, plan), clause("where", sql(&join.condition))],
        Spec::Rank(rank) => {
            let kept = match rank.keep {
                Some(Keep::First) => "keep the first row".into(),
                Some(Keep::Last) => "keep the last row".into(),
                None => format!("keep ranks {} to {}", rank.first, rank.last),
            };
            vec![
                kept,
                by,
                order(&rank.order, &input),
                clause("in", rank.window.as_ref().map(shape).unwrap_or_default()),
            ]
        }
        Spec::Normalize => vec!["complete the changelog".into(), by],
        Spec::Materialize => vec!["emit the last live row".into(), by],
        Spec::Sort { order: keys } => vec![order(keys, &input)],
        Spec::Stateless | Spec::Unknown => Vec::new(),
    };
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

/// One line an operator, inputs first.
pub fn explain(graph: &Graph) -> String {
    let lines = graph.operators.iter().map(|operator| {
        let inputs = operator.inputs.iter().map(|input| {
            let from: Vec<_> = input.from.iter().map(OperatorId::to_string).collect();
            from.join("+") + &input.ttl_ms.map(|ttl| format!(" (ttl {})", duration(ttl as i64))).unwrap_or_default()
        });
        let changelog = match operator.changelog {
            Changelog::Append => "",
            Changelog::Retract => " [retract]",
            Changelog::Upsert => " [upsert]",
        };
        let head = format!("{} {} {}", operator.id, operator.name, clause("<-", list(inputs)));
        format!("{}: {}{changelog}\n", head.trim_end(), operator.description)
    });
    lines.collect()
}

fn join_head(join: &Join, plan: &Plan) -> String {
    let [left, right] = [0, 1].map(|side| {
        let edge = &plan.inputs[side];
        edge.key.iter().flatten().map(|&index| &edge.plan.columns[index].name)
    });
    let timing = match join.timing {
        JoinTiming::Regular => String::new(),
        JoinTiming::Interval { lower_ms, upper_ms, .. } => {
            format!(" within {} to {}", duration(lower_ms), duration(upper_ms))
        }
        JoinTiming::Temporal { .. } => " as of the row's time".into(),
        JoinTiming::Window { .. } => " per window".into(),
    };
    let on = clause(" on", list(left.zip(right).map(|(left, right)| format!("{left} = {right}"))));
    format!("{} join{on}{timing}", format!("{:?}", join.join_type).to_lowercase())
}

fn shape(window: &Window) -> String {
    match window.shape {
        WindowShape::Tumble { size_ms } => format!("tumbling windows of {}", duration(size_ms)),
        WindowShape::Hop { size_ms, slide_ms } => {
            format!("windows of {} every {}", duration(size_ms), duration(slide_ms))
        }
        WindowShape::Cumulate { size_ms, step_ms } => {
            format!("windows that grow by {} to {}", duration(step_ms), duration(size_ms))
        }
        WindowShape::Session { gap_ms } => format!("sessions with a gap of {}", duration(gap_ms)),
        WindowShape::Unknown => "windows".into(),
    }
}

fn order(keys: &[SortKey], input: &[Column]) -> String {
    let keys =
        keys.iter().map(|key| format!("{}{}", input[key.column].name, if key.descending { " DESC" } else { "" }));
    clause("in order of", list(keys))
}

/// In the longest unit that it is a whole number of.
pub fn duration(millis: i64) -> String {
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "min"), (1000, "s")];
    let (size, unit) = units.into_iter().find(|(size, _)| millis != 0 && millis % size == 0).unwrap_or((1, "ms"));
    format!("{} {unit}", millis / size)
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

/// Nothing if there is no text.
fn clause(opening: &str, text: String) -> String {
    if text.is_empty() { text } else { format!("{opening} {text}") }
}
