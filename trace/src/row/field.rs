//! One field of a binary row, read where it lies.

use super::RowError;
use crate::{Decimal, Timestamp, Value};

pub(super) mod tag {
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

pub const NULL: &[u8] = &[tag::NULL];
const MAX_NESTING: usize = 64;
/// Stands in `LENGTHS` for a field that gives its own length.
const SIZED: u8 = u8::MAX;

/// By tag, with the tag itself; 0 for a byte that is no tag.
static LENGTHS: [u8; 256] = {
    let (mut lengths, mut tag) = ([0; 256], 0);
    while tag <= tag::OPAQUE {
        lengths[tag as usize] = match tag {
            tag::NULL | tag::FALSE | tag::TRUE => 1,
            tag::TINYINT => 2,
            tag::SMALLINT => 3,
            tag::INT | tag::FLOAT | tag::DATE | tag::TIME => 5,
            tag::BIGINT | tag::DOUBLE | tag::MASKED => 9,
            tag::TIMESTAMP | tag::TIMESTAMP_LTZ => 13,
            tag::DECIMAL => 18,
            _ => SIZED,
        };
        tag += 1;
    }
    lengths
};

#[inline(always)]
pub fn bigint(number: i64) -> [u8; 9] {
    let mut field = [tag::BIGINT; 9];
    field[1..].copy_from_slice(&number.to_le_bytes());
    field
}

/// The field that `fields` start with, and the others.
#[inline(always)]
pub fn split_first(fields: &[u8]) -> Option<(&[u8], &[u8])> {
    // The processor guesses these branches and runs ahead, where a look-up would make it wait.
    let length = match *fields {
        [tag::BIGINT, ..] => 9,
        [tag::STRING, short @ ..0x80, ..] => 2 + usize::from(short),
        _ => match LENGTHS[usize::from(*fields.first()?)] {
            0 => return None,
            SIZED => size(fields).and_then(|(header, size)| header.checked_add(size))?,
            fixed => fixed.into(),
        },
    };
    fields.split_at_checked(length)
}

/// Stops at a damaged field.
#[inline(always)]
pub fn each(mut fields: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(
        #[inline(always)]
        move || split_first(fields).map(|(first, rest)| (fields = rest, first).1),
    )
}

/// NULL past the end.
#[inline(always)]
pub fn nth(mut fields: &[u8], mut index: usize) -> &[u8] {
    while let Some((first, rest)) = split_first(fields) {
        if index == 0 {
            return first;
        }
        (fields, index) = (rest, index - 1);
    }
    NULL
}

/// A member of a ROW. `None` if the field is neither a ROW nor NULL.
#[inline(always)]
pub fn member(field: &[u8], index: usize) -> Option<&[u8]> {
    match *field.first()? {
        tag::NULL => Some(field),
        tag::ROW => Some(nth(body(field)?, index)),
        _ => None,
    }
}

#[inline(always)]
pub fn is_null(field: &[u8]) -> bool {
    matches!(field, [tag::NULL])
}

#[inline(always)]
pub fn is_true(field: &[u8]) -> bool {
    matches!(field, [tag::TRUE])
}

/// The value of an INT or a BIGINT.
#[inline(always)]
pub fn integer(field: &[u8]) -> Option<i64> {
    match field.split_first()? {
        (&tag::BIGINT, payload) => Some(i64::from_le_bytes(*payload.first_chunk()?)),
        (&tag::INT, payload) => Some(i32::from_le_bytes(*payload.first_chunk()?).into()),
        _ => None,
    }
}

/// The value of a TIMESTAMP or a TIMESTAMP_LTZ.
#[inline(always)]
pub fn timestamp(field: &[u8]) -> Option<Timestamp> {
    let (&(tag::TIMESTAMP | tag::TIMESTAMP_LTZ), payload) = field.split_first()? else { return None };
    let (millis, nanos) = (i64::from_le_bytes(*payload.first_chunk()?), u32::from_le_bytes(*payload.last_chunk()?));
    (nanos < 1_000_000).then_some(Timestamp { millis, nanos })
}

/// `None` if it is damaged.
#[inline(always)]
pub fn decode(field: &[u8]) -> Option<Value> {
    match *field.first()? {
        tag::BIGINT => integer(field).map(Value::Bigint),
        tag::TIMESTAMP => timestamp(field).map(Value::Timestamp),
        _ => decode_any(field, 0),
    }
}

pub(super) fn decode_all(mut fields: &[u8], depth: usize) -> Result<Vec<Value>, RowError> {
    let mut values = Vec::new();
    while !fields.is_empty() {
        let damaged = || RowError { field: values.len() };
        let (field, rest) = split_first(fields).ok_or_else(damaged)?;
        let value = decode_any(field, depth).ok_or_else(damaged)?;
        values.push(value);
        fields = rest;
    }
    Ok(values)
}

fn decode_any(field: &[u8], depth: usize) -> Option<Value> {
    let (tag, payload) = field.split_first()?;
    let nested = || if depth < MAX_NESTING { decode_all(body(field)?, depth + 1).ok() } else { None };
    Some(match *tag {
        tag::NULL => Value::Null,
        tag::FALSE | tag::TRUE => Value::Boolean(*tag == tag::TRUE),
        tag::TINYINT => Value::Tinyint(i8::from_le_bytes(*payload.first_chunk()?)),
        tag::SMALLINT => Value::Smallint(i16::from_le_bytes(*payload.first_chunk()?)),
        tag::INT => Value::Int(i32::from_le_bytes(*payload.first_chunk()?)),
        tag::BIGINT => Value::Bigint(integer(field)?),
        tag::FLOAT => Value::Float(f32::from_le_bytes(*payload.first_chunk()?)),
        tag::DOUBLE => Value::Double(f64::from_le_bytes(*payload.first_chunk()?)),
        tag::DECIMAL => {
            Value::Decimal(Decimal { unscaled: i128::from_le_bytes(*payload.first_chunk()?), scale: *payload.last()? })
        }
        // Flink's strings may hold any bytes.
        tag::STRING => match utf8(body(field)?) {
            Some(text) => Value::string(text),
            None => Value::string(String::from_utf8_lossy(body(field)?)),
        },
        tag::BYTES => Value::Bytes(body(field)?.into()),
        tag::DATE => Value::Date(i32::from_le_bytes(*payload.first_chunk()?)),
        tag::TIME => Value::Time(i32::from_le_bytes(*payload.first_chunk()?)),
        tag::TIMESTAMP => Value::Timestamp(timestamp(field)?),
        tag::TIMESTAMP_LTZ => Value::TimestampLtz(timestamp(field)?),
        tag::ARRAY => Value::Array(nested()?.into()),
        tag::MAP => Value::Map(nested()?.chunks_exact(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect()),
        tag::ROW => Value::Row(nested()?.into()),
        tag::MASKED => Value::Masked(u64::from_le_bytes(*payload.first_chunk()?)),
        tag::OPAQUE => Value::Opaque(String::from_utf8_lossy(body(field)?).into()),
        _ => return None,
    })
}

/// As `str::from_utf8`, but quicker on short ASCII.
#[inline]
pub fn utf8(bytes: &[u8]) -> Option<&str> {
    let is_ascii = match bytes.last_chunk() {
        Some(last) => {
            let words = bytes.as_chunks().0.iter().chain([last]).map(|word| u64::from_ne_bytes(*word));
            words.fold(0, |all, word| all | word) & u64::from_ne_bytes([0x80; 8]) == 0
        }
        None => bytes.is_ascii(),
    };
    // SAFETY: ASCII is UTF-8.
    if is_ascii { Some(unsafe { str::from_utf8_unchecked(bytes) }) } else { str::from_utf8(bytes).ok() }
}

/// Of a field that gives its own length: how many bytes come before its body, and how many that has.
#[inline(always)]
fn size(field: &[u8]) -> Option<(usize, usize)> {
    match *field {
        [_, low @ ..0x80, ..] => Some((2, low.into())),
        [_, low, high @ ..0x80, ..] => Some((3, usize::from(low & 0x7f) | usize::from(high) << 7)),
        _ => long_size(field),
    }
}

#[cold]
fn long_size(field: &[u8]) -> Option<(usize, usize)> {
    let mut rest = field.get(1..)?;
    let size = prost::encoding::decode_varint(&mut rest).ok()?;
    Some((field.len() - rest.len(), size.try_into().ok()?))
}

#[inline(always)]
fn body(field: &[u8]) -> Option<&[u8]> {
    field.get(size(field)?.0..)
}
