//! Keeps the first or the last row of each key.

use dyetrace_trace::graph::Keep;

use super::Ranks;
use crate::operators::{Operator, Outcome, Placement, Setup, time_in};
use crate::record::Record;
use crate::state::{Entries, State};
use crate::step::Step;

struct Deduplicate {
    keep: Keep,
    /// `None` for the order of arrival.
    time_column: Option<usize>,
    ranks: Ranks,
    kept: State,
    /// Under a TTL an unchanged row is sent again, to keep it alive downstream.
    repeats: bool,
}

pub fn build(setup: &mut Setup<'_>, keep: Keep, time_column: Option<usize>, ranks: Ranks) -> Box<dyn Operator> {
    let kept = setup.state("deduplicate-state", setup.ttl_ms(0), Entries::Single, setup.input_fields(0));
    Box::new(Deduplicate {
        keep,
        time_column,
        ranks,
        kept,
        repeats: setup.ttl_ms(0).is_some() || time_column.is_some(),
    })
}

impl Operator for Deduplicate {
    fn on_record(&mut self, step: &mut Step<'_>, _side: usize, Record { row, .. }: &Record) -> Outcome {
        let previous = step.value(self.kept);
        if let Some(previous) = &previous {
            let is_later = match self.time_column {
                Some(column) => time_in(row, column)? >= time_in(previous, column)?,
                None => true,
            };
            if is_later != (self.keep == Keep::Last) {
                return Ok(());
            }
        }
        step.set_value(self.kept, row.clone());
        if self.repeats || previous.as_ref() != Some(row) {
            self.ranks.replace(step, previous.as_ref(), row, 0);
        }
        Ok(())
    }

    fn on_batch(&mut self, step: &mut Step<'_>, side: usize, records: &[Record]) -> Outcome {
        let time = |record: &&Record| self.time_column.map(|column| record.row.get(column).as_millis());
        // Of rows with one time, these give the first and the last to arrive.
        let best = match self.keep {
            Keep::First => records.iter().min_by_key(time),
            Keep::Last => records.iter().max_by_key(time),
        };
        best.map_or(Ok(()), |record| self.on_record(step, side, record))
    }

    fn placement(&self) -> Placement {
        self.time_column.map_or(Placement::Timeless, |column| Placement::Times([column; 2]))
    }
}
