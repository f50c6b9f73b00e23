//! The steps of one key in a row, as when a backlog is released. Its values are read and written once, and only the
//! net effect of its updates is emitted.

use dyetrace_trace::graph::{Changelog, Operator};
use dyetrace_trace::{Row, RowKind};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use indexmap::map::Entry;

use crate::state::State;
use crate::step::Step;

/// A key has one value for each window. Beyond this many, the oldest goes to state early.
const MAX_VALUES: usize = 64;

pub struct Kept {
    pub state: State,
    pub value: Option<Row>,
    pub has_changed: bool,
}

/// A result with its window.
type Result = (Row, Option<i64>);

struct Net {
    /// Negative for a result from before the visit that no longer holds.
    copies: i64,
    shown: Option<(usize, Row)>,
}

pub struct Visit {
    values: Vec<Kept>,
    /// False where results are final as they come.
    pub nets_results: bool,
    results: IndexMap<Result, Net, RandomState>,
    /// The columns by which a result replaces another.
    upsert_key: Option<Vec<usize>>,
}

impl Visit {
    pub fn new(operator: &Operator) -> Self {
        let (nets_results, upsert_key) = (operator.changelog != Changelog::Append, operator.upsert_key.clone());
        Self { values: Vec::new(), nets_results, results: IndexMap::default(), upsert_key }
    }

    #[inline]
    pub fn find(&mut self, state: State) -> Option<&mut Kept> {
        self.values.iter_mut().rfind(|kept| kept.state == state)
    }

    /// Gives the value that has to make room.
    #[inline]
    pub fn keep(&mut self, kept: Kept) -> Option<Kept> {
        match self.find(kept.state) {
            Some(known) => *known = kept,
            None => self.values.push(kept),
        }
        (self.values.len() > MAX_VALUES).then(|| self.values.remove(0))
    }

    pub fn note(&mut self, kind: RowKind, result: Result, shown: Option<(usize, &Row)>) {
        let copies = if kind.is_retraction() { -1 } else { 1 };
        match self.results.entry(result) {
            Entry::Occupied(known) if known.get().copies + copies == 0 => _ = known.swap_remove(),
            Entry::Occupied(known) => known.into_mut().copies += copies,
            Entry::Vacant(new) => _ = new.insert(Net { copies, shown: shown.map(|(side, row)| (side, row.clone())) }),
        }
    }

    /// Forgets the values that were only read, and says whether anything is left to settle.
    pub fn is_unsettled(&mut self) -> bool {
        self.values.retain(|kept| kept.has_changed);
        !self.values.is_empty() || !self.results.is_empty()
    }

    /// Writes and emits, in a step that is no part of the visit.
    pub fn settle(&mut self, step: &mut Step<'_>) {
        self.values.drain(..).for_each(|kept| step.write_out(kept));
        let emit = |step: &mut Step<'_>, kind, ((row, window_end), net): (&Result, &Net)| {
            let shown = net.shown.as_ref().map(|(side, row)| (*side, row));
            (0..net.copies.abs()).for_each(|_| step.output(kind, row.clone(), *window_end, shown));
        };
        let identity = |(row, window_end): &Result| Some((row.project(self.upsert_key.as_ref()?), *window_end));
        let (ended, begun) = (|net: &Net| net.copies < 0, || self.results.iter().filter(|(_, net)| net.copies > 0));
        let mut replaced = HashMap::default();
        if self.results.values().any(ended) {
            replaced.extend(begun().filter_map(|(result, _)| identity(result)).map(|identity| (identity, None)));
        }
        for old in self.results.iter().filter(|(_, net)| ended(net)) {
            match identity(old.0).and_then(|identity| replaced.get_mut(&identity)) {
                Some(place @ None) => *place = Some(old),
                _ => emit(step, RowKind::Delete, old),
            }
        }
        for new in begun() {
            let old = if replaced.is_empty() { None } else { identity(new.0).and_then(|id| replaced.remove(&id)?) };
            old.into_iter().for_each(|old| emit(step, RowKind::UpdateBefore, old));
            emit(step, if old.is_some() { RowKind::UpdateAfter } else { RowKind::Insert }, new);
        }
        self.results.clear();
    }
}
