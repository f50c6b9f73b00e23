//! A binary row as the store keeps it: each field's text, and a letter for its type.
//!
//! Text is what people search for and read in SQL, so keeping only that halves the size. The rare row that its text
//! does not determine, such as one with a nested value, keeps its bytes as well.

use std::fmt::Write;

use bytes::Bytes;
use dyetrace_trace::{DataType, Row, RowBuilder, Value};

use crate::seconds::Seconds;

pub(crate) const NULL: char = 'n';
const DAY_MS: i64 = 86_400_000;
/// From the year 5 to the year 9987, where a time's text is sure to parse again.
const PLAIN_MILLIS: std::ops::Range<i64> = -62_000_000_000_000..253_000_000_000_000;

/// One row, taken apart into buffers that are reused.
#[derive(Default)]
pub(crate) struct Cells {
    row: Row,
    texts: String,
    ends: Vec<usize>,
    types: String,
    lossy: bool,
    seconds: Seconds,
}

impl Cells {
    pub fn set(&mut self, bytes: &[u8]) -> &Self {
        if self.row.bytes() == bytes {
            return self;
        }
        self.row = Row::from_bytes(bytes);
        self.texts.clear();
        self.ends.clear();
        self.types.clear();
        self.seconds = Seconds::default();
        let mut determined = 0;
        for field in self.row.raw_fields() {
            let Some(value) = dyetrace_trace::field::decode(field) else { break };
            match &value {
                Value::String(text) => self.texts.push_str(text),
                value => _ = write!(self.texts, "{value}"),
            }
            self.seconds = self.seconds.with_field(&value);
            self.ends.push(self.texts.len());
            self.types.push(letter(&value));
            determined += if text_determines(&value, field) { field.len() } else { 0 };
        }
        self.lossy = determined != bytes.len();
        self
    }

    pub fn texts(&self) -> impl ExactSizeIterator<Item = &str> {
        let start = |index: usize| index.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.ends.iter().enumerate().map(move |(index, &end)| &self.texts[start(index)..end])
    }

    pub fn types(&self) -> &str {
        &self.types
    }

    /// The earliest and the latest of its timestamps.
    pub fn seconds(&self) -> Seconds {
        self.seconds
    }

    /// Empty unless the texts lose something.
    pub fn raw(&self) -> &[u8] {
        if self.lossy { self.row.bytes() } else { &[] }
    }
}

/// The row that was taken apart, or `None` if the parts are damaged.
pub(crate) fn assemble(texts: &[&str], types: &str, raw: &[u8], builder: &mut RowBuilder) -> Option<Bytes> {
    if !raw.is_empty() {
        return Some(Bytes::copy_from_slice(raw));
    }
    builder.clear();
    for (text, letter) in texts.iter().zip(types.chars()) {
        match letter {
            's' => builder.push_str(text),
            '8' => builder.push_bigint(text.parse().ok()?),
            '4' => builder.push_int(text.parse().ok()?),
            _ => builder.push(&parse(text, letter)?),
        }
    }
    Some(Bytes::copy_from_slice(builder.as_bytes()))
}

fn letter(value: &Value) -> char {
    match value {
        Value::Null => NULL,
        Value::Boolean(_) => 'b',
        Value::Tinyint(_) => '1',
        Value::Smallint(_) => '2',
        Value::Int(_) => '4',
        Value::Bigint(_) => '8',
        Value::Float(_) => 'f',
        Value::Double(_) => 'd',
        Value::Decimal(_) => 'c',
        Value::String(_) => 's',
        Value::Date(_) => 'D',
        Value::Time(_) => 't',
        Value::Timestamp(_) => 'T',
        Value::TimestampLtz(_) => 'Z',
        Value::Masked(_) => '#',
        Value::Bytes(_) | Value::Array(_) | Value::Map(_) | Value::Row(_) | Value::Opaque(_) => '*',
    }
}

fn parse(text: &str, letter: char) -> Option<Value> {
    let data_type = match letter {
        NULL => return Some(Value::Null),
        '#' => return u64::from_str_radix(text.strip_prefix('#')?, 16).ok().map(Value::Masked),
        'b' => DataType::Boolean,
        '1' => DataType::Tinyint,
        '2' => DataType::Smallint,
        'f' => DataType::Float,
        'd' => DataType::Double,
        'c' => {
            let scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
            DataType::Decimal { precision: 38, scale: scale.try_into().ok()? }
        }
        'D' => DataType::Date,
        't' => DataType::Time { precision: 3 },
        'T' => DataType::Timestamp { precision: 9 },
        'Z' => DataType::TimestampLtz { precision: 9 },
        _ => return None,
    };
    Value::parse(text, &data_type).ok()
}

fn text_determines(value: &Value, field: &[u8]) -> bool {
    match value {
        Value::String(text) => {
            field.ends_with(text.as_bytes()) && field.len() == 1 + prost::length_delimiter_len(text.len()) + text.len()
        }
        // Flink prints a very small decimal with an exponent, and its digits then do not give its scale.
        Value::Decimal(decimal) => decimal.scale <= 6 || !value.to_string().contains('E'),
        Value::Float(number) => !number.is_nan(),
        Value::Double(number) => !number.is_nan(),
        Value::Date(days) => PLAIN_MILLIS.contains(&(i64::from(*days) * DAY_MS)),
        Value::Time(millis) => (0..DAY_MS).contains(&i64::from(*millis)),
        Value::Timestamp(time) | Value::TimestampLtz(time) => PLAIN_MILLIS.contains(&time.millis),
        value => letter(value) != '*',
    }
}

#[cfg(test)]
mod tests {
    use dyetrace_trace::{Decimal, Timestamp};
    use proptest::prelude::*;

    use super::*;

    fn value() -> impl Strategy<Value = Value> {
        let millis = prop_oneof![any::<i64>(), PLAIN_MILLIS, (-9999..9999i64).prop_map(|minutes| minutes * 60_000)];
        let time =
            (millis, prop_oneof![Just(0), 0..1_000_000u32]).prop_map(|(millis, nanos)| Timestamp { millis, nanos });
        let unscaled = prop_oneof![any::<i128>(), -1000..1000i128];
        prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::Boolean),
            any::<i8>().prop_map(Value::Tinyint),
            any::<i16>().prop_map(Value::Smallint),
            any::<i32>().prop_map(Value::Int),
            any::<i64>().prop_map(Value::Bigint),
            proptest::num::f32::ANY.prop_map(Value::Float),
            proptest::num::f64::ANY.prop_map(Value::Double),
            (unscaled, 0..40u8).prop_map(|(unscaled, scale)| Value::Decimal(Decimal { unscaled, scale })),
            any::<String>().prop_map(Value::string),
            prop_oneof![any::<i32>(), -800_000..3_000_000].prop_map(Value::Date),
            (-1000..87_000_000).prop_map(Value::Time),
            time.clone().prop_map(Value::Timestamp),
            time.prop_map(Value::TimestampLtz),
            any::<u64>().prop_map(Value::Masked),
            any::<i32>().prop_map(|number| Value::Array([Value::Int(number)].into())),
        ]
    }

    fn round_trip(bytes: &Bytes) -> Option<Bytes> {
        let mut cells = Cells::default();
        cells.set(bytes);
        assemble(&cells.texts().collect::<Vec<_>>(), cells.types(), cells.raw(), &mut RowBuilder::default())
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(3000))]

        #[test]
        fn a_row_comes_back_as_it_was(values in prop::collection::vec(value(), 0..4)) {
            let bytes = Bytes::from(Row::new(&values));
            prop_assert_eq!(round_trip(&bytes), Some(bytes));
        }

        #[test]
        fn so_do_damaged_bytes(bytes in prop::collection::vec(prop_oneof![0..22u8, any::<u8>()], 0..24)) {
            let bytes = Bytes::from(bytes);
            prop_assert_eq!(round_trip(&bytes), Some(bytes));
        }
    }

    #[test]
    fn a_small_decimal_keeps_its_scale() {
        for (unscaled, scale) in [(-850, 9), (0, 18)] {
            let bytes = Bytes::from(Row::new(&[Value::Decimal(Decimal { unscaled, scale })]));
            assert_eq!(round_trip(&bytes), Some(bytes));
        }
    }

    #[test]
    fn ordinary_rows_keep_no_bytes() {
        let mut cells = Cells::default();
        cells.set(Row::new(&[Value::string("null"), Value::Null, Value::Double(1e7), Value::Date(0)]).bytes());
        assert_eq!(cells.texts().collect::<Vec<_>>(), ["null", "null", "1.0E7", "1970-01-01"]);
        assert_eq!((cells.types(), cells.raw()), ("sndD", &[][..]));
    }
}
