//! The `raw` format: one column, as its bytes.

use dyetrace_trace::{Column, DataType, Row, Value};

use super::{Decoder, Item, Progress};
use crate::connector::options::{Checked, OptionError, Options};

#[derive(Clone, Copy)]
pub(crate) struct Raw {
    big_endian: bool,
}

pub(super) fn check(columns: &[Column]) -> Checked<()> {
    use DataType::{Bigint, Boolean, Bytes, Char, Double, Float, Int, Smallint, String, Tinyint};
    match columns.iter().map(|column| &column.data_type).collect::<Vec<_>>()[..] {
        [String | Char { .. } | Bytes | Boolean | Tinyint | Smallint | Int | Bigint | Float | Double] => Ok(()),
        _ => Err(OptionError::new("the raw format takes exactly one column: text, bytes, a boolean, integer or float")),
    }
}

impl Raw {
    pub(super) fn new(options: &Options<'_>) -> Checked<Self> {
        options.choice("charset", &[("UTF-8", ())])?;
        let big_endian = options.choice("endianness", &[("big-endian", true), ("little-endian", false)])?;
        Ok(Self { big_endian: big_endian.unwrap_or(true) })
    }

    pub(super) fn decoder(self, columns: &[Column]) -> RawDecoder {
        RawDecoder { raw: self, data_type: columns.first().map_or(DataType::Bytes, |column| column.data_type.clone()) }
    }

    /// From big-endian to the format's order, or back.
    fn ordered<const N: usize>(self, mut bytes: [u8; N]) -> [u8; N] {
        if !self.big_endian {
            bytes.reverse();
        }
        bytes
    }

    pub(super) fn encode(self, value: &Value, out: &mut Vec<u8>) {
        match value {
            Value::String(text) => out.extend(text.bytes()),
            Value::Bytes(bytes) => out.extend_from_slice(bytes),
            Value::Boolean(truth) => out.push((*truth).into()),
            Value::Tinyint(n) => out.extend(n.to_be_bytes()),
            Value::Smallint(n) => out.extend(self.ordered(n.to_be_bytes())),
            Value::Int(n) => out.extend(self.ordered(n.to_be_bytes())),
            Value::Bigint(n) => out.extend(self.ordered(n.to_be_bytes())),
            Value::Float(n) => out.extend(self.ordered(n.to_be_bytes())),
            Value::Double(n) => out.extend(self.ordered(n.to_be_bytes())),
            _ => {}
        }
    }
}

pub(super) struct RawDecoder {
    raw: Raw,
    data_type: DataType,
}

impl RawDecoder {
    fn fixed<const N: usize>(&self, bytes: &[u8]) -> Result<[u8; N], String> {
        let wrong_size = |_| format!("a raw {} has {N} bytes, and this one has {}", self.data_type, bytes.len());
        bytes.try_into().map(|bytes| self.raw.ordered(bytes)).map_err(wrong_size)
    }
}

impl Decoder for RawDecoder {
    fn message(&mut self, bytes: &[u8], items: &mut Vec<Item>) -> Result<(), String> {
        let value = match self.data_type {
            DataType::Bytes => Value::Bytes(bytes.into()),
            DataType::Boolean => Value::Boolean(self.fixed(bytes)? != [0]),
            DataType::Tinyint => Value::Tinyint(i8::from_be_bytes(self.fixed(bytes)?)),
            DataType::Smallint => Value::Smallint(i16::from_be_bytes(self.fixed(bytes)?)),
            DataType::Int => Value::Int(i32::from_be_bytes(self.fixed(bytes)?)),
            DataType::Bigint => Value::Bigint(i64::from_be_bytes(self.fixed(bytes)?)),
            DataType::Float => Value::Float(f32::from_be_bytes(self.fixed(bytes)?)),
            DataType::Double => Value::Double(f64::from_be_bytes(self.fixed(bytes)?)),
            _ => Value::string(String::from_utf8_lossy(bytes)),
        };
        items.push(Item::insert(Row::new([&value])));
        Ok(())
    }

    fn line(&mut self, line: &[u8], items: &mut Vec<Item>) -> Result<Progress, String> {
        if !line.is_empty() {
            let line = line.strip_suffix(b"\n").unwrap_or(line);
            self.message(line.strip_suffix(b"\r").unwrap_or(line), items)?;
        }
        Ok(Progress::Complete)
    }
}
