//! The `json` format, and the change formats that wrap it: `debezium-json` and `canal-json`.

mod convert;
mod cursor;
mod decode;
mod direct;
mod encode;

pub(super) use decode::JsonDecoder;
use dyetrace_trace::{Column, DataType};
use regex::Regex;

use super::scalar::Standard;
use crate::connector::options::{Checked, OptionError, Options};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Envelope {
    None,
    Debezium,
    Canal,
}

/// A metadata key, and where a message has its value.
pub(super) struct MetadataField {
    pub key: &'static str,
    path: &'static [&'static str],
    pub data_type: DataType,
}

impl Envelope {
    pub fn metadata(self) -> Vec<MetadataField> {
        let field = |key, path, data_type| MetadataField { key, path, data_type };
        let (text, instant) = (|| DataType::String, || DataType::TimestampLtz { precision: 3 });
        let map = |value: DataType| DataType::Map { key: text().into(), value: value.into() };
        match self {
            Self::None => Vec::new(),
            Self::Debezium => vec![
                field("ingestion-timestamp", &["ts_ms"], instant()),
                field("source.timestamp", &["source", "ts_ms"], instant()),
                field("source.database", &["source", "db"], text()),
                field("source.schema", &["source", "schema"], text()),
                field("source.table", &["source", "table"], text()),
                field("source.properties", &["source"], map(text())),
            ],
            Self::Canal => vec![
                field("database", &["database"], text()),
                field("table", &["table"], text()),
                field("sql-type", &["sqlType"], map(DataType::Int)),
                field("pk-names", &["pkNames"], DataType::Array { element: text().into() }),
                field("ingestion-timestamp", &["ts"], instant()),
                field("event-timestamp", &["es"], instant()),
            ],
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum NullKeys {
    Fail,
    Drop,
    Literal,
}

#[derive(Clone)]
pub(crate) struct Json {
    pub(super) envelope: Envelope,
    /// Such as `value.json.`, for messages.
    prefix: String,
    standard: Standard,
    ignore_errors: bool,
    fail_on_missing: bool,
    schema_included: bool,
    /// The members that a Canal message must match.
    includes: Vec<(&'static str, Regex)>,
    null_keys: NullKeys,
    null_key_literal: String,
    plain_decimals: bool,
    omit_nulls: bool,
}

pub(super) fn check(columns: &[Column]) -> Checked<()> {
    fn fits(data_type: &DataType) -> bool {
        match data_type {
            DataType::Array { element } => fits(element),
            DataType::Map { key, value } => matches!(**key, DataType::String | DataType::Char { .. }) && fits(value),
            DataType::Row { fields } => fields.iter().all(|field| fits(&field.data_type)),
            _ => true,
        }
    }
    columns.iter().find(|column| !fits(&column.data_type)).map_or(Ok(()), |column| {
        Err(OptionError::new(format!("JSON cannot hold column {}, as the keys of a map must be text", column.name)))
    })
}

impl Json {
    pub(super) fn new(options: &Options<'_>, envelope: Envelope) -> Checked<Self> {
        let flag_of = |owner, key| if envelope == owner { options.flag(key, false) } else { Ok(false) };
        let standard =
            options.choice("timestamp-format.standard", &[("SQL", Standard::Sql), ("ISO-8601", Standard::Iso)]);
        let null_keys = [("FAIL", NullKeys::Fail), ("DROP", NullKeys::Drop), ("LITERAL", NullKeys::Literal)];
        let mut includes = Vec::new();
        for member in ["database", "table"].into_iter().filter(|_| envelope == Envelope::Canal) {
            includes.extend(options.pattern(&format!("{member}.include"))?.map(|pattern| (member, pattern)));
        }
        flag_of(Envelope::None, "decode.json-parser.enabled")?;
        let json = Self {
            envelope,
            prefix: options.prefix().into(),
            standard: standard?.unwrap_or(Standard::Sql),
            ignore_errors: options.flag("ignore-parse-errors", false)?,
            fail_on_missing: flag_of(Envelope::None, "fail-on-missing-field")?,
            schema_included: flag_of(Envelope::Debezium, "schema-include")?,
            includes,
            null_keys: options.choice("map-null-key.mode", &null_keys)?.unwrap_or(NullKeys::Fail),
            null_key_literal: options.text("map-null-key.literal").unwrap_or("null").into(),
            plain_decimals: options.flag("encode.decimal-as-plain-number", false)?,
            omit_nulls: options.flag("encode.ignore-null-fields", false)?,
        };
        if json.ignore_errors && json.fail_on_missing {
            return Err(options.error("fail-on-missing-field", "cannot be true while parse errors are ignored"));
        }
        Ok(json)
    }

    fn setting(&self, key: &str, value: &str) -> String {
        format!("'{}{key}' = '{value}'", self.prefix)
    }
}
