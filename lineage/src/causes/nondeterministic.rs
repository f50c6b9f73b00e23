//! `nondeterministic`: a calc gave a row's retraction other fields than it gave the row.

use std::collections::VecDeque;
use std::rc::Rc;

use dyetrace_expr::is_deterministic;
use dyetrace_store::Select;
use dyetrace_trace::graph::{Changelog, Expr, Operator};
use dyetrace_trace::{Event, Kind, Row};
use foldhash::HashMap;

use super::Incident;
use crate::evaluate::{self, emitted_row};
use crate::run::{at, is_sink};
use crate::table::{fold_key, in_order_of_time, like};
use crate::walk::Tracer;
use crate::{Cause, Result, Run, Severity, describe};

/// Retractions that are looked at per operator. Each one of them shows the same fault.
const RETRACTIONS_READ: usize = 20_000;

/// The function that may give two results for one row, in a calc that sees retractions.
pub(crate) fn suspect<'r>(run: &Run, calc: &'r Operator) -> Option<&'r str> {
    let expressions = evaluate::expressions(calc);
    let is_root = |function: &str, call: &Expr| {
        let Expr::Call { args, .. } = call else { return false };
        let is_known = dyetrace_expr::function_names().into_iter().any(|known| known == function);
        function != "PAUSE"
            && args.iter().all(is_deterministic)
            && (!is_deterministic(call) || !is_known && function.starts_with(char::is_alphabetic))
    };
    let updates = run.topology.feeders(calc, 0).any(|feeder| feeder.changelog == Changelog::Retract);
    let unrepeatable =
        evaluate::find_call(&expressions, |function, call| is_root(function, call) && !is_deterministic(call));
    unrepeatable.or_else(|| evaluate::find_call(&expressions, is_root)).filter(|_| updates)
}

pub(crate) fn in_calc(tracer: &mut Tracer<'_>, calc: &Operator) -> Result<Vec<Incident>> {
    let run = tracer.run;
    let Some(function) = suspect(run, calc) else { return Ok(Vec::new()) };
    let mut incidents = Vec::new();
    for feeder in run.topology.feeders(calc, 0) {
        let mut retractions = Vec::new();
        run.scan(at(feeder.id, &[Kind::Output]), |event| {
            retractions.extend(event.row_kind().is_retraction().then(|| event.row()));
            if retractions.len() < RETRACTIONS_READ {
                std::ops::ControlFlow::Continue(())
            } else {
                std::ops::ControlFlow::Break(())
            }
        })?;
        let Some(first) = retractions.first() else { continue };
        let fields = like(retractions.iter().cloned(), &Vec::from_iter(0..first.arity()));
        let mut inputs = tracer.fetch(Select { fields, ..at(feeder.id, &[Kind::Output]) })?;
        in_order_of_time(&mut inputs);
        let parents = Some(inputs.iter().map(|input| input.event_id()).collect());
        let outcomes: HashMap<u64, Rc<Event>> = tracer
            .fetch(Select { parents, ..at(calc.id, &[Kind::Output, Kind::Drop]) })?
            .into_iter()
            .map(|outcome| (outcome.parent, outcome))
            .collect();
        let mut live = HashMap::<(Row, Row), VecDeque<&Rc<Event>>>::default();
        for (input, outcome) in inputs.iter().filter_map(|input| Some((input, outcomes.get(&input.id)?))) {
            let copies = live.entry((input.row(), emitted_row(&run.topology, input))).or_default();
            if !input.row_kind().is_retraction() {
                copies.push_back(outcome);
            } else if let Some(row) =
                copies.pop_front().filter(|row| (row.kind(), &row.fields) != (outcome.kind(), &outcome.fields))
            {
                incidents.extend(incident(run, calc, function, row, outcome));
            }
        }
    }
    Ok(incidents)
}

fn incident(run: &Run, calc: &Operator, function: &str, row: &Rc<Event>, retraction: &Rc<Event>) -> Option<Incident> {
    let (before, after) = (row.row().values(), retraction.row().values());
    let changed: Vec<usize> = (0..before.len()).filter(|&index| before.get(index) != after.get(index)).collect();
    let both_passed = row.kind() == Kind::Output && retraction.kind() == Kind::Output;
    // A sink that folds by a key retracts by that key alone, whatever the other fields say.
    let downstream = run.topology.downstream(calc.id);
    let is_harmless = downstream.iter().skip(1).all(|operator| match fold_key(run, operator) {
        Some(key) if is_sink(operator) => !key.iter().any(|column| changed.contains(column)),
        _ => operator.spec == dyetrace_trace::graph::Spec::Stateless,
    });
    if both_passed && is_harmless {
        return None;
    }
    let outcome = |event: &Event, values: &[_]| match (event.kind(), both_passed) {
        (Kind::Drop, _) => "was filtered out".to_owned(),
        (_, false) => "passed".to_owned(),
        (_, true) => format!("got {}", describe::assignments(&changed, &calc.columns, values)),
    };
    let (name, function, first, second) =
        (calc.name.clone(), function.to_owned(), outcome(row, &before), outcome(retraction, &after));
    let fix = format!(
        "Take the value from a column of the source, or compute it from the row (a hash of its key for a random bucket); \
         or apply {function} last, before a sink with a primary key. 'table.optimizer.non-deterministic-update.strategy' \
         = 'TRY_RESOLVE' makes Flink refuse such plans."
    );
    let incident = Incident::new(Cause::Nondeterministic, Severity::Warning, row, move |row, retraction| {
        format!(
            "{name} evaluates {function} again for each change: {row} {first}, but its retraction, {retraction}, {second}. So the retraction removed nothing, and the old row stays."
        )
    });
    Some(incident.with([retraction.clone()]).tainting_others().fixed_by(fix))
}
