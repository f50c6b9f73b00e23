//! `fan-out`: a row that matched several partners, where one was meant.

use std::collections::BTreeSet;
use std::rc::Rc;

use dyetrace_store::Select;
use dyetrace_trace::graph::{Join, JoinTiming, Operator, Spec};
use dyetrace_trace::{Event, Kind, counter};

use super::{Incident, key_text};
use crate::keyed::{At, KeyLog, join};
use crate::run::at;
use crate::walk::{Tracer, calls};
use crate::{Cause, Result, Run, Severity, describe};

/// Keys that are read to learn a join's habits.
const SAMPLE: u64 = 20_000;
const FIRST_EVENTS: u64 = 100_000;

/// For each side of a join, how many keys it has, and how many of those have several rows.
#[derive(Clone, Copy, Default)]
pub(crate) struct Habits {
    keys: [u64; 2],
    repeated: [u64; 2],
}

impl Tracer<'_> {
    pub fn habits(&mut self, operator: &Operator) -> Result<Habits> {
        if let Some(known) = self.habits.get(&operator.id) {
            return Ok(*known);
        }
        let [left, right] = [0, 1].map(|side| keys_and_repeats(self.run, operator, side));
        let (left, right) = (left?, right?);
        let habits = Habits { keys: [left.0, right.0], repeated: [left.1, right.1] };
        self.habits.insert(operator.id, habits);
        Ok(habits)
    }
}

fn keys_and_repeats(run: &Run, operator: &Operator, side: usize) -> Result<(u64, u64)> {
    let replaces = match &operator.spec {
        Spec::Join(join) => join.unique_keys[side].is_some() && join.unique_keys[side] == operator.inputs[side].key,
        _ => false,
    };
    let count = |id_range| -> Result<(u64, u64)> {
        let select =
            Select { id_range, side: Some(side as u32), limit: Some(SAMPLE), ..at(operator.id, &[Kind::Input]) };
        let mut rows = Vec::new();
        run.tally_keys(select, &[], |key| rows.push(key.added[side] as i64 - key.retracted[side] as i64))?;
        let with = |at_least: i64| rows.iter().filter(|rows| **rows >= at_least).count() as u64;
        Ok((with(1), if replaces { 0 } else { with(2) }))
    };
    let is_long = run.streams.count(operator.id, &format!("{}{side}", counter::IN)) > FIRST_EVENTS;
    if let Some((stream, _)) = run.streams.of(operator.id).next().filter(|_| is_long) {
        // Keys that already repeat at the start of a run do so in all of it.
        let (keys, repeated) = count(Some((stream.event(1), stream.event(FIRST_EVENTS))))?;
        if keys > 0 && repeated * 10 >= keys * 9 {
            return Ok((keys, repeated));
        }
    }
    count(None)
}

impl Habits {
    /// Whether this side is one that is looked up: all but a few of its keys have one row.
    pub fn is_mostly_unique(self, side: usize) -> bool {
        self.repeated[side] * 3 <= self.keys[side]
    }
}

/// Of a join's output columns, those whose values reach each downstream aggregate's argument, with its function.
pub(super) fn aggregated_columns<'r>(run: &'r Run, join: &Operator) -> Vec<(&'r str, BTreeSet<usize>)> {
    let mut aggregated = Vec::new();
    let mut frontier =
        vec![(join.id, (0..join.columns.len()).map(|column| BTreeSet::from([column])).collect::<Vec<_>>())];
    while let Some((id, origins)) = frontier.pop() {
        let of = |columns: &[usize]| {
            columns.iter().filter_map(|&column| origins.get(column)).flatten().copied().collect::<BTreeSet<_>>()
        };
        for (next, side) in run.graph().consumers(id) {
            aggregated.extend(
                calls(next).iter().filter(|call| !call.distinct).map(|call| (call.function.as_str(), of(&call.args))),
            );
            match &next.spec {
                Spec::Calc { projection, .. } => {
                    frontier.push((next.id, projection.iter().map(|expr| of(&expr.columns())).collect()))
                }
                Spec::Join(_) => {
                    let before = if side == 0 { 0 } else { run.topology.input_columns(next.id, 0).len() };
                    frontier.push((next.id, [vec![BTreeSet::new(); before], origins.clone()].concat()));
                }
                spec if !spec.is_stateful() => frontier.push((next.id, origins.clone())),
                _ => {}
            }
        }
    }
    aggregated
}

/// How sure a fan-out is to be a fault.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Suspicion {
    /// Several partners are the rule for this join.
    Rule,
    /// It is the rule, yet what follows is about the repeated row, and has it once for each partner.
    Inflates,
    /// Fewer keys repeat on that side than on this, and nothing else points either way.
    Unusual,
    Fault,
}

pub(crate) struct Judge {
    habits: Habits,
    /// By side: whether a sum downstream reads that side alone.
    summed_alone: [bool; 2],
    summed_at_all: [bool; 2],
}

impl Judge {
    pub fn new(run: &Run, operator: &Operator, habits: Habits) -> Self {
        let left_arity = run.topology.input_columns(operator.id, 0).len();
        let sums = aggregated_columns(run, operator)
            .into_iter()
            .filter(|(function, columns)| function.contains("SUM") && !columns.is_empty());
        let sums: Vec<Vec<usize>> = sums
            .map(|(_, columns)| columns.into_iter().map(|column| usize::from(column >= left_arity)).collect())
            .collect();
        Self {
            habits,
            summed_alone: [0, 1].map(|side| sums.iter().any(|sides| sides.iter().all(|own| *own == side))),
            summed_at_all: [0, 1].map(|side| sums.iter().any(|sides| sides.contains(&side))),
        }
    }

    /// Whether it says nothing of a row of this side that it matched several.
    pub fn is_looked_up_by_many(&self, side: usize) -> bool {
        [true, false].into_iter().all(|are_copies| self.suspicion(side, are_copies) == Suspicion::Rule)
    }

    /// The rows of one key that stand in several results, each with those results.
    pub fn on_key(&self, run: &Run, log: &KeyLog<'_>, spec: &Join) -> Vec<(Suspicion, Incident, Vec<At>)> {
        let mut matches = std::collections::BTreeMap::<At, Vec<(At, At)>>::new();
        for output in log.standing_outputs().into_iter().filter(|_| !join::emits_left_alone(spec)) {
            if let [left, right] = *log.shown_in(output) {
                matches.entry(left).or_default().push((right, output));
                // Many rows are meant to look up one version.
                matches
                    .entry(right)
                    .or_default()
                    .extend((!matches!(spec.timing, JoinTiming::Temporal { .. })).then_some((left, output)));
            }
        }
        let fanned = matches.into_iter().filter(|(_, partners)| partners.len() > 1).map(|(row, partners)| {
            let others: Vec<_> = partners.iter().map(|(partner, _)| log.events[*partner].clone()).collect();
            let are_copies = others
                .iter()
                .all(|other| other.fields == others[0].fields && other.row().arity() > other.key_row().arity());
            let suspicion = self.suspicion(log.events[row].side.min(1) as usize, are_copies);
            (
                suspicion,
                incident(run, log, row, others, suspicion),
                partners.into_iter().map(|(_, output)| output).collect(),
            )
        });
        fanned.collect()
    }

    fn suspicion(&self, side: usize, are_copies: bool) -> Suspicion {
        let (habits, other) = (self.habits, 1 - side);
        // Where both sides repeat now and then, the one that repeats less is the one that is looked up.
        let is_looked_up = habits.repeated[other] * habits.keys[side] <= habits.repeated[side] * habits.keys[other];
        match habits.is_mostly_unique(other) {
            true if is_looked_up
                || self.summed_alone[side] && !self.summed_at_all[other] && (side == 0 || are_copies) =>
            {
                Suspicion::Fault
            }
            true if side == 0 && !self.summed_at_all[other] => {
                if are_copies {
                    Suspicion::Fault
                } else {
                    Suspicion::Unusual
                }
            }
            _ if is_looked_up && habits.repeated[other] < habits.keys[other] => Suspicion::Unusual,
            _ if side == 0 && (self.summed_alone[side] || !self.summed_at_all[other]) => Suspicion::Inflates,
            _ => Suspicion::Rule,
        }
    }
}

fn incident(run: &Run, log: &KeyLog<'_>, row: At, partners: Vec<Rc<Event>>, suspicion: Suspicion) -> Incident {
    let (name, key, count) = (log.operator.name.clone(), key_text(run, &partners[0]), partners.len());
    let tables = run.topology.input_tables(log.operator, partners[0].side as usize);
    let (habit, topic, fix) = match suspicion {
        Suspicion::Rule => (
            "That is the rule for this join.".into(),
            "usual",
            "Nothing is wrong if one row is meant to match many.".into(),
        ),
        Suspicion::Inflates => (
            "That is the rule for this join, but a sum or count downstream has it each time.".into(),
            "inflating",
            format!("Aggregate {tables} to one row a key before the join, or sum before joining."),
        ),
        _ => (
            format!("Other keys of {tables} have one row."),
            "",
            format!(
                "Remove the repeated row from {tables}, or deduplicate it by the join key with ROW_NUMBER() before the join."
            ),
        ),
    };
    let severity = if suspicion == Suspicion::Fault { Severity::Warning } else { Severity::Info };
    let incident = Incident::new(Cause::FanOut, severity, &log.events[row], move |row, others| {
        format!(
            "{row} matched {} with {key} at {name}, and so counts {count} times: {others}. {habit}",
            describe::count(count, "row")
        )
    });
    Incident { topic, weight: count as i64, ..incident.with(partners).fixed_by(fix) }
}
