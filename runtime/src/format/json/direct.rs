//! Reads a flawless JSON object straight into a row, in one pass.
//!
//! It gives up on whatever deserves a notice or an error, and the record is then read again by `convert`, which alone
//! decides what such input means. Values of the rarer kinds go through `convert` too.

use std::ops::Range;

use dyetrace_trace::{Column, DataType, Row, RowBuilder, Value};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Json;
use super::convert::Converter;
use crate::format::scalar;

/// More digits may not fit a BIGINT.
const SAFE_DIGITS: usize = 18;

/// Buffers that are kept from record to record.
#[derive(Default)]
pub(super) struct Direct {
    /// Values as they come, each object followed by its row.
    values: RowBuilder,
    /// For each column of each open object, where its value is; empty until it has one.
    spans: Vec<Range<usize>>,
}

impl Direct {
    pub fn row(&mut self, json: &Json, columns: &[Column], text: &str) -> Option<Row> {
        self.values.clear();
        self.spans.clear();
        let mut cursor = Cursor { text, at: 0 };
        let start = self.object(json, columns, &mut cursor, false)?;
        cursor.next_token().is_none().then(|| Row::from_bytes(&self.values.as_bytes()[start..]))
    }

    /// Appends an object's fields, and gives where they start.
    fn object(&mut self, json: &Json, columns: &[Column], cursor: &mut Cursor<'_>, is_nested: bool) -> Option<usize> {
        let (base, mut expected) = (self.spans.len(), 0);
        self.spans.resize(base + columns.len(), 0..0);
        cursor.take(b'{')?;
        loop {
            let name = cursor.plain_string()?;
            cursor.take(b':')?;
            let is_named = |column: &Column| column.name == name;
            let found = columns.get(expected).is_some_and(is_named).then_some(expected);
            match found.or_else(|| columns.iter().position(is_named)) {
                Some(at) => (self.spans[base + at], expected) = (self.value(json, &columns[at], cursor)?, at + 1),
                None if columns.iter().any(|column| name.trim().eq_ignore_ascii_case(&column.name)) => return None,
                None => _ = cursor.any_value()?,
            }
            if cursor.take(b',').is_none() {
                break cursor.take(b'}')?;
            }
        }
        let (spans, start) = (&self.spans[base..], self.values.as_bytes().len());
        if json.fail_on_missing && spans.iter().any(Range::is_empty) {
            return None;
        }
        if is_nested {
            self.values.begin_row(spans.iter().map(|span| span.len().max(1)).sum());
        }
        let mut adjoining = 0..0;
        for span in spans {
            if span.is_empty() || span.start != adjoining.end {
                self.values.push_again(std::mem::replace(&mut adjoining, span.clone()));
            }
            adjoining.end = span.end;
            if span.is_empty() {
                self.values.push(&Value::Null);
            }
        }
        self.values.push_again(adjoining);
        self.spans.truncate(base);
        Some(start)
    }

    #[inline]
    fn value(
        &mut self,
        json: &Json,
        Column { name, data_type }: &Column,
        cursor: &mut Cursor<'_>,
    ) -> Option<Range<usize>> {
        let mut start = self.values.as_bytes().len();
        match (data_type, cursor.next_token()?) {
            (DataType::Row { fields }, b'{') => start = self.object(json, fields, cursor, true)?,
            (DataType::String, b'"') if let Some(text) = cursor.plain_string() => self.values.push_str(text),
            (DataType::Bigint, _) if let Some(number) = cursor.integer() => self.values.push(&Value::Bigint(number)),
            (DataType::Int, _) if let Some(number) = cursor.integer() => {
                self.values.push(&Value::Int(number.try_into().ok()?))
            }
            (DataType::Timestamp { .. } | DataType::TimestampLtz { .. } | DataType::Date, b'"') => {
                self.values.push(&scalar::parse(cursor.plain_string()?, data_type, json.standard)?);
            }
            _ => {
                let mut remarks = Vec::new();
                let value = Converter { json, items: &mut remarks }.value(cursor.any_value()?, data_type, name);
                self.values.push(&value.ok().filter(|_| remarks.is_empty())?);
            }
        }
        Some(start..self.values.as_bytes().len())
    }
}

/// A method that gives `None` has passed nothing but white space.
struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    #[inline]
    fn next_token(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                token => return Some(token),
            }
        }
    }

    #[inline]
    fn take(&mut self, token: u8) -> Option<()> {
        (self.next_token()? == token).then(|| self.at += 1)
    }

    /// A string without escapes.
    #[inline]
    fn plain_string(&mut self) -> Option<&'a str> {
        self.next_token().filter(|token| *token == b'"')?;
        let (bytes, start) = (self.text.as_bytes(), self.at + 1);
        let end = start + plain_length(&bytes[start..]);
        bytes.get(end).filter(|byte| **byte == b'"')?;
        self.at = end + 1;
        self.text.get(start..end)
    }

    #[inline]
    fn integer(&mut self) -> Option<i64> {
        let rest = &self.text.as_bytes()[self.at..];
        let sign = usize::from(rest.first() == Some(&b'-'));
        let (mut number, mut digits) = (0_i64, 0);
        while let Some(digit @ b'0'..=b'9') = rest.get(sign + digits) {
            (number, digits) = (number.wrapping_mul(10).wrapping_add((digit - b'0').into()), digits + 1);
        }
        let is_whole = !matches!(rest.get(sign + digits), Some(b'.' | b'e' | b'E'));
        (is_whole && (digits == 1 || (2..=SAFE_DIGITS).contains(&digits) && rest[sign] != b'0')).then(|| {
            self.at += sign + digits;
            if sign == 0 { number } else { -number }
        })
    }

    fn any_value(&mut self) -> Option<&'a str> {
        self.next_token()?;
        let value =
            <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(self.text.get(self.at..)?)).ok()?;
        self.at += value.get().len();
        Some(value.get())
    }
}

/// How many bytes come before a quote, a backslash or a control character. It looks at eight at a time.
#[inline]
fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    // The top bit of the first byte that is below the limit is set, and of none before it.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let (words, rest) = bytes.as_chunks();
    for (index, word) in words.iter().copied().map(u64::from_le_bytes).enumerate() {
        let found = equal(word, b'"') | equal(word, b'\\') | below(word, 0x20);
        if found != 0 {
            return index * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + rest.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..0x20)).count()
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::super::convert::Object;
    use super::super::{Envelope, NullKeys};
    use super::*;
    use crate::format::scalar::Standard;

    #[test]
    fn whatever_it_reads_the_converter_reads_alike_and_without_remark() {
        let inner = vec![Column::new("s", DataType::String), Column::new("n", DataType::Int)];
        let columns = [
            Column::new("a", DataType::Bigint),
            Column::new("r", DataType::Row { fields: inner }),
            Column::new("t", DataType::Timestamp { precision: 3 }),
            Column::new("b", DataType::Boolean),
        ];
        let samples = [
            r#"{"a":-120,"r":{"s":"héllo, wide world","n":7},"t":"2024-01-02 03:04:05.6","b":true}"#,
            r#"{ "r": {"n": 0, "x": [1, {}], "s": "a\"b"}, "a": 1234567890123456789, "a": 1, "t": null }"#,
        ];
        let (mut random, mut direct, mut read) = (StdRng::seed_from_u64(1), Direct::default(), 0);
        for round in 0..6000 {
            let json = Json {
                envelope: Envelope::None,
                prefix: String::new(),
                standard: Standard::Sql,
                ignore_errors: round % 5 == 0,
                fail_on_missing: round % 7 == 0,
                schema_included: false,
                includes: Vec::new(),
                null_keys: NullKeys::Fail,
                null_key_literal: String::new(),
                plain_decimals: false,
                omit_nulls: false,
            };
            let mut text: Vec<char> = samples[round % 2].chars().collect();
            let (at, other) = (random.random_range(0..text.len()), b"\"\\{}[]:,-.0 9eA\tn"[random.random_range(0..17)]);
            text.splice(at..at + random.random_range(0..2), random.random_bool(0.7).then_some(other.into()));
            let text = String::from_iter(text);
            if let Some(row) = direct.row(&json, &columns, &text) {
                let (object, mut remarks) = (Object::parse(&text).expect(&text), Vec::new());
                let values = Converter { json: &json, items: &mut remarks }.fields(&object, &columns).expect(&text);
                assert!(row == Row::new(&values) && remarks.is_empty(), "{text}: {row}");
                read += 1;
            }
        }
        assert!(read > 1500, "{read}");
    }
}
