//! Says what a run's trace lacks.

use std::collections::BTreeSet;

use dyetrace_trace::{Kind, OperatorId};

use super::{Streams, Topology};
use crate::{Coverage, describe};

pub(super) fn judge(topology: &Topology, streams: &Streams) -> Coverage {
    let mut coverage = Coverage::default();
    let operators = &topology.graph.operators;
    if operators.is_empty() {
        coverage.note("the job's graph has not been recorded");
    }
    let (mut narrowed, mut unheard, mut rules) = (Vec::new(), Vec::new(), BTreeSet::new());
    for operator in operators {
        let own = || streams.of(operator.id);
        let subtasks: BTreeSet<_> = own().map(|(id, _)| id.subtask).collect();
        if subtasks.len() < operator.parallelism.max(1) as usize {
            unheard.push(operator.name.as_str());
        }
        if own().any(|(_, stream)| !stream.always_traced(operator)) {
            narrowed.push(operator.name.as_str());
            rules.extend(own().flat_map(|(_, stream)| stream.rule_sets().flatten()).map(|rule| rule.text.as_str()));
        }
        let shed: u64 = own().flat_map(|(_, stream)| stream.of_kind(Kind::Gap)).map(|gap| gap.count).sum();
        let lost = own().map(|(_, stream)| stream.missing).sum::<u64>().saturating_sub(shed);
        if shed > 0 {
            coverage.note(format!(
                "{} at {} were shed under back-pressure",
                describe::count(shed, "event"),
                operator.name
            ));
        }
        if lost > 0 {
            coverage.note(format!("{} at {} are not in the store", describe::count(lost, "event"), operator.name));
        }
        if operator.spec.is_stateful() && streams.began_with_state(operator.id) {
            coverage.note(format!("{} restored state from before tracing began", operator.name));
        }
    }
    if !narrowed.is_empty() {
        let rules = if rules.is_empty() { "off".into() } else { Vec::from_iter(rules).join(", ") };
        coverage.note(if narrowed.len() + unheard.len() >= operators.len() {
            format!("not every row was recorded (rules: {rules})")
        } else {
            format!("not every row was recorded at {} (rules: {rules})", narrowed.join(", "))
        });
    }
    if !unheard.is_empty() {
        coverage.note(format!("nothing was recorded from some subtasks of {}", unheard.join(", ")));
    }
    for note in streams.iter().flat_map(|(_, stream)| stream.of_kind(Kind::Note)) {
        coverage.note(&note.text);
    }
    let open = streams.current().filter(|(id, stream)| id.operator != OperatorId::JOB && stream.close().is_none());
    if let Some(time) = open.map(|(_, stream)| stream.control.last().map_or(i64::MIN, |event| event.time_ms)).min() {
        coverage
            .note(format!("the run has not closed; it is recorded up to its heartbeat at {}", describe::instant(time)));
    }
    coverage
}
