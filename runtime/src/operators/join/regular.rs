//! A join without bounds in time: both sides are kept, and every change on one meets all rows of the other.

use dyetrace_expr::Context;
use dyetrace_trace::graph::{Changelog, Join, JoinType};
use dyetrace_trace::{Row, RowKind};
use foldhash::HashMap;

use super::{Pairing, STATE_NAMES};
use crate::operators::{Operator, Outcome, Setup, number_in, numbers};
use crate::record::Record;
use crate::state::{Entries, Entry, Field, Span, State};
use crate::step::Step;

/// The rows of one side. Without a unique key a row is its own entry, so equal rows share one.
struct Side {
    state: State,
    unique_key: Option<Vec<usize>>,
    gets_upserts: bool,
}

struct Stored {
    entry: Entry,
    row: Row,
    copies: i64,
    /// How many rows of the other side it matches; kept only where that decides what is emitted.
    partners: i64,
}

impl Side {
    fn new(setup: &mut Setup<'_>, side: usize, unique_key: Option<Vec<usize>>) -> Self {
        let (row, counts) = (setup.input_fields(side), ["copies", "partners"].map(Field::number).to_vec());
        let (entry, value) = match &unique_key {
            Some(key) => (key.iter().filter_map(|&column| row.get(column).cloned()).collect(), [counts, row].concat()),
            None => (row, counts),
        };
        let gets_upserts = setup.upstream(side).any(|feeder| feeder.changelog == Changelog::Upsert);
        Self {
            state: setup.state(STATE_NAMES[side], setup.ttl_ms(side), Entries::Rows(entry), value),
            unique_key,
            gets_upserts,
        }
    }

    fn rows_where(
        &self,
        step: &mut Step<'_>,
        mut is_wanted: impl FnMut(&mut Context, &Row) -> Outcome<bool>,
    ) -> Outcome<Vec<Stored>> {
        let mut wanted = Ok(Vec::new());
        step.for_each(self.state, Span::ALL, |context, entry, value| {
            let Ok(rows) = &mut wanted else { return };
            let row = if self.unique_key.is_some() { value.split_at(2).1 } else { entry.clone().into() };
            match is_wanted(context, &row) {
                Ok(true) => {
                    let (copies, partners) = (number_in(value, 0), number_in(value, 1));
                    rows.push(Stored { entry: entry.clone(), row, copies, partners });
                }
                Ok(false) => {}
                Err(failure) => wanted = Err(failure),
            }
        });
        wanted
    }

    fn apply(&self, step: &mut Step<'_>, record: &Record, partners: i64) {
        let change = if record.kind.is_retraction() { -1 } else { 1 };
        let (entry, copies, partners) = match &self.unique_key {
            Some(key) => (record.row.project(key).into(), change, partners),
            None => {
                let stored = step.get(self.state, record.row.bytes());
                let copies = stored.map_or(0, |stored| number_in(&stored, 0)) + change;
                (record.row.clone().into(), copies, partners)
            }
        };
        if copies > 0 {
            self.put(step, entry, &record.row, [copies, partners]);
        } else {
            step.remove(self.state, &entry);
        }
    }

    fn put(&self, step: &mut Step<'_>, entry: Entry, row: &Row, counts: [i64; 2]) {
        let counts = numbers(counts);
        step.put(self.state, entry, if self.unique_key.is_some() { counts.concat(row) } else { counts });
    }
}

struct RegularJoin {
    pairing: Pairing,
    sides: [Side; 2],
}

pub fn build(setup: &mut Setup<'_>, spec: &Join, pairing: Pairing) -> Box<dyn Operator> {
    Box::new(RegularJoin { pairing, sides: [0, 1].map(|side| Side::new(setup, side, spec.unique_keys[side].clone())) })
}

/// Each row as often as it is there.
fn copies(stored: &[Stored]) -> impl Iterator<Item = &Stored> {
    stored.iter().flat_map(|stored| std::iter::repeat_n(stored, stored.copies as usize))
}

impl RegularJoin {
    fn emit_pairs(&self, step: &mut Step<'_>, side: usize, record: &Record, matched: &[Stored]) {
        let (pairing, row, retracts) = (&self.pairing, &record.row, record.kind.is_retraction());
        let (is_outer, other_is_outer) = (pairing.is_outer(side), pairing.is_outer(1 - side));
        let kind = match retracts {
            true if is_outer => RowKind::Delete,
            false if is_outer || other_is_outer => RowKind::Insert,
            _ => record.kind,
        };
        let withdraw_padding = |step: &mut Step<'_>, other: &Stored| {
            if !retracts && other_is_outer && other.partners == 0 {
                pairing.emit_padded(step, RowKind::Delete, 1 - side, &other.row);
            }
        };
        if matched.is_empty() && is_outer {
            step.emit(kind, pairing.padded(side, row));
        }
        if !is_outer {
            copies(matched).for_each(|other| withdraw_padding(step, other));
        }
        for other in copies(matched) {
            if is_outer {
                withdraw_padding(step, other);
            }
            Pairing::emit_pair(step, kind, side, row, &other.row);
        }
        for other in copies(matched).filter(|other| retracts && other_is_outer && other.partners == 1) {
            pairing.emit_padded(step, RowKind::Insert, 1 - side, &other.row);
        }
    }

    fn emit_filtered(&self, step: &mut Step<'_>, side: usize, record: &Record, matched: &[Stored]) {
        let (is_anti, retracts) = (self.pairing.join_type == JoinType::Anti, record.kind.is_retraction());
        if side == 0 {
            if matched.is_empty() == is_anti {
                step.emit(record.kind, record.row.clone());
            }
            return;
        }
        let kind = match (is_anti, retracts) {
            (true, true) => RowKind::Insert,
            (true, false) => RowKind::Delete,
            (false, _) => record.kind,
        };
        for left in copies(matched).filter(|left| left.partners == i64::from(retracts)) {
            step.emit_showing(kind, left.row.clone(), 0, &left.row);
        }
    }
}

impl Operator for RegularJoin {
    fn on_record(&mut self, step: &mut Step<'_>, side: usize, record: &Record) -> Outcome {
        let (own, others, mut matched) = (&self.sides[side], &self.sides[1 - side], Vec::new());
        if self.pairing.can_match(step.key) {
            matched =
                others.rows_where(step, |context, other| self.pairing.matches(context, side, &record.row, other))?;
        }
        own.apply(step, record, matched.iter().map(|other| other.copies).sum());
        if self.pairing.only_filters() {
            self.emit_filtered(step, side, record, &matched);
        } else {
            self.emit_pairs(step, side, record, &matched);
        }
        if self.pairing.is_outer(1 - side) || (self.pairing.only_filters() && side == 1) {
            let change = if record.kind.is_retraction() { -1 } else { 1 };
            for Stored { entry, row, copies, partners } in matched {
                others.put(step, entry, &row, [copies, partners + change]);
            }
        }
        Ok(())
    }

    /// A row that the batch also retracts is left out, with its retraction.
    fn on_batch(&mut self, step: &mut Step<'_>, side: usize, records: &[Record]) -> Outcome {
        let (mut added, mut stays) = (HashMap::<&Row, Vec<usize>>::default(), vec![true; records.len()]);
        // An upsert may have replaced another row, which its retraction must still remove.
        for (at, record) in records.iter().enumerate().filter(|_| !self.sides[side].gets_upserts) {
            let equals = added.entry(&record.row).or_default();
            if !record.kind.is_retraction() {
                equals.push(at);
            } else if let Some(row) = equals.pop() {
                (stays[row], stays[at]) = (false, false);
            }
        }
        let mut staying = records.iter().zip(stays).filter(|(_, stays)| *stays);
        staying.try_for_each(|(record, _)| self.on_record(step, side, record))
    }
}
