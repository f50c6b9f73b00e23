//! Writes rows as JSON.

use dyetrace_trace::{Column, DataType, RowKind, Value};

use super::{Envelope, Json, NullKeys};
use crate::format::scalar;

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl Json {
    /// Like Flink, writes an update as a delete and an insert.
    pub(in crate::format) fn encode(&self, kind: RowKind, row: &[Value], columns: &[Column]) -> Result<String, String> {
        let row = self.object(row, columns)?;
        Ok(match (self.envelope, matches!(kind, RowKind::Insert | RowKind::UpdateAfter)) {
            (Envelope::None, _) => row,
            (Envelope::Debezium, true) if self.omit_nulls => format!(r#"{{"after":{row},"op":"c"}}"#),
            (Envelope::Debezium, false) if self.omit_nulls => format!(r#"{{"before":{row},"op":"d"}}"#),
            (Envelope::Debezium, true) => format!(r#"{{"before":null,"after":{row},"op":"c"}}"#),
            (Envelope::Debezium, false) => format!(r#"{{"before":{row},"after":null,"op":"d"}}"#),
            (Envelope::Canal, true) => format!(r#"{{"data":[{row}],"type":"INSERT"}}"#),
            (Envelope::Canal, false) => format!(r#"{{"data":[{row}],"type":"DELETE"}}"#),
        })
    }

    fn object(&self, values: &[Value], columns: &[Column]) -> Result<String, String> {
        let fields = columns.iter().zip(values).filter(|(_, value)| !(self.omit_nulls && value.is_null()));
        self.members(fields.map(|(column, value)| (column.name.as_str(), value, &column.data_type)))
    }

    fn members<'a>(&self, all: impl Iterator<Item = (&'a str, &'a Value, &'a DataType)>) -> Result<String, String> {
        let members =
            all.map(|(name, value, data_type)| Ok(format!("{}:{}", quoted(name), self.value(value, data_type)?)));
        Ok(format!("{{{}}}", members.collect::<Result<Vec<_>, String>>()?.join(",")))
    }

    fn value(&self, value: &Value, data_type: &DataType) -> Result<String, String> {
        Ok(match (value, data_type) {
            (Value::Row(values), DataType::Row { fields }) => self.object(values, fields)?,
            (Value::Array(items), DataType::Array { element }) => {
                let items = items.iter().map(|item| self.value(item, element));
                format!("[{}]", items.collect::<Result<Vec<_>, _>>()?.join(","))
            }
            (Value::Map(entries), DataType::Map { value: value_type, .. }) => {
                if self.null_keys == NullKeys::Fail && entries.iter().any(|(key, _)| key.is_null()) {
                    return Err(format!("a map has a NULL key; set {}", self.setting("map-null-key.mode", "DROP")));
                }
                let stand_in = (self.null_keys == NullKeys::Literal).then_some(self.null_key_literal.as_str());
                self.members(
                    entries.iter().filter_map(|(key, v)| Some((key.as_str().or(stand_in)?, v, &**value_type))),
                )?
            }
            (Value::Decimal(decimal), _) => dyetrace_expr::stripped_decimal(*decimal, self.plain_decimals),
            (Value::Null | Value::Boolean(_), _) => value.to_string(),
            _ if value.as_f64().is_some_and(f64::is_finite) => value.to_string(),
            _ => quoted(&scalar::format(value, self.standard)),
        })
    }
}
