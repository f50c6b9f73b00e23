//! Turns what a format decoded into what a source hands out: whole rows with their metadata and place.

use std::collections::{HashSet, VecDeque};

use dyetrace_trace::{DataType, Row, RowBuilder, Value, error_class};
use jiff::tz::TimeZone;

use super::options::Checked;
use super::table::Declared;
use super::{ConnectorError, Polled};
use crate::format::Item;

/// Where a record came from.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub name: &'a str,
    pub split: usize,
    pub offset: u64,
}

impl Place<'_> {
    pub fn error(&self, message: impl ToString) -> ConnectorError {
        ConnectorError::Row { split: self.name.into(), offset: self.offset, message: message.to_string() }
    }
}

pub(super) struct MetadataColumn {
    pub key: String,
    pub native: DataType,
    pub declared: DataType,
}

pub(super) fn metadata_columns(declared: &Declared<'_>) -> Checked<Vec<MetadataColumn>> {
    let columns = declared.table.metadata.iter().zip(declared.metadata).map(|(key, column)| {
        let native = declared.metadata_type(key)?;
        Ok(MetadataColumn { key: key.clone(), native, declared: column.data_type.clone() })
    });
    columns.collect()
}

pub(super) struct Inbox {
    pub ready: VecDeque<Polled>,
    metadata: Vec<MetadataColumn>,
    zone: TimeZone,
    /// Notices quote no data, so there are only so many.
    noticed: HashSet<String>,
}

impl Inbox {
    pub fn new(metadata: Vec<MetadataColumn>, zone: TimeZone) -> Self {
        Self { ready: VecDeque::new(), metadata, zone, noticed: HashSet::new() }
    }

    /// `lookup` gives the value of a metadata key, also from the pairs that the format found.
    #[inline]
    pub fn accept(
        &mut self,
        item: Item,
        place: Place<'_>,
        lookup: impl Fn(&str, &[(&str, Value)]) -> Option<Value>,
    ) -> Result<(), ConnectorError> {
        let Place { split, offset, .. } = place;
        let polled = match item {
            Item::Row { kind, row, .. } if self.metadata.is_empty() => Polled::Row { kind, row, split, offset },
            Item::Row { kind, row, metadata } => {
                let row = self.with_metadata(row, |key| lookup(key, &metadata)).map_err(|error| place.error(error))?;
                Polled::Row { kind, row, split, offset }
            }
            Item::Skipped(message) => Polled::ParseError { class: error_class::SKIPPED_ROW, message, split, offset },
            Item::Nulled(message) => Polled::ParseError { class: error_class::NULLED_FIELD, message, split, offset },
            Item::Notice(message) => {
                if !self.noticed.contains(&message) {
                    tracing::warn!("{}:{offset}: {message}", place.name);
                    self.noticed.insert(message);
                }
                return Ok(());
            }
        };
        self.ready.push_back(polled);
        Ok(())
    }

    fn with_metadata(&self, row: Row, lookup: impl Fn(&str) -> Option<Value>) -> Result<Row, dyetrace_expr::EvalError> {
        let mut builder = RowBuilder::default();
        builder.push_raw(row.bytes());
        for MetadataColumn { key, native, declared } in &self.metadata {
            builder.push(&dyetrace_expr::cast_value(&lookup(key).unwrap_or_default(), native, declared, &self.zone)?);
        }
        Ok(builder.finish())
    }
}

pub(super) fn find(pairs: &[(&str, Value)], key: &str) -> Option<Value> {
    pairs.iter().find(|(name, _)| *name == key).map(|(_, value)| value.clone())
}
