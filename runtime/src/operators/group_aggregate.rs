//! `GROUP BY` without a window: one result per key, updated as rows come and go.

use dyetrace_trace::graph::{Aggregate, Changelog, Phase};
use dyetrace_trace::{Row, RowKind};
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::accumulators::{Aggregator, Needs};
use super::{Operator, Outcome, Setup, unfit};
use crate::hooks::Cause;
use crate::record::Record;
use crate::state::{Entries, State};
use crate::step::{Services, Step};

const DEFAULT_BATCH_ROWS: usize = 10_000;

struct GroupAggregate {
    aggregator: Aggregator,
    accumulators: State,
    /// Under a TTL an unchanged result is sent again, to keep it alive downstream.
    repeats: bool,
}

pub fn build(setup: &mut Setup<'_>, spec: &Aggregate) -> Outcome<Box<dyn Operator>> {
    if spec.phase != Phase::Whole {
        return unfit("half an aggregate cannot run here");
    }
    let first_column = setup.operator().inputs[0].key.as_ref().map_or(0, Vec::len);
    let needs = Needs { first_column, retraction: !setup.receives(0, Changelog::Append), ttl_ms: setup.ttl_ms(0) };
    let aggregator = Aggregator::new(setup, &spec.calls, &needs)?;
    let accumulators = setup.state("accState", needs.ttl_ms, Entries::Single, aggregator.fields.clone());
    let aggregate = GroupAggregate { aggregator, accumulators, repeats: needs.ttl_ms.is_some() };
    if spec.mini_batch {
        let max_rows = setup.setting("table.exec.mini-batch.size", |text| text.trim().parse::<i64>().ok())?;
        let max_rows = max_rows.and_then(|rows| rows.try_into().ok()).unwrap_or(DEFAULT_BATCH_ROWS);
        let latency_ms = setup.duration_ms("table.exec.mini-batch.allow-latency")?.unwrap_or(0);
        return Ok(Box::new(MiniBatch { aggregate, max_rows, latency_ms, groups: IndexMap::default(), rows: 0 }));
    }
    Ok(Box::new(aggregate))
}

impl GroupAggregate {
    /// Applies changes to the step's key, and emits their net effect.
    fn apply(&mut self, step: &mut Step<'_>, mut records: &[Record]) -> Outcome {
        let (key, stored) = (step.key, step.value(self.accumulators));
        while stored.is_none() && records.split_first().is_some_and(|(first, _)| first.kind.is_retraction()) {
            step.drop_unmatched_retraction();
            records = &records[1..];
        }
        if records.is_empty() {
            return Ok(());
        }
        let mut accumulator = self.aggregator.load(stored.as_ref(), None);
        let previous = stored.map(|_| self.aggregator.results(step, &accumulator, key, &[])).transpose()?;
        for record in records {
            self.aggregator.update(step, &mut accumulator, &record.row, record.kind.is_retraction())?;
        }
        if accumulator.is_empty() {
            step.clear(self.accumulators);
            self.aggregator.clear(step, None);
            previous.into_iter().for_each(|previous| step.emit(RowKind::Delete, previous));
            return Ok(());
        }
        step.set_value(self.accumulators, self.aggregator.store(&accumulator));
        let result = self.aggregator.results(step, &accumulator, key, &[])?;
        if self.repeats || previous.as_ref() != Some(&result) {
            step.emit_change(previous, result, None);
        }
        Ok(())
    }
}

impl Operator for GroupAggregate {
    fn on_record(&mut self, step: &mut Step<'_>, _side: usize, record: &Record) -> Outcome {
        self.apply(step, std::slice::from_ref(record))
    }
}

/// Gathers rows until there are enough or the first has waited long enough, and then visits each key once.
struct MiniBatch {
    aggregate: GroupAggregate,
    max_rows: usize,
    latency_ms: i64,
    groups: IndexMap<Row, Vec<Record>, RandomState>,
    rows: usize,
}

impl Operator for MiniBatch {
    fn on_record(&mut self, step: &mut Step<'_>, _side: usize, record: &Record) -> Outcome {
        // A visit is a batch already.
        if step.services.visit.is_some() {
            return self.aggregate.on_record(step, 0, record);
        }
        self.groups.entry(step.key.clone()).or_default().push(record.clone());
        self.rows += 1;
        step.hold(i64::MIN);
        let due = step.now().saturating_add(if self.rows >= self.max_rows { 0 } else { self.latency_ms });
        step.services.alarm = Some(step.services.alarm.map_or(due, |alarm| alarm.min(due)));
        Ok(())
    }

    fn on_alarm(&mut self, services: &mut Services) -> Outcome {
        self.rows = 0;
        self.groups.drain(..).try_for_each(|(key, records)| {
            services.run_step(Cause::Flush, &key, || 0, |step| self.aggregate.apply(step, &records))
        })
    }

    fn drain(&mut self, services: &mut Services) -> Outcome {
        self.on_alarm(services)
    }
}
