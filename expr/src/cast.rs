//! `CAST`: which casts exist, and what they give.

use dyetrace_trace::{DataType, Timestamp, Value};
use jiff::tz::TimeZone;

use crate::calendar::{self, DAY_MS};
use crate::error::{EvalError, Outcome, failed};
use crate::numeric::{self, Wide, is_integer, is_numeric};
use crate::typing::{is_interval, is_text, is_timestamp};

pub(crate) fn can_cast(from: &DataType, to: &DataType) -> bool {
    use DataType::{Array, Boolean, Bytes, Date, Map, Null, Row, Time};
    match (from, to) {
        (Null, _) => true,
        (Array { element: from }, Array { element: to }) => can_cast(from, to),
        (Map { key, value }, Map { key: to_key, value: to_value }) => {
            can_cast(key, to_key) && can_cast(value, to_value)
        }
        (Row { fields: from }, Row { fields: to }) => {
            from.len() == to.len() && from.iter().zip(to).all(|(from, to)| can_cast(&from.data_type, &to.data_type))
        }
        _ if from == to || is_text(to) => true,
        (_, Boolean) => is_text(from) || is_numeric(from),
        (_, Bytes) => is_text(from),
        (Time { .. }, Time { .. }) => true,
        (_, Date | Time { .. }) => is_text(from) || is_timestamp(from),
        _ if is_timestamp(to) => is_text(from) || is_timestamp(from) || matches!(from, Date | Time { .. }),
        _ if is_numeric(to) => is_text(from) || is_numeric(from) || is_interval(from) || *from == Boolean,
        _ => is_interval(to) && is_integer(from),
    }
}

/// Casts a value of type `from`. `zone` is the session's.
pub fn cast_value(value: &Value, from: &DataType, to: &DataType, zone: &TimeZone) -> Result<Value, EvalError> {
    Ok(match (value, from, to) {
        (Value::Null, ..) => Value::Null,
        (Value::String(_), _, DataType::String) => value.clone(),
        (_, _, DataType::String) => Value::string(to_text(value, from, zone)),
        (_, _, DataType::Char { length }) => {
            let text = to_text(value, from, zone);
            Value::String(text.chars().chain(std::iter::repeat(' ')).take(*length as usize).collect())
        }
        _ if from == to => value.clone(),
        (Value::String(text), ..) => match parse_text(text, to, zone).or_else(|| decimal_before_last_byte(text, to)) {
            Some(value) => value,
            None => return failed(format!("{text:?} cannot be cast to {to}; TRY_CAST gives NULL for such a value")),
        },
        (Value::Array(items), DataType::Array { element: from }, DataType::Array { element: to }) => {
            Value::Array(items.iter().map(|item| cast_value(item, from, to, zone)).collect::<Outcome<_>>()?)
        }
        (Value::Map(entries), DataType::Map { key, value }, DataType::Map { key: to_key, value: to_value }) => {
            let entry = |(k, v): &(Value, Value)| {
                Ok((cast_value(k, key, to_key, zone)?, cast_value(v, value, to_value, zone)?))
            };
            Value::Map(entries.iter().map(entry).collect::<Outcome<_>>()?)
        }
        (Value::Row(values), DataType::Row { fields: from }, DataType::Row { fields: to }) => {
            let fields = values.iter().zip(from).zip(to);
            let cast = fields.map(|((value, from), to)| cast_value(value, &from.data_type, &to.data_type, zone));
            Value::Row(cast.collect::<Outcome<_>>()?)
        }
        (Value::Boolean(truth), ..) => numeric::convert(&Value::Int((*truth).into()), to),
        (_, _, DataType::Boolean) => Value::Boolean(value.as_f64() != Some(0.0)),
        (Value::TimestampLtz(instant), _, DataType::TimestampLtz { precision }) => {
            Value::TimestampLtz(calendar::truncate(*instant, *precision))
        }
        _ => match wall_clock(value, zone) {
            Some(local) => from_wall_clock(local, to, zone),
            None if is_numeric(to) || is_interval(to) => numeric::convert(value, to),
            None => return failed(format!("{from} cannot be cast to {to}")),
        },
    })
}

/// Any date or time as a local timestamp.
pub(crate) fn wall_clock(value: &Value, zone: &TimeZone) -> Option<Timestamp> {
    match *value {
        Value::Date(days) => Some(Timestamp::from_millis(i64::from(days) * DAY_MS)),
        Value::Time(millis) => Some(Timestamp::from_millis(millis.into())),
        Value::Timestamp(local) => Some(local),
        Value::TimestampLtz(instant) => Some(calendar::to_local(instant, zone)),
        _ => None,
    }
}

pub(crate) fn from_wall_clock(local: Timestamp, to: &DataType, zone: &TimeZone) -> Value {
    match *to {
        DataType::Date => Value::Date(local.millis.div_euclid(DAY_MS) as i32),
        DataType::Time { .. } => Value::Time(local.millis.rem_euclid(DAY_MS) as i32),
        DataType::Timestamp { precision } => Value::Timestamp(calendar::truncate(local, precision)),
        DataType::TimestampLtz { precision } => {
            Value::TimestampLtz(calendar::to_instant(calendar::truncate(local, precision), zone))
        }
        _ => Value::Null,
    }
}

/// `CAST(text AS to)`, or `None` where that fails.
pub fn parse_text(text: &str, to: &DataType, zone: &TimeZone) -> Option<Value> {
    let trimmed = text.trim_matches(' ');
    Some(match to {
        DataType::Boolean => match text.to_ascii_lowercase().as_str() {
            "t" | "true" | "y" | "yes" | "1" => Value::Boolean(true),
            "f" | "false" | "n" | "no" | "0" => Value::Boolean(false),
            _ => return None,
        },
        DataType::Bytes => Value::Bytes(text.as_bytes().into()),
        DataType::Float => Value::Float(java_float(text)?.parse().ok()?),
        DataType::Double => Value::Double(java_float(text)?.parse().ok()?),
        DataType::Decimal { .. } => Wide::parse(trimmed)?.to_value(to),
        DataType::Date => Value::Date(calendar::parse_date(trimmed)? as i32),
        DataType::Time { .. } => Value::Time(calendar::parse_time(text)? as i32),
        _ if is_timestamp(to) => from_wall_clock(calendar::parse_timestamp(text)?, to, zone),
        _ if is_integer(to) => {
            let (whole, fraction) = trimmed.split_once('.').unwrap_or((trimmed, ""));
            let only_fraction = matches!(whole, "" | "+" | "-") && trimmed.contains('.');
            let number = if only_fraction { 0 } else { whole.parse().ok()? };
            let value = numeric::integer(number, to);
            (value.as_i64() == Some(number) && fraction.bytes().all(|byte| byte.is_ascii_digit())).then_some(value)?
        }
        _ if is_text(to) => Value::string(text),
        _ => return None,
    })
}

/// Flink's reader of short decimals overlooks one stray character at the end: `12a` is 12, and `n` is 0.
fn decimal_before_last_byte(text: &str, to: &DataType) -> Option<Value> {
    let DataType::Decimal { precision: ..=18, .. } = to else { return None };
    let number = text
        .trim()
        .strip_suffix(|last: char| last.is_ascii() && !last.is_ascii_digit() && last != '-' && last != '+')?;
    Some(
        Wide::parse(if number.is_empty() { "0" } else { number })
            .filter(|_| !number.contains(['e', 'E']))?
            .to_value(to),
    )
}

/// The part of `text` that Rust reads as Java's `parseDouble` reads the whole.
fn java_float(text: &str) -> Option<&str> {
    let text = text.trim();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if matches!(unsigned, "NaN" | "Infinity") {
        return Some(text);
    }
    let numeric = unsigned.starts_with(|first: char| first.is_ascii_digit() || first == '.');
    numeric.then(|| text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text))
}

/// `CAST(value AS STRING)`, which differs from how the print connector shows times and collections.
pub(crate) fn to_text(value: &Value, data_type: &DataType, zone: &TimeZone) -> String {
    let joined = |items: Vec<String>| items.join(", ");
    match (value, data_type) {
        (Value::Null, _) => "NULL".into(),
        (Value::Boolean(truth), _) => if *truth { "TRUE" } else { "FALSE" }.into(),
        (Value::Decimal(decimal), _) => decimal.to_string(),
        (Value::Bytes(bytes), _) => String::from_utf8_lossy(bytes).into(),
        (Value::Time(millis), DataType::Time { precision }) => {
            calendar::format_time(Timestamp::from_millis((*millis).into()), (*precision).min(3))
        }
        (_, DataType::Timestamp { precision } | DataType::TimestampLtz { precision }) => {
            wall_clock(value, zone).map(|local| calendar::format_timestamp(local, *precision)).unwrap_or_default()
        }
        (Value::Int(months), DataType::IntervalYearMonth) => {
            let (sign, months) = (if *months < 0 { '-' } else { '+' }, months.unsigned_abs());
            format!("{sign}{}-{:02}", months / 12, months % 12)
        }
        (Value::Bigint(millis), DataType::IntervalDayTime) => {
            let (sign, millis) = (if *millis < 0 { '-' } else { '+' }, millis.saturating_abs());
            format!("{sign}{} {}", millis / DAY_MS, calendar::format_time(Timestamp::from_millis(millis), 3))
        }
        (Value::Array(items), DataType::Array { element }) => {
            format!("[{}]", joined(items.iter().map(|item| to_text(item, element, zone)).collect()))
        }
        (Value::Map(entries), DataType::Map { key, value }) => {
            let entry = |(k, v): &(Value, Value)| format!("{}={}", to_text(k, key, zone), to_text(v, value, zone));
            format!("{{{}}}", joined(entries.iter().map(entry).collect()))
        }
        (Value::Row(values), DataType::Row { fields }) => {
            let texts = values.iter().zip(fields).map(|(value, field)| to_text(value, &field.data_type, zone));
            format!("({})", joined(texts.collect()))
        }
        _ => value.to_string(),
    }
}
