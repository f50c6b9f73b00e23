//! Binary rows: the same bytes in an operator, in state and on the wire.
//!
//! A row is its values one after another, each a tag byte and a payload (the table is in docs/events.md). Equal
//! values of one type have equal bytes, so rows hash and compare as bytes, and join by concatenation.

use std::fmt;
use std::ops::Range;

use bytes::Bytes;

use crate::{Decimal, SmallBytes, Timestamp, Value};

mod tag {
    pub const NULL: u8 = 0;
    pub const FALSE: u8 = 1;
    pub const TRUE: u8 = 2;
    pub const TINYINT: u8 = 3;
    pub const SMALLINT: u8 = 4;
    pub const INT: u8 = 5;
    pub const BIGINT: u8 = 6;
    pub const FLOAT: u8 = 7;
    pub const DOUBLE: u8 = 8;
    pub const DECIMAL: u8 = 9;
    pub const STRING: u8 = 10;
    pub const BYTES: u8 = 11;
    pub const DATE: u8 = 12;
    pub const TIME: u8 = 13;
    pub const TIMESTAMP: u8 = 14;
    pub const TIMESTAMP_LTZ: u8 = 15;
    pub const ARRAY: u8 = 16;
    pub const MAP: u8 = 17;
    pub const ROW: u8 = 18;
    pub const MASKED: u8 = 19;
    pub const OPAQUE: u8 = 20;
}

const MAX_NESTING: usize = 64;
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
        let mut builder = RowBuilder(Vec::with_capacity(USUAL_ROW_BYTES));
        values.into_iter().for_each(|value| builder.push(value));
        builder.finish()
    }

    /// Takes the bytes on trust: reading stops at the first damaged field. `try_values` reports one.
    #[inline]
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
        fields_of(&self.0)
    }

    /// A member of a ROW that is an item of `raw_fields`, as such an item. `None` if it is neither a ROW nor NULL.
    #[inline]
    pub fn raw_member(field: &[u8], index: usize) -> Option<&[u8]> {
        match field.split_first()? {
            (&tag::NULL, _) => Some(field),
            (&tag::ROW, mut members) => {
                read_length(&mut members)?;
                Some(fields_of(members).nth(index).unwrap_or(&[tag::NULL]))
            }
            _ => None,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Value> {
        self.raw_fields().map_while(Self::decode_field)
    }

    /// Decodes one item of `raw_fields`.
    #[inline]
    pub fn decode_field(field: &[u8]) -> Option<Value> {
        decode(field, 0)
    }

    pub fn values(&self) -> Vec<Value> {
        self.iter().collect()
    }

    pub fn try_values(&self) -> Result<Vec<Value>, RowError> {
        decode_all(&self.0, 0)
    }

    pub fn arity(&self) -> usize {
        self.raw_fields().count()
    }

    /// NULL past the row's end.
    #[inline]
    pub fn get(&self, index: usize) -> Value {
        self.raw_fields().nth(index).and_then(Self::decode_field).unwrap_or_default()
    }

    pub fn project(&self, indices: &[usize]) -> Self {
        if let [index] = *indices {
            return Self::from_bytes(self.raw_fields().nth(index).unwrap_or(&[tag::NULL]));
        }
        let mut builder = RowBuilder(Vec::with_capacity(self.0.len()));
        for &index in indices {
            builder.push_raw(self.raw_fields().nth(index).unwrap_or(&[tag::NULL]));
        }
        builder.finish()
    }

    /// The first `count` fields, and the rest.
    pub fn split_at(&self, count: usize) -> (Self, Self) {
        let at: usize = self.raw_fields().take(count).map(<[u8]>::len).sum();
        (Self::from_bytes(&self.0[..at]), Self::from_bytes(&self.0[at..]))
    }

    pub fn concat(&self, right: &Self) -> Self {
        Self([&self.0[..], &right.0[..]].concat().into())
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

/// Builds rows in a buffer that it reuses.
#[derive(Debug, Default)]
pub struct RowBuilder(Vec<u8>);

impl RowBuilder {
    #[inline]
    pub fn push(&mut self, value: &Value) {
        match value {
            Value::Null => self.0.push(tag::NULL),
            Value::Boolean(b) => self.0.push(if *b { tag::TRUE } else { tag::FALSE }),
            Value::Tinyint(n) => self.fixed(tag::TINYINT, n.to_le_bytes()),
            Value::Smallint(n) => self.fixed(tag::SMALLINT, n.to_le_bytes()),
            Value::Int(n) => self.fixed(tag::INT, n.to_le_bytes()),
            Value::Bigint(n) => self.fixed(tag::BIGINT, n.to_le_bytes()),
            Value::Float(n) => self.fixed(tag::FLOAT, if n.is_nan() { f32::NAN } else { *n }.to_le_bytes()),
            Value::Double(n) => self.fixed(tag::DOUBLE, if n.is_nan() { f64::NAN } else { *n }.to_le_bytes()),
            Value::Decimal(decimal) => {
                self.fixed(tag::DECIMAL, decimal.unscaled.to_le_bytes());
                self.0.push(decimal.scale);
            }
            Value::String(text) => self.push_str(text),
            Value::Bytes(bytes) => self.sized(tag::BYTES, bytes),
            Value::Date(days) => self.fixed(tag::DATE, days.to_le_bytes()),
            Value::Time(millis) => self.fixed(tag::TIME, millis.to_le_bytes()),
            Value::Timestamp(time) => self.timestamp(tag::TIMESTAMP, *time),
            Value::TimestampLtz(time) => self.timestamp(tag::TIMESTAMP_LTZ, *time),
            Value::Array(values) => self.sized(tag::ARRAY, Row::new(values.iter()).bytes()),
            Value::Map(entries) => self.sized(tag::MAP, Row::new(entries.iter().flat_map(|(k, v)| [k, v])).bytes()),
            Value::Row(values) => self.sized(tag::ROW, Row::new(values.iter()).bytes()),
            Value::Masked(hash) => self.fixed(tag::MASKED, hash.to_le_bytes()),
            Value::Opaque(text) => self.sized(tag::OPAQUE, text.as_bytes()),
        }
    }

    #[inline]
    pub fn push_str(&mut self, text: &str) {
        self.sized(tag::STRING, text.as_bytes());
    }

    /// Appends fields that are already encoded.
    #[inline]
    pub fn push_raw(&mut self, fields: &[u8]) {
        self.0.extend_from_slice(fields);
    }

    /// Appends fields that it already holds once more.
    #[inline]
    pub fn push_again(&mut self, fields: Range<usize>) {
        self.0.extend_from_within(fields);
    }

    /// Makes a ROW of the fields in the next `length` bytes.
    #[inline]
    pub fn begin_row(&mut self, length: usize) {
        self.0.push(tag::ROW);
        prost::encoding::encode_varint(length as u64, &mut self.0);
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Takes the row, and leaves the builder empty.
    #[inline]
    pub fn finish(&mut self) -> Row {
        let row = Row::from_bytes(&self.0);
        self.clear();
        row
    }

    fn fixed<const N: usize>(&mut self, tag: u8, payload: [u8; N]) {
        self.0.push(tag);
        self.0.extend_from_slice(&payload);
    }

    fn timestamp(&mut self, tag: u8, time: Timestamp) {
        self.fixed(tag, time.millis.to_le_bytes());
        self.0.extend_from_slice(&time.nanos.to_le_bytes());
    }

    #[inline]
    fn sized(&mut self, tag: u8, payload: &[u8]) {
        self.0.push(tag);
        prost::encoding::encode_varint(payload.len() as u64, &mut self.0);
        self.0.extend_from_slice(payload);
    }
}

#[inline]
fn fields_of(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (field, tail) = rest.split_at_checked(field_length(rest)?)?;
        rest = tail;
        Some(field)
    })
}

#[inline]
fn read_length(bytes: &mut &[u8]) -> Option<usize> {
    match **bytes {
        [length @ ..0x80, ref rest @ ..] => {
            *bytes = rest;
            Some(length.into())
        }
        _ => prost::encoding::decode_varint(bytes).ok()?.try_into().ok(),
    }
}

/// The length of the field at the start of `bytes`, with its tag.
#[inline]
fn field_length(bytes: &[u8]) -> Option<usize> {
    let (tag, mut rest) = bytes.split_first()?;
    Some(match *tag {
        tag::NULL | tag::FALSE | tag::TRUE => 1,
        tag::TINYINT => 2,
        tag::SMALLINT => 3,
        tag::INT | tag::FLOAT | tag::DATE | tag::TIME => 5,
        tag::BIGINT | tag::DOUBLE | tag::MASKED => 9,
        tag::TIMESTAMP | tag::TIMESTAMP_LTZ => 13,
        tag::DECIMAL => 18,
        tag::STRING | tag::BYTES | tag::ARRAY | tag::MAP | tag::ROW | tag::OPAQUE => {
            let length = read_length(&mut rest)?;
            (bytes.len() - rest.len()).checked_add(length)?
        }
        _ => return None,
    })
}

fn decode_all(mut bytes: &[u8], depth: usize) -> Result<Vec<Value>, RowError> {
    let mut values = Vec::new();
    while !bytes.is_empty() {
        let damaged = || RowError { field: values.len() };
        let (field, rest) =
            field_length(bytes).and_then(|length| bytes.split_at_checked(length)).ok_or_else(damaged)?;
        let value = decode(field, depth).ok_or_else(damaged)?;
        values.push(value);
        bytes = rest;
    }
    Ok(values)
}

#[inline]
fn decode(field: &[u8], depth: usize) -> Option<Value> {
    let (tag, payload) = field.split_first()?;
    let body = || {
        let mut body = payload;
        read_length(&mut body).map(|_| body)
    };
    let nested = || if depth < MAX_NESTING { decode_all(body()?, depth + 1).ok() } else { None };
    let timestamp = || {
        let (millis, nanos) = (i64::from_le_bytes(*payload.first_chunk()?), u32::from_le_bytes(*payload.last_chunk()?));
        (nanos < 1_000_000).then_some(Timestamp { millis, nanos })
    };
    Some(match *tag {
        tag::NULL => Value::Null,
        tag::FALSE | tag::TRUE => Value::Boolean(*tag == tag::TRUE),
        tag::TINYINT => Value::Tinyint(i8::from_le_bytes(*payload.first_chunk()?)),
        tag::SMALLINT => Value::Smallint(i16::from_le_bytes(*payload.first_chunk()?)),
        tag::INT => Value::Int(i32::from_le_bytes(*payload.first_chunk()?)),
        tag::BIGINT => Value::Bigint(i64::from_le_bytes(*payload.first_chunk()?)),
        tag::FLOAT => Value::Float(f32::from_le_bytes(*payload.first_chunk()?)),
        tag::DOUBLE => Value::Double(f64::from_le_bytes(*payload.first_chunk()?)),
        tag::DECIMAL => {
            Value::Decimal(Decimal { unscaled: i128::from_le_bytes(*payload.first_chunk()?), scale: *payload.last()? })
        }
        // Flink's strings may hold any bytes.
        tag::STRING => match str::from_utf8(body()?) {
            Ok(text) => Value::string(text),
            Err(_) => Value::string(String::from_utf8_lossy(body()?)),
        },
        tag::BYTES => Value::Bytes(body()?.into()),
        tag::DATE => Value::Date(i32::from_le_bytes(*payload.first_chunk()?)),
        tag::TIME => Value::Time(i32::from_le_bytes(*payload.first_chunk()?)),
        tag::TIMESTAMP => Value::Timestamp(timestamp()?),
        tag::TIMESTAMP_LTZ => Value::TimestampLtz(timestamp()?),
        tag::ARRAY => Value::Array(nested()?.into()),
        tag::MAP => Value::Map(nested()?.chunks_exact(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect()),
        tag::ROW => Value::Row(nested()?.into()),
        tag::MASKED => Value::Masked(u64::from_le_bytes(*payload.first_chunk()?)),
        tag::OPAQUE => Value::Opaque(String::from_utf8_lossy(body()?).into()),
        _ => return None,
    })
}
