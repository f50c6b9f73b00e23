//! Writes binary rows.

use std::ops::Range;

use prost::encoding::{encode_varint, encoded_len_varint};

use super::Row;
use super::field::tag;
use crate::{Timestamp, Value};

/// Builds rows in a buffer that it reuses.
#[derive(Debug, Default)]
pub struct RowBuilder(Vec<u8>);

impl RowBuilder {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    #[inline(always)]
    pub fn push(&mut self, value: &Value) {
        match value {
            Value::Bigint(number) => self.push_bigint(*number),
            other => self.push_any(other),
        }
    }

    fn push_any(&mut self, value: &Value) {
        match value {
            Value::Null => self.push_null(),
            Value::Boolean(truth) => self.push_truth(Some(*truth)),
            Value::Tinyint(n) => self.fixed(tag::TINYINT, n.to_le_bytes()),
            Value::Smallint(n) => self.fixed(tag::SMALLINT, n.to_le_bytes()),
            Value::Int(n) => self.push_int(*n),
            Value::Bigint(n) => self.push_bigint(*n),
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
            Value::Timestamp(time) => self.push_timestamp(*time),
            Value::TimestampLtz(time) => self.timestamp(tag::TIMESTAMP_LTZ, *time),
            Value::Array(values) => self.nested(tag::ARRAY, values.iter()),
            Value::Map(entries) => self.nested(tag::MAP, entries.iter().flat_map(|(key, value)| [key, value])),
            Value::Row(values) => self.nested(tag::ROW, values.iter()),
            Value::Masked(hash) => self.fixed(tag::MASKED, hash.to_le_bytes()),
            Value::Opaque(text) => self.sized(tag::OPAQUE, text.as_bytes()),
        }
    }

    #[inline(always)]
    pub fn push_null(&mut self) {
        self.0.push(tag::NULL);
    }

    #[inline(always)]
    pub fn push_truth(&mut self, truth: Option<bool>) {
        self.0.push(truth.map_or(tag::NULL, |truth| if truth { tag::TRUE } else { tag::FALSE }));
    }

    #[inline(always)]
    pub fn push_int(&mut self, number: i32) {
        self.fixed(tag::INT, number.to_le_bytes());
    }

    #[inline(always)]
    pub fn push_bigint(&mut self, number: i64) {
        self.fixed(tag::BIGINT, number.to_le_bytes());
    }

    #[inline(always)]
    pub fn push_timestamp(&mut self, time: Timestamp) {
        self.timestamp(tag::TIMESTAMP, time);
    }

    #[inline(always)]
    pub fn push_str(&mut self, text: &str) {
        self.sized(tag::STRING, text.as_bytes());
    }

    /// Appends fields that are already encoded.
    #[inline(always)]
    pub fn push_raw(&mut self, fields: &[u8]) {
        // Each of these is a few moves, where a copy of unknown length is a call.
        match fields.len() {
            0 => {}
            9 => self.0.extend_from_slice(&fields[..9]),
            13 => self.0.extend_from_slice(&fields[..13]),
            _ => self.0.extend_from_slice(fields),
        }
    }

    /// Puts these of its fields in place of all from `start` on. An empty range stands for NULL.
    pub fn rearrange(&mut self, start: usize, fields: &[Range<usize>]) {
        let end = self.0.len();
        for field in fields {
            if field.is_empty() { self.push_null() } else { self.0.extend_from_within(field.clone()) }
        }
        self.0.drain(start..end);
    }

    /// Opens a ROW, and gives where its members start, for `end_row`.
    #[inline(always)]
    pub fn begin_row(&mut self) -> usize {
        self.begin(tag::ROW)
    }

    #[inline]
    pub fn end_row(&mut self, start: usize) {
        let size = self.0.len() - start;
        let more = encoded_len_varint(size as u64) - 1;
        if more == 0 {
            self.0[start - 1] = size as u8;
            return;
        }
        self.0.resize(start + more + size, 0);
        self.0.copy_within(start..start + size, start + more);
        encode_varint(size as u64, &mut &mut self.0[start - 1..]);
    }

    #[inline(always)]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Takes the row, and leaves the builder empty.
    #[inline(always)]
    pub fn finish(&mut self) -> Row {
        let row = Row::from_bytes(&self.0);
        self.clear();
        row
    }

    #[inline(always)]
    fn begin(&mut self, tag: u8) -> usize {
        self.fixed(tag, [0]);
        self.0.len()
    }

    fn nested<'a>(&mut self, tag: u8, values: impl Iterator<Item = &'a Value>) {
        let start = self.begin(tag);
        values.for_each(|value| self.push(value));
        self.end_row(start);
    }

    #[inline(always)]
    fn fixed<const N: usize>(&mut self, tag: u8, payload: [u8; N]) {
        let mut field = [tag; 17];
        field[1..=N].copy_from_slice(&payload);
        self.0.extend_from_slice(&field[..=N]);
    }

    #[inline(always)]
    fn timestamp(&mut self, tag: u8, time: Timestamp) {
        self.fixed(tag, time.millis.to_le_bytes());
        self.0.extend_from_slice(&time.nanos.to_le_bytes());
    }

    #[inline(always)]
    fn sized(&mut self, tag: u8, payload: &[u8]) {
        match payload.len() {
            short @ ..0x80 => self.fixed(tag, [short as u8]),
            long => {
                self.0.push(tag);
                encode_varint(long as u64, &mut self.0);
            }
        }
        self.0.extend_from_slice(payload);
    }
}
