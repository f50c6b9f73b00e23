//! Reads a flawless JSON object straight into a row, in one pass.
//!
//! It gives up on whatever deserves a notice or an error, and the record is then read again by `convert`, which alone
//! decides what such input means. Values of the rarer kinds go through `convert` too.

use std::ops::Range;

use dyetrace_trace::{Column, DataType, Row, RowBuilder};

use super::Json;
use super::convert::Converter;
use super::cursor::{Cursor, Name};
use crate::format::scalar;

/// The columns of the table, or of a ROW.
struct Shape {
    members: Vec<Member>,
    /// For the object's start and then for each member, the member that last came next. Producers keep to one order.
    successors: Vec<usize>,
    /// Where each member's value is in the row so far; empty until it has one.
    spans: Vec<Range<usize>>,
}

struct Member {
    column: Column,
    name: Option<Name>,
    shape: Option<Shape>,
}

pub(super) struct Direct {
    shape: Shape,
    row: RowBuilder,
}

impl Direct {
    pub fn new(columns: &[Column]) -> Self {
        Self { shape: Shape::new(columns), row: RowBuilder::default() }
    }

    #[inline(always)]
    pub fn row(&mut self, json: &Json, text: &str) -> Option<Row> {
        self.row.clear();
        let mut cursor = Cursor::new(text);
        self.shape.read(json, &mut cursor, &mut self.row)?;
        cursor.next_token().is_none().then(|| self.row.finish())
    }
}

impl Shape {
    fn new(columns: &[Column]) -> Self {
        let member = |column: &Column| Member {
            column: column.clone(),
            name: Name::new(&column.name),
            shape: if let DataType::Row { fields } = &column.data_type { Some(Self::new(fields)) } else { None },
        };
        let count = columns.len();
        Self {
            members: columns.iter().map(member).collect(),
            successors: (0..=count).collect(),
            spans: vec![0..0; count],
        }
    }

    /// Appends an object's fields. Those that come in the columns' order are written once, in their place.
    fn read(&mut self, json: &Json, cursor: &mut Cursor<'_>, row: &mut RowBuilder) -> Option<()> {
        let start = row.as_bytes().len();
        // How many columns have their place, and which member came last, counted from 1.
        let (mut placed, mut previous, mut is_in_order) = (0, 0, true);
        cursor.take(b'{')?;
        loop {
            let at = self.named(cursor, previous)?;
            cursor.take(b':')?;
            match at {
                Some(at) => {
                    is_in_order &= at >= placed;
                    self.pad(placed..at, row);
                    let before = row.as_bytes().len();
                    self.members[at].read(json, cursor, row)?;
                    (self.spans[at], placed, previous) = (before..row.as_bytes().len(), placed.max(at + 1), at + 1);
                }
                None => _ = cursor.any_value()?,
            }
            if cursor.take(b',').is_none() {
                break cursor.take(b'}')?;
            }
        }
        self.pad(placed..self.members.len(), row);
        if !is_in_order {
            row.rearrange(start, &self.spans);
        }
        (!json.fail_on_missing || !self.spans.iter().any(Range::is_empty)).then_some(())
    }

    #[inline(always)]
    fn pad(&mut self, members: Range<usize>, row: &mut RowBuilder) {
        for member in members {
            self.spans[member] = 0..0;
            row.push_null();
        }
    }

    /// Takes a name, and gives its member if it has one.
    #[inline(always)]
    fn named(&mut self, cursor: &mut Cursor<'_>, previous: usize) -> Option<Option<usize>> {
        let expected = self.successors[previous];
        if self.members.get(expected).and_then(|it| it.name.as_ref()).is_some_and(|name| cursor.take_name(name)) {
            return Some(Some(expected));
        }
        let (name, mut names) = (cursor.plain_string()?, self.members.iter().map(|member| &member.column.name));
        match names.clone().position(|known| known == name) {
            Some(at) => self.successors[previous] = at,
            None => return (!names.any(|known| name.trim().eq_ignore_ascii_case(known))).then_some(None),
        }
        Some(Some(self.successors[previous]))
    }
}

impl Member {
    #[inline(always)]
    fn read(&mut self, json: &Json, cursor: &mut Cursor<'_>, row: &mut RowBuilder) -> Option<()> {
        let (token, data_type) = (cursor.next_token()?, &self.column.data_type);
        match data_type {
            DataType::Bigint if let Some(number) = cursor.integer() => row.push_bigint(number),
            DataType::String if let Some(text) = cursor.plain_string() => row.push_str(text),
            DataType::Int if let Some(number) = cursor.integer() => row.push_int(number.try_into().ok()?),
            DataType::Timestamp { precision } if token == b'"' => {
                row.push_timestamp(scalar::timestamp(cursor.plain_string()?, *precision, json.standard)?);
            }
            DataType::TimestampLtz { .. } | DataType::Date if token == b'"' => {
                row.push(&scalar::parse(cursor.plain_string()?, data_type, json.standard)?);
            }
            _ if let (b'{', Some(shape)) = (token, &mut self.shape) => {
                let start = row.begin_row();
                shape.read(json, cursor, row)?;
                row.end_row(start);
            }
            _ => self.convert(json, cursor, row)?,
        }
        Some(())
    }

    fn convert(&self, json: &Json, cursor: &mut Cursor<'_>, row: &mut RowBuilder) -> Option<()> {
        let (Column { name, data_type }, mut remarks) = (&self.column, Vec::new());
        let value = Converter { json, items: &mut remarks }.value(cursor.any_value()?, data_type, name);
        value.ok().filter(|_| remarks.is_empty()).map(|value| row.push(&value))
    }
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
            &format!(
                r#"{{"t":"2024-02-29 23:59:59.123456","r":{{"s":"{}","n":-12345678}},"a":98765}}"#,
                "x".repeat(130)
            ),
        ];
        let (mut random, mut direct, mut read) = (StdRng::seed_from_u64(1), Direct::new(&columns), 0);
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
            let mut text: Vec<char> = samples[round % samples.len()].chars().collect();
            let (at, other) = (random.random_range(0..text.len()), b"\"\\{}[]:,-.0 9eA\tn"[random.random_range(0..17)]);
            text.splice(at..at + random.random_range(0..2), random.random_bool(0.7).then_some(other.into()));
            let text = String::from_iter(text);
            if let Some(row) = direct.row(&json, &text) {
                let (object, mut remarks) = (Object::parse(&text).expect(&text), Vec::new());
                let values = Converter { json: &json, items: &mut remarks }.fields(&object, &columns).expect(&text);
                assert!(row == Row::new(&values) && remarks.is_empty(), "{text}: {row}");
                read += 1;
            }
        }
        assert!(read > 1500, "{read}");
    }
}
