//! A finding's blast radius: the results that its rows count in, or would have counted in.

use std::collections::BTreeMap;
use std::rc::Rc;

use dyetrace_trace::graph::{Operator, Phase, Spec, WindowProperty};
use dyetrace_trace::{Event, Kind, OperatorId, Timestamp, Value};

use crate::causes::{Incident, late};
use crate::keyed::window::{Windows, slice_end};
use crate::pushdown::Want;
use crate::run::is_sink;
use crate::table::rows_of;
use crate::walk::Tracer;
use crate::{Cause, Impact, Result, Run, evaluate};

/// Incidents that are traced to their results, and results that are read.
const INCIDENTS_TRACED: usize = 2_000;
const RESULTS_READ: usize = 20_000;

/// A row of which some fields are known.
type Sketch = Vec<Option<Value>>;

impl Tracer<'_> {
    /// Lost rows leave no trail to follow, so this works out what each one's results would have looked like.
    pub fn impact(&mut self, incidents: &[Incident], is_every_incident: bool) -> Result<Option<Impact>> {
        let run = self.run;
        let Some(since_ms) = incidents.iter().map(|incident| incident.subject.time_ms).min() else { return Ok(None) };
        let mut wants = BTreeMap::<OperatorId, Vec<Want>>::new();
        for incident in incidents.iter().take(INCIDENTS_TRACED) {
            for (sink, sketch) in
                incident.events().flat_map(|event| sketches(run, event, incident.cause == Cause::Late))
            {
                let is_global = run
                    .topology
                    .upstream(sink)
                    .iter()
                    .any(|operator| operator.inputs.first().is_some_and(|input| input.key.as_deref() == Some(&[])));
                let want =
                    Want::equal(sketch.into_iter().enumerate().filter_map(|(index, value)| Some((index, value?))));
                wants.entry(sink).or_default().extend((is_global || !want.is_open()).then_some(want));
            }
        }
        let mut impact =
            Impact { since_ms, results: Vec::new(), whole: is_every_incident && incidents.len() <= INCIDENTS_TRACED };
        for (sink, wants) in wants
            .iter()
            .filter(|(_, wants)| !wants.is_empty())
            .filter_map(|(id, wants)| Some((run.operator(*id)?, wants)))
        {
            let rows: Vec<Rc<Event>> =
                self.standing(sink, &Want::any_of(Want::common_look_ups(wants.iter())), rows_of(sink), RESULTS_READ)?;
            impact.whole &= rows.len() < RESULTS_READ && run.recorded_fully(sink.id);
            let touched =
                rows.iter().filter(|row| wants.iter().any(|want| want.accepts_row(&run.topology, &row.row())));
            impact.results.extend(touched.map(|row| run.record(row)));
        }
        Ok(Some(impact))
    }
}

/// What is known of the sink rows that this event's row leads to.
fn sketches(run: &Run, event: &Event, is_late: bool) -> Vec<(OperatorId, Sketch)> {
    let Some(operator) = run.operator(event.operator()).filter(|_| !event.fields.is_empty()) else { return Vec::new() };
    let row: Sketch = evaluate::emitted_row(&run.topology, event).iter().map(Some).collect();
    let ends = match (is_late, Windows::at(&run.topology, operator).zip(slice_end(operator, event))) {
        (true, _) => late::missed(&run.topology, operator, event),
        (false, Some((windows, slice))) => windows.ends(slice).collect(),
        (false, None) => Vec::new(),
    };
    let mut frontier = match event.kind() {
        Kind::Output => vec![(operator, row)],
        _ => through(run, operator, event.side as usize, &row, &ends)
            .into_iter()
            .map(|output| (operator, output))
            .collect(),
    };
    let mut sketches = Vec::new();
    while let Some((operator, row)) = frontier.pop() {
        for (next, side) in run.graph().consumers(operator.id) {
            frontier.extend(
                through(run, next, side, &row, &window_ends(run, next, &row)).into_iter().map(|output| (next, output)),
            );
        }
        sketches.extend(is_sink(operator).then_some((operator.id, row)));
    }
    sketches
}

fn window_ends(run: &Run, operator: &Operator, row: &Sketch) -> Vec<i64> {
    let values: Vec<Value> = row.iter().map(|value| value.clone().unwrap_or_default()).collect();
    let event = Event { fields: dyetrace_trace::Row::new(&values).into(), ..Event::default() };
    let windows =
        Windows::at(&run.topology, operator).zip(slice_end(operator, &event).filter(|_| !is_by_clock(operator)));
    windows.map(|(windows, slice)| windows.ends(slice).collect()).unwrap_or_default()
}

fn is_by_clock(operator: &Operator) -> bool {
    crate::keyed::window::of(operator)
        .is_some_and(|window| window.time == dyetrace_trace::graph::WindowTime::Processing)
}

fn through(run: &Run, operator: &Operator, side: usize, row: &Sketch, ends: &[i64]) -> Vec<Sketch> {
    let key = operator.inputs.get(side).and_then(|input| input.key.as_deref()).unwrap_or_default();
    let known = |index: &usize| row.get(*index).cloned().flatten();
    let mut output: Sketch = vec![None; operator.columns.len().max(row.len())];
    let mut place = |at: usize, value: Option<Value>| {
        if let Some(field) = output.get_mut(at) {
            *field = value;
        }
    };
    match &operator.spec {
        Spec::Calc { projection, .. } => {
            let values: Vec<Value> = row.iter().map(|value| value.clone().unwrap_or_default()).collect();
            let project = |expr: &dyetrace_trace::graph::Expr| {
                expr.columns()
                    .iter()
                    .all(|index| known(index).is_some())
                    .then(|| evaluate::value(&run.topology, expr, &values))
                    .flatten()
            };
            return vec![projection.iter().map(project).collect()];
        }
        Spec::GroupAggregate(_) | Spec::WindowAggregate(_) => {
            key.iter().enumerate().for_each(|(at, index)| place(at, known(index)))
        }
        Spec::Join(_) => {
            let start = |side: usize| if side == 0 { 0 } else { run.topology.input_columns(operator.id, 0).len() };
            (0..row.len()).for_each(|index| place(start(side) + index, known(&index)));
        }
        // The row may be what kept another from the result, so only its key says which results it touched.
        Spec::Rank(_) | Spec::Normalize | Spec::Materialize => key.iter().for_each(|index| place(*index, known(index))),
        Spec::Unknown | Spec::Expand { .. } => {}
        _ => (0..row.len()).for_each(|index| place(index, known(&index))),
    }
    let (Spec::WindowAggregate(aggregate), Some(windows), false) =
        (&operator.spec, Windows::at(&run.topology, operator), ends.is_empty())
    else {
        return vec![output];
    };
    let in_window = |&end: &i64| {
        let mut output = output.clone();
        let properties = output.iter_mut().skip(key.len() + aggregate.calls.len()).zip(&aggregate.properties);
        for (field, property) in properties.filter(|_| aggregate.phase != Phase::Local) {
            let time = windows.start(end).map(|start| match property {
                WindowProperty::Start => start,
                WindowProperty::End => end,
                WindowProperty::Time => end - 1,
            });
            *field = time.map(|time| Value::Timestamp(Timestamp::from_millis(time)));
        }
        output
    };
    ends.iter().map(in_window).collect()
}
