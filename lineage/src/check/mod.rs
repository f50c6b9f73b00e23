//! `check`: everything suspicious in a run, with no question asked.

mod config;
mod headroom;
mod keys;
mod sieve;
mod trends;

use std::collections::BTreeMap;
use std::rc::Rc;

pub use config::CheckConfig;
pub(crate) use config::Thresholds;
use dyetrace_store::Select;
use dyetrace_trace::graph::{Operator, Spec};
use dyetrace_trace::{Event, Kind, OperatorId, Row, Value, counter, error_class};
use foldhash::{HashMap, HashSet};

use crate::causes::finding::rank;
use crate::causes::{Incident, conflict, errors, late, no_match, nondeterministic, overflow, stall};
use crate::evaluate::emitted_row;
use crate::run::{at, table_of};
use crate::table::rows_of;
use crate::walk::Tracer;
use crate::{Cause, Error, Finding, Report, Result, Run, Severity, describe};

/// Ordinary incidents are kept as examples only, unless the caller asks for fewer still.
const ORDINARY_KEPT: usize = 1_000;
/// Keys of a sink that are remembered in the search for conflicts.
const SINK_KEYS: usize = 200_000;
const OWN_CHECK_ROWS: usize = 1_000;

/// Counts incidents by finding, and keeps a bounded number of them, the worst included.
struct Tally {
    groups: BTreeMap<(Cause, OperatorId, &'static str), (u64, Vec<Incident>)>,
    kept: usize,
    since_ms: i64,
}

impl Tally {
    fn add(&mut self, incident: Incident) {
        if incident.subject.time_ms < self.since_ms {
            return;
        }
        let room = if incident.severity == Severity::Info { self.kept.min(ORDINARY_KEPT) } else { self.kept };
        let (count, kept) = self.groups.entry((incident.cause, incident.operator, incident.topic)).or_default();
        *count += if incident.cause == Cause::Late { incident.subject.count.max(1) } else { 1 };
        if kept.len() < room.max(1) {
            kept.push(incident);
        } else if let Some(last) =
            kept.last_mut().filter(|last| (last.severity, last.weight) < (incident.severity, incident.weight))
        {
            *last = incident;
        }
    }

    /// Rows whose key has a near twin become a finding of their own.
    fn split_off_near_keys(&mut self, run: &Run) -> Result<()> {
        no_match::name_nearest(run, self.groups.values_mut().flat_map(|(_, kept)| kept))?;
        let mut moved = Vec::new();
        for ((_, _, topic), (count, kept)) in &mut self.groups {
            let before = moved.len();
            moved.extend(kept.extract_if(.., |incident| incident.topic != *topic));
            *count -= (moved.len() - before) as u64;
        }
        // Where both sides lack each other's spelling, one of them tells it all.
        let told: HashSet<u64> = moved
            .iter()
            .filter(|incident| incident.subject.side == 0)
            .flat_map(|incident| &incident.others)
            .map(|other| other.id)
            .collect();
        moved
            .into_iter()
            .filter(|incident| !told.contains(&incident.subject.id))
            .for_each(|incident| self.add(incident));
        Ok(())
    }
}

impl Run {
    pub fn check(&self, config: &CheckConfig) -> Result<Report> {
        let mut tracer = Tracer::new(self);
        let mut tally = Tally {
            groups: BTreeMap::new(),
            kept: config.max_records.unwrap_or(usize::MAX),
            since_ms: config.since_ms.unwrap_or(i64::MIN),
        };
        let mut findings = stall::findings(self, config.thresholds.stall_ms(), false)?;
        self.reported_errors(&mut tracer, &mut tally)?;
        for operator in &self.graph().operators {
            match &operator.spec {
                Spec::Calc { .. } => self.examine_calc(&mut tracer, operator, &mut tally)?,
                Spec::Sink(_) if conflict::can_conflict(self, operator) && self.recorded_fully(operator.id) => {
                    self.examine_sink(operator, &mut tally)?
                }
                spec if spec.is_stateful() => {
                    late::scan(self, operator, Select::default(), |incident| tally.add(incident))?;
                    findings.extend(keys::examine(&mut tracer, operator, &mut tally, &config.thresholds)?);
                }
                _ => {}
            }
        }
        tally.split_off_near_keys(self)?;
        let is_whole_run = config.since_ms.is_none() && self.as_of_ms.is_none();
        for ((cause, id, topic), (recorded, incidents)) in tally.groups {
            let Some(operator) = self.operator(id) else { continue };
            let total = recorded.max(if is_whole_run { self.counted(cause, operator, topic) } else { 0 });
            let mut own = tracer.findings_of(&incidents, Some(total))?;
            let impact = match incidents.iter().any(|incident| incident.severity > Severity::Info) {
                true => tracer.impact(&incidents, recorded == total)?,
                false => None,
            };
            let is_tolerated =
                total as f64 <= config.thresholds.late_share * self.streams.count(id, counter::IN) as f64;
            for finding in &mut own {
                finding.impact.clone_from(&impact);
                finding.records.truncate(config.max_records.unwrap_or(usize::MAX));
                if finding.cause == Cause::Late && is_tolerated {
                    finding.severity = Severity::Info;
                }
            }
            findings.extend(own);
        }
        if let Some(failure) =
            self.failure().filter(|_| !findings.iter().any(|finding| finding.cause == Cause::Exception))
        {
            let message = format!(
                "The job failed, and no row was recorded with the error: {}",
                failure.lines().next().unwrap_or_default()
            );
            findings.push(Finding::new(
                Cause::Exception,
                Severity::Error,
                "job".into(),
                message,
                "See the job's log.".into(),
            ));
        }
        if findings.iter().all(|finding| finding.severity == Severity::Info) {
            // With no other fault to be a part of, an only input's stall is the news.
            for stall in findings.iter_mut().filter(|finding| finding.cause == Cause::WatermarkStalled) {
                stall.severity = Severity::Warning;
            }
        }
        findings.extend(trends::findings(self, &config.thresholds)?);
        findings.extend(self.own_checks(config)?);
        findings.retain(|finding| !config.silences(finding));
        rank(&mut findings);
        Ok(Report { coverage: tracer.coverage, findings })
    }

    /// What the engine's own counters show, by operator. It takes no query, and `check` will say more of each.
    pub fn counted_anomalies(&self) -> Vec<(Cause, &str, u64)> {
        let of_operator = |operator: &Operator| {
            let count = |prefix| self.streams.count(operator.id, prefix);
            [
                (Cause::Late, late::counted(self, operator)),
                (Cause::StateExpired, count(counter::STATE_EXPIRED_READS)),
                (Cause::ParseError, if operator.inputs.is_empty() { count(counter::ERROR) } else { 0 }),
            ]
        };
        let operators = self.graph().operators.iter();
        let all = operators.flat_map(|at| of_operator(at).map(|(cause, count)| (cause, at.name.as_str(), count)));
        all.filter(|(.., count)| *count > 0).collect()
    }

    /// How many such incidents the engine counted, recorded or not.
    fn counted(&self, cause: Cause, operator: &Operator, topic: &str) -> u64 {
        match cause {
            Cause::Late => late::counted(self, operator),
            Cause::ParseError => self.streams.count(operator.id, &format!("{}{topic}", counter::ERROR)),
            Cause::StateExpired if !self.recorded_fully(operator.id) => {
                self.streams.count(operator.id, counter::STATE_EXPIRED_READS)
            }
            _ => 0,
        }
    }

    fn reported_errors(&self, tracer: &mut Tracer<'_>, tally: &mut Tally) -> Result<()> {
        let operators = self.graph().operators.iter().filter(|operator| {
            self.is_open()
                || self.streams.has_void_events()
                || self.failure().is_some()
                || self.streams.count(operator.id, counter::ERROR) > 0
        });
        let select = Select {
            operators: Some(operators.map(|operator| operator.id).collect()),
            kinds: Some(vec![Kind::Error]),
            ..Select::default()
        };
        let errors: Vec<Rc<Event>> = self.events_of_all_attempts(&select)?.into_iter().map(Rc::new).collect();
        // A source row follows the errors in its fields at once.
        let next = |error: &Event| {
            (1..=self.operator(error.operator()).map_or(1, |source| source.columns.len() as u64))
                .map(|ahead| dyetrace_trace::EventId(error.id + ahead))
                .collect::<Vec<_>>()
        };
        tracer.load(
            errors
                .iter()
                .filter(|error| error.name == error_class::NULLED_FIELD)
                .take(tally.kept)
                .flat_map(|error| next(error)),
        )?;
        // An exception passes up through every chained operator, and a restart or a second scan meets an error again.
        let mut told = HashSet::default();
        for error in errors
            .iter()
            .rev()
            .filter(|error| error.name == error_class::EXCEPTION)
            .filter(|error| told.insert((error.text.clone(), error.split.clone(), error.offset)))
        {
            tally.add(errors::exception(self, error));
        }
        let mut told = HashSet::default();
        for error in errors.iter().filter(|error| error.name != error_class::EXCEPTION) {
            if told.insert((self.topology.table(error.operator()), &error.split, error.offset))
                || error.split.is_empty()
            {
                let is_its_row = |row: &&Rc<Event>| {
                    row.kind() == Kind::Output && (&row.split, row.offset) == (&error.split, error.offset)
                };
                let row = next(error).into_iter().filter_map(|id| tracer.event(id)).find(is_its_row);
                tally.add(errors::parse_error(self, error, row));
            }
        }
        Ok(())
    }

    fn examine_calc(&self, tracer: &mut Tracer<'_>, calc: &Operator, tally: &mut Tally) -> Result<()> {
        nondeterministic::in_calc(tracer, calc)?.into_iter().for_each(|incident| tally.add(incident));
        for feeder in self.topology.feeders(calc, 0).filter(|_| overflow::can_overflow(calc)) {
            if headroom::suffices(self, calc, feeder)? {
                continue;
            }
            self.for_each(at(feeder.id, &[Kind::Output]), |input| {
                let row = emitted_row(&self.topology, &input);
                overflow::in_calc(self, calc, &Rc::new(input), &row)
                    .into_iter()
                    .for_each(|incident| tally.add(incident));
            })?;
        }
        Ok(())
    }

    fn examine_sink(&self, sink: &Operator, tally: &mut Tally) -> Result<()> {
        let key = table_of(sink).and_then(|table| table.primary_key.clone()).unwrap_or_default();
        let mut standing = HashMap::<Row, Rc<Event>>::default();
        self.for_each(rows_of(sink), |change| {
            let (slot, change) = (change.row().project(&key), Rc::new(change));
            let earlier = standing.remove(&slot);
            earlier
                .and_then(|earlier| conflict::conflict(self, sink, &earlier, &change))
                .into_iter()
                .for_each(|incident| tally.add(incident));
            if !change.row_kind().is_retraction() && standing.len() < SINK_KEYS {
                standing.insert(slot, change);
            }
        })
    }

    fn own_checks(&self, config: &CheckConfig) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for check in &config.own_checks {
            let table = self.sql(&check.sql, OWN_CHECK_ROWS).map_err(|error| {
                match error.is_unreachable() || error.is_cancelled() {
                    true => error,
                    false => Error::Usage(format!("check {:?}: {error}", check.name)),
                }
            })?;
            let Some(first) = table.rows.first() else { continue };
            let shown = |value: &serde_json::Value| {
                value.as_str().map_or_else(|| value.to_string(), |text| describe::literal(&Value::string(text)))
            };
            let first: Vec<String> =
                table.columns.iter().zip(first).map(|(column, value)| format!("{column} = {}", shown(value))).collect();
            let rows = format!("{}{}", if table.cut { "over " } else { "" }, describe::count(table.rows.len(), "row"));
            let message = format!(
                "{} Its query returned {rows}, the first with {}.",
                check.message.clone().unwrap_or_else(|| format!("{}.", check.name)),
                first.join(", ")
            );
            let finding = Finding::new(
                Cause::Other,
                check.severity.unwrap_or(Severity::Warning),
                "job".into(),
                message,
                check.fix.clone(),
            );
            findings.push(Finding { topic: check.name.clone(), count: table.rows.len() as u64, ..finding });
        }
        Ok(findings)
    }
}
