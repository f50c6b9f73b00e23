//! Binary rows: the same bytes in an operator, in state and on the wire.
//!
//! A row is its values one after another, each a tag byte and a payload (the table is in docs/events.md). Equal
//! values of one type have equal bytes, so rows hash and compare as bytes, and join by concatenation.

mod builder;
pub mod field;

use std::fmt;

pub use builder::RowBuilder;
use bytes::Bytes;
use field::tag;

use crate::{SmallBytes, Value};

const USUAL_ROW_BYTES: usize = 128;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("field {field} of a row is damaged")]
pub struct RowError {
    pub field: usize,
}

/// An immutable row, which is cheap to clone.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Row(SmallBytes);

impl Row {
    pub fn new<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut builder = RowBuilder::with_capacity(USUAL_ROW_BYTES);
        values.into_iter().for_each(|value| builder.push(value));
        builder.finish()
    }

    /// Takes the bytes on trust: reading stops at the first damaged field. `try_values` reports one.
    #[inline(always)]
    pub fn from_bytes(bytes: impl AsRef<[u8]>) -> Self {
        Self(SmallBytes::new(bytes.as_ref()))
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The memory that it holds beside its own size.
    #[inline]
    pub fn allocated(&self) -> usize {
        self.0.allocated()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each field's bytes, undecoded.
    #[inline]
    pub fn raw_fields(&self) -> impl Iterator<Item = &[u8]> {
        field::each(&self.0)
    }

    /// One field's bytes. It is NULL past the row's end.
    #[inline]
    pub fn raw(&self, index: usize) -> &[u8] {
        field::nth(&self.0, index)
    }

    pub fn iter(&self) -> impl Iterator<Item = Value> {
        self.raw_fields().map_while(field::decode)
    }

    pub fn values(&self) -> Vec<Value> {
        self.iter().collect()
    }

    pub fn try_values(&self) -> Result<Vec<Value>, RowError> {
        field::decode_all(&self.0, 0)
    }

    pub fn arity(&self) -> usize {
        self.raw_fields().count()
    }

    /// NULL past the row's end.
    #[inline]
    pub fn get(&self, index: usize) -> Value {
        field::decode(self.raw(index)).unwrap_or_default()
    }

    #[inline(always)]
    pub fn project(&self, indices: &[usize]) -> Self {
        match *indices {
            [] => Self::default(),
            [only] => Self::from_bytes(self.raw(only)),
            [first, second] => Self(SmallBytes::joined(self.raw(first), self.raw(second))),
            _ => {
                let mut builder = RowBuilder::with_capacity(self.0.len());
                indices.iter().for_each(|&index| builder.push_raw(self.raw(index)));
                builder.finish()
            }
        }
    }

    /// The first `count` fields, and the rest.
    pub fn split_at(&self, count: usize) -> (Self, Self) {
        let at: usize = self.raw_fields().take(count).map(<[u8]>::len).sum();
        (Self::from_bytes(&self.0[..at]), Self::from_bytes(&self.0[at..]))
    }

    #[inline]
    pub fn concat(&self, right: &Self) -> Self {
        Self(SmallBytes::joined(&self.0, &right.0))
    }

    pub fn nulls(count: usize) -> Self {
        Self(vec![tag::NULL; count].into())
    }

    pub fn is_all_null(&self) -> bool {
        self.0.iter().all(|&byte| byte == tag::NULL)
    }
}

impl From<Row> for Bytes {
    fn from(row: Row) -> Self {
        Self::copy_from_slice(&row.0)
    }
}

impl From<Row> for SmallBytes {
    fn from(row: Row) -> Self {
        row.0
    }
}

impl From<SmallBytes> for Row {
    fn from(bytes: SmallBytes) -> Self {
        Self(bytes)
    }
}

/// `[a, b]`, as Flink prints a row after its kind.
impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Value::Array(self.iter().collect()).fmt(f)
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
