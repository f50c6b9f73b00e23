//! `nondeterministic`: a calc gave a row's retraction other fields than it gave the row.

use std::collections::VecDeque;
use std::rc::Rc;

use dyetrace_expr::is_deterministic;
use dyetrace_store::Select;
use dyetrace_trace::graph::{Changelog, Expr, Operator, Spec};
use dyetrace_trace::{Event, Kind, Row};
use foldhash::HashMap;

use super::Incident;
use crate::evaluate::{self, emitted_row};
use crate::run::{Topology, at, is_sink};
use crate::table::{fold_key, in_order_of_time, like};
use crate::walk::Tracer;
use crate::{Cause, Result, Run, Severity, describe};

/// Retractions that are looked at per operator. Each one of them shows the same fault.
const RETRACTIONS_READ: usize = 20_000;

fn is_known(function: &str) -> bool {
    dyetrace_expr::function_names().any(|known| known == function)
}

/// The innermost call that does not repeat its result and passes the test.
fn unrepeatable<'e>(expressions: &[&'e Expr], test: impl Fn(&str) -> bool) -> Option<&'e str> {
    evaluate::find_call(expressions, |function, call| {
        let Expr::Call { args, .. } = call else { return false };
        function != "PAUSE" && args.iter().all(is_deterministic) && !is_deterministic(call) && test(function)
    })
}

/// A function that is known to give two results for one row.
pub(crate) fn volatile_call<'e>(expressions: &[&'e Expr]) -> Option<&'e str> {
    unrepeatable(expressions, is_known)
}

/// Whether these columns of a calc reach only sinks that take a row back by a key without them.
pub(crate) fn is_only_shown<'t>(
    topology: &'t Topology,
    calc: &Operator,
    columns: &[usize],
    key_of: impl Fn(&'t Operator) -> Option<&'t [usize]>,
) -> bool {
    topology.downstream(calc.id).into_iter().skip(1).all(|reader| match is_sink(reader) {
        true => key_of(reader).is_some_and(|key| !key.iter().any(|column| columns.contains(column))),
        false => reader.spec == Spec::Stateless,
    })
}

/// The function that may give two results for one row, in a calc that sees retractions.
pub(crate) fn suspect<'r>(run: &Run, calc: &'r Operator) -> Option<&'r str> {
    let expressions = evaluate::expressions(calc);
    let updates = run.topology.feeders(calc, 0).any(|feeder| feeder.changelog == Changelog::Retract);
    volatile_call(&expressions).or_else(|| unrepeatable(&expressions, |_| true)).filter(|_| updates)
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
    if both_passed && is_only_shown(&run.topology, calc, &changed, |sink| fold_key(run, sink)) {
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
