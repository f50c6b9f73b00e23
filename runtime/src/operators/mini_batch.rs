//! Gathers an operator's rows until there are enough or the first has waited long enough, and then visits each key once.

use dyetrace_trace::graph::{self, Graph, JoinTiming, Spec};
use dyetrace_trace::{OperatorId, Row};
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::{Operator, Outcome, Placement, Setup};
use crate::hooks::Cause;
use crate::record::Record;
use crate::step::{Services, Step};

const DEFAULT_BATCH_ROWS: usize = 10_000;

struct MiniBatch {
    inner: Box<dyn Operator>,
    max_rows: usize,
    latency_ms: i64,
    /// By key and side.
    groups: IndexMap<Row, [Vec<Record>; 2], RandomState>,
    rows: usize,
}

/// The operator as it is, unless its job has mini-batches and it is of a kind that takes them.
pub fn around(setup: &Setup<'_>, inner: Box<dyn Operator>) -> Outcome<Box<dyn Operator>> {
    let is_enabled = setup.setting("table.exec.mini-batch.enabled", |text| text.trim().to_lowercase().parse().ok())?;
    if is_enabled != Some(true) || !takes_batches(setup.graph(), setup.operator()) {
        return Ok(inner);
    }
    let max_rows = setup.setting("table.exec.mini-batch.size", |text| text.trim().parse::<i64>().ok())?;
    let max_rows = max_rows.and_then(|rows| rows.try_into().ok()).unwrap_or(DEFAULT_BATCH_ROWS);
    let latency_ms = setup.duration_ms("table.exec.mini-batch.allow-latency")?.unwrap_or(0);
    Ok(Box::new(MiniBatch { inner, max_rows, latency_ms, groups: IndexMap::default(), rows: 0 }))
}

fn takes_batches(graph: &Graph, operator: &graph::Operator) -> bool {
    match &operator.spec {
        Spec::GroupAggregate(aggregate) => aggregate.mini_batch,
        Spec::Join(join) => join.mini_batch && !is_timed_later(graph, operator.id),
        Spec::Rank(rank) => rank.keep.is_some() && rank.window.is_none() && !is_timed_later(graph, operator.id),
        Spec::Normalize => !is_timed_later(graph, operator.id),
        _ => false,
    }
}

/// Whether something downstream goes by watermarks, which would overtake the rows of a batch and make them late.
fn is_timed_later(graph: &Graph, id: OperatorId) -> bool {
    let mut reached = vec![id];
    graph.operators.iter().any(|operator| {
        let is_fed = operator.inputs.iter().flat_map(|input| &input.from).any(|from| reached.contains(from));
        reached.extend(is_fed.then_some(operator.id));
        is_fed
            && match &operator.spec {
                Spec::Join(join) => join.timing != JoinTiming::Regular,
                Spec::Rank(rank) => rank.window.is_some(),
                Spec::WindowAssign { .. } | Spec::WindowAggregate(_) | Spec::OverAggregate(_) | Spec::Sort { .. } => {
                    true
                }
                _ => false,
            }
    })
}

impl Operator for MiniBatch {
    fn on_record(&mut self, step: &mut Step<'_>, side: usize, record: &Record) -> Outcome {
        // A visit is a batch already.
        if step.services.visit.is_some() {
            return self.inner.on_record(step, side, record);
        }
        self.groups.entry(step.key.clone()).or_default()[side].push(record.clone());
        self.rows += 1;
        step.hold(i64::MIN);
        let due = step.now().saturating_add(if self.rows >= self.max_rows { 0 } else { self.latency_ms });
        step.services.alarm = Some(step.services.alarm.map_or(due, |alarm| alarm.min(due)));
        Ok(())
    }

    fn on_alarm(&mut self, services: &mut Services) -> Outcome {
        self.rows = 0;
        self.groups.drain(..).try_for_each(|(key, sides)| {
            // The right side first, so that a left join pads few rows only to take them back.
            let mut sides = sides.iter().enumerate().rev().filter(|(_, records)| !records.is_empty());
            let apply =
                |step: &mut Step<'_>| sides.try_for_each(|(side, records)| self.inner.on_batch(step, side, records));
            services.run_step(Cause::Flush, &key, || 0, apply)
        })
    }

    fn drain(&mut self, services: &mut Services) -> Outcome {
        self.on_alarm(services)
    }

    fn placement(&self) -> Placement {
        self.inner.placement()
    }
}
