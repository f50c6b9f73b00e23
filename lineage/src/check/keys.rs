//! One pass over a stateful operator's events, a key at a time.

use std::rc::Rc;

use dyetrace_store::{Order, Select};
use dyetrace_trace::graph::{Join, JoinType, Operator, Spec};
use dyetrace_trace::{Event, Kind, Row};
use foldhash::HashSet;

use super::config::Thresholds;
use super::sieve::{Load, Sieved, sieve};
use super::{Tally, trends};
use crate::causes::fan_out::{Judge, Suspicion};
use crate::causes::unordered::{self, Burst};
use crate::causes::{self, no_match};
use crate::keyed::{KeyLog, kinds_needed, phase};
use crate::run::at;
use crate::walk::Tracer;
use crate::{Cause, Finding, Result, Run, Severity, describe};

/// A key's events that are held at once. Beyond them a key is only counted.
const EVENTS_PER_KEY: usize = 100_000;
/// Steps of a join that are followed to see whether their order mattered.
const BURSTS_FOLLOWED: usize = 1_000;
/// With fewer keys, one of them is bound to have a large share.
const KEYS_FOR_A_HOT_ONE: u64 = 10;

struct Pass<'a, 'r> {
    run: &'r Run,
    operator: &'r Operator,
    tally: &'a mut Tally,
    judge: Option<Judge>,
    bursts: Option<Vec<Burst>>,
    key: Option<Row>,
    events: Vec<Rc<Event>>,
    cut_keys: u64,
}

pub(super) fn examine<'r>(
    tracer: &mut Tracer<'r>,
    operator: &'r Operator,
    tally: &mut Tally,
    thresholds: &Thresholds,
) -> Result<Option<Finding>> {
    let run = tracer.run;
    let Sieved { load, suspects } = sieve(tracer, operator)?;
    let hot_key = hot_key(run, operator, &load, thresholds)?;
    if suspects.as_ref().is_some_and(Vec::is_empty) {
        return Ok(hot_key);
    }
    let is_whole_join = matches!(operator.spec, Spec::Join(_)) && run.recorded_fully(operator.id);
    let judge = if is_whole_join { Some(Judge::new(run, operator, tracer.habits(operator)?)) } else { None };
    let bursts = unordered::is_at_risk(run, operator).then(Vec::new);
    let mut pass = Pass { run, operator, tally, judge, bursts, key: None, events: Vec::new(), cut_keys: 0 };
    run.for_each(Select { keys: suspects, order: Order::Key, ..at(operator.id, &kinds_needed(operator)) }, |event| {
        pass.take(event)
    })?;
    pass.finish_key();
    let Pass { bursts, cut_keys, .. } = pass;
    if cut_keys > 0 {
        tracer.coverage.note(format!(
            "{} of {} had over {EVENTS_PER_KEY} events each, and went unexamined; `why` examines any key",
            describe::count(cut_keys, "key"),
            operator.name
        ));
    }
    if let Some(bursts) = bursts.filter(|bursts| !bursts.is_empty()) {
        unordered::incidents(tracer, operator, &bursts)?.into_iter().for_each(|incident| tally.add(incident));
    }
    Ok(hot_key)
}

impl Pass<'_, '_> {
    fn take(&mut self, event: Event) {
        if self.key.as_ref().is_none_or(|key| *key.bytes() != event.key) {
            self.finish_key();
            self.key = Some(event.key_row());
        }
        if self.events.len() <= EVENTS_PER_KEY {
            self.events.push(Rc::new(event));
        }
    }

    fn finish_key(&mut self) {
        let events = std::mem::take(&mut self.events);
        if events.len() > EVENTS_PER_KEY {
            self.cut_keys += 1;
            return;
        }
        let log = KeyLog::new(&self.run.topology, self.operator, events, |_| None);
        let anomalies = causes::anomalies(self.run, &log);
        if let Spec::Join(spec) = &self.operator.spec {
            let explained: HashSet<u64> =
                anomalies.iter().flat_map(causes::Incident::events).map(|event| event.id).collect();
            self.examine_join(&log, spec, &explained);
        }
        anomalies.into_iter().for_each(|incident| self.tally.add(incident));
    }

    fn examine_join(&mut self, log: &KeyLog<'_>, spec: &Join, explained: &HashSet<u64>) {
        let standing = log.standing_outputs();
        let shown = |joined: bool| -> HashSet<usize> {
            standing
                .iter()
                .map(|&output| log.shown_in(output))
                .filter(|rows| (rows.len() > 1) == joined)
                .flatten()
                .copied()
                .collect()
        };
        let (joined, padded) = (shown(true), shown(false));
        let is_alone = |&input: &usize| {
            log.is_live(input, log.events.len())
                && !joined.contains(&input)
                && !explained.contains(&log.events[input].id)
        };
        for input in log.inputs().filter(is_alone).filter(|_| spec.join_type != JoinType::Anti) {
            let reached: Vec<usize> = standing
                .iter()
                .copied()
                .filter(|&output| padded.contains(&input) && log.shown_in(output) == [input])
                .collect();
            let incident = no_match::without_partner(self.run, log, spec, input, &reached);
            let is_news = |incident: &causes::Incident| {
                matches!(incident.cause, Cause::NullKey | Cause::NoMatch | Cause::IntervalMiss | Cause::Late)
            };
            incident.filter(is_news).into_iter().for_each(|incident| self.tally.add(incident));
        }
        if let Some(bursts) = self.bursts.as_mut().filter(|bursts| bursts.len() < BURSTS_FOLLOWED) {
            bursts.extend(unordered::bursts(log));
        }
        for (suspicion, incident, _) in self.judge.iter().flat_map(|judge| judge.on_key(self.run, log, spec)) {
            // That many rows look up one row of the joined table is not worth even a note.
            if suspicion > Suspicion::Rule || incident.subject.side == 0 {
                self.tally.add(incident);
            }
        }
    }
}

fn hot_key(run: &Run, operator: &Operator, load: &Load, thresholds: &Thresholds) -> Result<Option<Finding>> {
    let (rows, key) = &load.busiest;
    let share = *rows as f64 / load.rows as f64;
    let is_fair_sample = run
        .streams
        .of(operator.id)
        .flat_map(|(_, stream)| stream.rule_sets().flatten())
        .all(|rule| !rule.text.contains('='));
    let is_local = phase(operator) == Some(dyetrace_trace::graph::Phase::Local);
    if load.rows < thresholds.min_rows
        || load.keys < KEYS_FOR_A_HOT_ONE
        || share < thresholds.hot_key_share
        || !is_fair_sample
        || is_local
    {
        return Ok(None);
    }
    let select = Select { keys: Some(vec![key.clone()]), limit: Some(1), ..at(operator.id, &[Kind::Input]) };
    let Some(example) = &run.events(select)?.pop() else { return Ok(None) };
    let message = format!(
        "{} has {:.0}% of the {} recorded rows of {}, among {} keys.",
        causes::key_text(run, example),
        share * 100.0,
        load.rows,
        operator.name,
        load.keys
    );
    let fix = "One subtask does that key's work alone. If it is a placeholder, filter it out; for an aggregate, enable mini-batch so that it runs in two phases.";
    // On one subtask, no other stands idle for it.
    let severity =
        if run.streams.of(operator.id).any(|(id, _)| id.subtask > 0) { Severity::Warning } else { Severity::Info };
    Ok(Some(Finding { count: *rows, ..trends::other(operator, "hot-key", severity, message, fix) }))
}
