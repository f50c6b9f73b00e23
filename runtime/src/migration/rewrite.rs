//! Carries one state over to other columns.

use dyetrace_trace::{Row, RowBuilder, Value};

use super::meaning::Understood;
use crate::checkpoint::SavedOperator;
use crate::state::{Field, Item, Shelf, StateSpec, Stored};

/// Where each field of a new row comes from: a field of the old row, or else the value that it starts with.
struct Mapping {
    sources: Vec<Result<usize, Value>>,
    old_width: usize,
}

impl Mapping {
    fn is_identity(&self) -> bool {
        self.sources.iter().cloned().eq((0..self.old_width).map(Ok))
    }

    fn apply(&self, row: &Row) -> Row {
        let (fields, mut builder) = (row.raw_fields().collect::<Vec<_>>(), RowBuilder::default());
        for source in &self.sources {
            match source.as_ref().map(|&at| fields.get(at)) {
                Ok(Some(field)) => builder.push_raw(field),
                Ok(None) => builder.push(&Value::Null),
                Err(empty) => builder.push(empty),
            }
        }
        builder.finish()
    }
}

pub struct Rewrite {
    /// The old state, and its place among its operator's.
    from: (usize, StateSpec),
    entry: Mapping,
    value: Mapping,
    /// The names of columns.
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub renamed: Vec<String>,
}

impl Rewrite {
    /// `None` if the old operator has no such state.
    pub fn new(state: &StateSpec, new: &Understood, olds: &[StateSpec], old: &Understood) -> Option<Self> {
        let (at, from) = olds.iter().enumerate().find(|(_, from)| match (&state.owner, &from.owner) {
            (Some(owner), Some(former)) => new.field(owner) == old.field(former),
            (None, None) => state.name == from.name,
            _ => false,
        })?;
        let (mut added, mut removed, mut renamed) = (Vec::new(), Vec::new(), Vec::new());
        let mut map = |fields: &[Field], formers: &[Field]| {
            let name = |field: &Field| field.column.name.split('.').next().unwrap_or_default().to_owned();
            let source = |(at, field): (usize, &Field)| {
                let mut places = [at].into_iter().chain(0..formers.len());
                let found =
                    places.find(|&at| formers.get(at).is_some_and(|former| old.field(former) == new.field(field)));
                match found.map(|at| name(&formers[at])) {
                    None => added.push(name(field)),
                    Some(former) if former != name(field) => renamed.push(format!("{} for {former}", name(field))),
                    Some(_) => {}
                }
                found.ok_or(if field.is_counter { Value::Bigint(0) } else { Value::Null })
            };
            let sources: Vec<_> = fields.iter().enumerate().map(source).collect();
            removed.extend(formers.iter().zip(0..).filter(|(_, at)| !sources.contains(&Ok(*at))).map(|(f, _)| name(f)));
            Mapping { sources, old_width: formers.len() }
        };
        let entry = map(state.entry_fields().unwrap_or_default(), from.entry_fields().unwrap_or_default());
        let value = map(&state.value, &from.value);
        Some(Self { from: (at, from.clone()), entry, value, added, removed, renamed })
    }

    pub fn is_identity(&self) -> bool {
        self.entry.is_identity() && self.value.is_identity()
    }

    /// Whether the entries change although they only identify a row that is in the value, or will.
    pub fn changes_unique_key(&self) -> bool {
        let holds_only_counts = self.value.is_identity() && self.from.1.value.iter().all(|field| field.is_counter);
        !self.entry.is_identity() && !holds_only_counts
    }

    /// Whether what was saved is what the old graph declares.
    pub fn fits(&self, saved: &SavedOperator) -> bool {
        saved.states.get(self.from.0) == Some(&self.from.1)
    }

    /// An item of the old operator as it stands on a new shelf; `None` if it is of another state.
    pub fn apply(&self, item: &Item, shelf: Shelf) -> Option<Item> {
        let mut item = (usize::from(item.shelf.state) == self.from.0).then(|| Item { shelf, ..item.clone() })?;
        if !self.entry.is_identity() {
            item.entry = self.entry.apply(&item.entry.into()).into();
        }
        if !self.value.is_identity() {
            item.stored.value = self.value.apply(&item.stored.value);
        }
        Some(item)
    }
}

/// Rows that differed only in a dropped column are now copies of one, which a join counts in the first field.
pub fn unite(first: &Stored, second: &Stored) -> Stored {
    let copies = [first, second].iter().filter_map(|stored| stored.value.get(0).as_i64()).fold(0, i64::wrapping_add);
    let value = Row::new([&Value::Bigint(copies)]).concat(&second.value.split_at(1).1);
    Stored::new(value, first.written_ms.max(second.written_ms))
}
