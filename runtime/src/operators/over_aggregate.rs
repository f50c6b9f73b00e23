//! `OVER`: each row with the aggregates of the rows that precede it in time.

use dyetrace_trace::graph::OverAggregate;
use dyetrace_trace::{Row, RowKind};

use super::accumulators::{Accumulator, Aggregator, Needs};
use super::sort::TimeBuffer;
use super::{Operator, Outcome, Placement, Setup, time_in};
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
}

pub fn build(setup: &mut Setup<'_>, spec: &OverAggregate) -> Outcome<Box<dyn Operator>> {
    let mut calls = spec.calls.clone();
    for call in calls.iter_mut().filter(|call| matches!(call.function.as_str(), "RANK" | "DENSE_RANK")) {
        match spec.time_column {
            Some(column) => call.args = vec![column],
            None => call.function = "ROW_NUMBER".into(),
        }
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
            Waiting::Event { buffer, .. } => buffer.put(step, record, &[])?,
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
        let rows = match &self.waiting {
            Waiting::Event { buffer, .. } => buffer.release(step, timer),
            Waiting::Peers(rows) => step.drain(*rows, Span::ALL).into_iter().map(|(_, row)| row).collect(),
            Waiting::Nowhere => Vec::new(),
        };
        self.advance(step, &rows, timer.time)
    }

    fn placement(&self) -> Placement {
        match &self.waiting {
            Waiting::Event { buffer, .. } => buffer.placement(),
            Waiting::Peers(_) | Waiting::Nowhere => Placement::Timeless,
        }
    }
}
