//! From upserts to a full changelog, and back.

use dyetrace_trace::{Row, RowKind};

use super::{Operator, Outcome, Setup};
use crate::record::Record;
use crate::state::{Entries, Span, State};
use crate::step::Step;

struct Normalize {
    last: State,
    /// Under a TTL an unchanged row is sent again, to keep it alive downstream.
    repeats: bool,
}

pub fn normalize(setup: &mut Setup<'_>) -> Box<dyn Operator> {
    let last = setup.state("deduplicate-state", setup.ttl_ms(0), Entries::Single, setup.input_fields(0));
    Box::new(Normalize { last, repeats: setup.ttl_ms(0).is_some() })
}

impl Operator for Normalize {
    fn on_record(&mut self, step: &mut Step<'_>, _side: usize, Record { kind, row, .. }: &Record) -> Outcome {
        match (step.value(self.last), kind.is_retraction()) {
            (None, true) => step.drop_unmatched_retraction(),
            (Some(previous), true) => {
                step.clear(self.last);
                step.emit(RowKind::Delete, previous);
            }
            // Flink compares the kinds too, so it passes on an update that changes nothing.
            (Some(previous), false) if previous == *row && *kind == RowKind::Insert && !self.repeats => {}
            (previous, false) => {
                step.set_value(self.last, row.clone());
                step.emit_change(previous, row.clone(), None);
            }
        }
        Ok(())
    }

    fn on_batch(&mut self, step: &mut Step<'_>, side: usize, records: &[Record]) -> Outcome {
        let Some((last, earlier)) = records.split_last() else { return Ok(()) };
        let was_added = || earlier.iter().any(|record| !record.kind.is_retraction());
        let came_and_went = last.kind.is_retraction() && was_added() && step.value(self.last).is_none();
        if came_and_went { Ok(()) } else { self.on_record(step, side, last) }
    }
}

struct Materialize {
    /// In the order of their arrival.
    rows: State,
    upsert_key: Option<Vec<usize>>,
}

pub fn materialize(setup: &mut Setup<'_>) -> Box<dyn Operator> {
    let rows = setup.state("values", setup.ttl_ms(0), Entries::Ordered, setup.input_fields(0));
    Box::new(Materialize { rows, upsert_key: setup.input_upsert_key().filter(|key| !key.is_empty()) })
}

impl Operator for Materialize {
    fn on_record(&mut self, step: &mut Step<'_>, _side: usize, Record { kind, row, .. }: &Record) -> Outcome {
        let identity = |row: &Row| self.upsert_key.as_ref().map_or_else(|| row.clone(), |key| row.project(key));
        let (rows, wanted) = (step.scan(self.rows, Span::ALL), identity(row));
        match (rows.iter().position(|(_, known)| identity(known) == wanted), kind.is_retraction()) {
            (None, true) => step.drop_unmatched_retraction(),
            (Some(at), true) => {
                step.remove(self.rows, &rows[at].0);
                match &rows[..] {
                    [_] => step.emit(RowKind::Delete, row.clone()),
                    [.., (_, before), _] if at + 1 == rows.len() => {
                        step.emit_showing(RowKind::UpdateAfter, before.clone(), 0, before)
                    }
                    _ => {}
                }
            }
            (known, false) => {
                match known.filter(|_| self.upsert_key.is_some()) {
                    Some(at) => step.put(self.rows, rows[at].0.clone(), row.clone()),
                    None => _ = step.append(self.rows, &[], row.clone()),
                }
                step.emit(if rows.is_empty() { RowKind::Insert } else { RowKind::UpdateAfter }, row.clone());
            }
        }
        Ok(())
    }
}
