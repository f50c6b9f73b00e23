//! `OVER`: each row with the aggregates of the rows that precede it in time.

use dyetrace_trace::graph::OverAggregate;
use dyetrace_trace::{Row, RowKind};

use super::accumulators::{Accumulator, Aggregator, Needs};
use super::sort::TimeBuffer;
use super::{Operator, Outcome, Placement, Setup, number_in, numbers, time_in};
use crate::record::Record;
use crate::state::{Domain, Entries, Span, State, Timer, ordered};
use crate::step::Step;

/// Where rows wait for their turn.
enum Waiting {
    /// For the watermark.
    Event {
        buffer: TimeBuffer,
        column: usize,
    },
    /// For the peers that arrive in the same millisecond.
    Peers(State),
    Nowhere,
}

struct Over {
    aggregator: Aggregator,
    accumulators: State,
    waiting: Waiting,
    range: bool,
    /// How far back the frame goes, and its rows by time; `None` if it has no bound.
    frame: Option<(i64, State)>,
    /// When a bounded range in event time forgets its key. That also decides which rows are late.
    cleanup: Option<State>,
}

pub fn build(setup: &mut Setup<'_>, spec: &OverAggregate) -> Outcome<Box<dyn Operator>> {
    let mut calls = spec.calls.clone();
    // On a stream, Flink's ranks count a row's peers too, which makes them its number in a RANGE frame.
    for call in calls.iter_mut().filter(|call| matches!(call.function.as_str(), "RANK" | "DENSE_RANK")) {
        call.function = "ROW_NUMBER".into();
    }
    let needs = Needs { first_column: setup.input_fields(0).len(), retraction: spec.preceding.is_some(), ttl_ms: None };
    let aggregator = Aggregator::new(setup, &calls, &needs)?;
    let ttl_ms = setup.ttl_ms(0).filter(|_| !(spec.range && needs.retraction));
    Ok(Box::new(Over {
        accumulators: setup.state("accState", ttl_ms, Entries::Single, aggregator.fields.clone()),
        aggregator,
        waiting: match spec.time_column {
            Some(column) => Waiting::Event { buffer: TimeBuffer::new(setup, column, ttl_ms), column },
            None if spec.range && needs.retraction => Waiting::Peers(setup.row_buffer("waiting-rows", 0)),
            None => Waiting::Nowhere,
        },
        range: spec.range,
        cleanup: (spec.range && needs.retraction && spec.time_column.is_some())
            .then(|| setup.time_state("cleanup-time", None)),
        frame: spec.preceding.map(|preceding| (preceding, setup.row_buffer("frame", 0))),
    }))
}

impl Over {
    /// Emits rows that are all of one time.
    fn advance(&mut self, step: &mut Step<'_>, rows: &[Row], time: i64) -> Outcome {
        let stored = step.value(self.accumulators);
        if stored.is_none() {
            // They may have outlived an accumulator that expired.
            self.aggregator.clear(step, None);
            self.frame.into_iter().for_each(|(_, frame)| step.clear(frame));
        }
        let mut accumulator = self.aggregator.load(stored.as_ref(), None);
        for peers in rows.chunks(if self.range { rows.len().max(1) } else { 1 }) {
            self.slide(step, &mut accumulator, peers, time)?;
            for row in peers {
                let result = self.aggregator.results(step, &accumulator, row, &[])?;
                step.emit(RowKind::Insert, result);
            }
        }
        step.set_value(self.accumulators, self.aggregator.store(&accumulator));
        Ok(())
    }

    /// As in Flink, it moves half a frame further than it must, and the earlier timer stays.
    fn postpone_cleanup(&self, step: &mut Step<'_>, time: i64) {
        let (Some(cleanup), Some((preceding, _))) = (self.cleanup, self.frame) else { return };
        let earliest = time.saturating_add(preceding).saturating_add(1);
        if step.value(cleanup).is_none_or(|due| number_in(&due, 0) < earliest) {
            let due = earliest.saturating_add(preceding / 2);
            step.set_value(cleanup, numbers([due]));
            step.set_timer(Domain::Event, due, None);
        }
    }

    /// Takes out the rows that leave the frame, and adds those that enter it.
    fn slide(&mut self, step: &mut Step<'_>, accumulator: &mut Accumulator, entering: &[Row], time: i64) -> Outcome {
        if let Some((preceding, frame)) = self.frame {
            let earliest = ordered::time(time.saturating_sub(preceding));
            let surplus = usize::try_from(accumulator.rows() - preceding).unwrap_or(0);
            for (_, row) in
                step.drain(frame, if self.range { Span::before(&earliest) } else { Span::ALL.first(surplus) })
            {
                self.aggregator.update(step, accumulator, &row, true)?;
            }
            entering.iter().for_each(|row| _ = step.append(frame, &ordered::time(time), row.clone()));
        }
        entering.iter().try_for_each(|row| self.aggregator.update(step, accumulator, row, false))
    }
}

impl Operator for Over {
    fn on_record(&mut self, step: &mut Step<'_>, _side: usize, record: &Record) -> Outcome {
        match &self.waiting {
            // Without a bound, Flink judges lateness by the watermark and not by the key's own rows.
            Waiting::Event { column, .. }
                if self.frame.is_none() && time_in(&record.row, *column)? <= step.watermark() =>
            {
                step.drop_late(time_in(&record.row, *column)?);
            }
            Waiting::Event { buffer, column } => {
                if buffer.put(step, record, &[])? {
                    self.postpone_cleanup(step, time_in(&record.row, *column)?);
                }
            }
            Waiting::Peers(rows) => {
                step.append(*rows, &[], record.row.clone());
                step.set_timer(Domain::Processing, step.now(), None);
                step.hold(step.now());
            }
            Waiting::Nowhere => self.advance(step, std::slice::from_ref(&record.row), step.now())?,
        }
        Ok(())
    }

    fn on_timer(&mut self, step: &mut Step<'_>, timer: &Timer) -> Outcome {
        if let (Some(cleanup), Some((_, frame)), Waiting::Event { buffer, .. }) =
            (self.cleanup, self.frame, &self.waiting)
            && step.value(cleanup).is_some_and(|due| number_in(&due, 0) <= timer.time)
        {
            buffer.forget(step);
            self.aggregator.clear(step, None);
            [cleanup, frame, self.accumulators].into_iter().for_each(|state| step.clear(state));
            return Ok(());
        }
        let rows = match &self.waiting {
            Waiting::Event { buffer, .. } => buffer.release(step, timer),
            Waiting::Peers(rows) => step.drain(*rows, Span::ALL).into_iter().map(|(_, row)| row).collect(),
            Waiting::Nowhere => Vec::new(),
        };
        if rows.is_empty() { Ok(()) } else { self.advance(step, &rows, timer.time) }
    }

    fn placement(&self) -> Placement {
        match &self.waiting {
            Waiting::Event { buffer, .. } => buffer.placement(),
            Waiting::Peers(_) | Waiting::Nowhere => Placement::Timeless,
        }
    }
}
