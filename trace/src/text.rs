//! Values as Flink prints them, and read back from that form or from what a person types.

use std::fmt::{self, Display, Formatter, LowerExp};

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;

use crate::{DataType, Decimal, Timestamp, Value};

const DAY_MS: i64 = 86_400_000;

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Boolean(b) => write!(f, "{b}"),
            Self::Tinyint(n) => write!(f, "{n}"),
            Self::Smallint(n) => write!(f, "{n}"),
            Self::Int(n) => write!(f, "{n}"),
            Self::Bigint(n) => write!(f, "{n}"),
            Self::Float(n) => java_float(f, *n, f32::MANTISSA_DIGITS),
            Self::Double(n) => java_float(f, *n, f64::MANTISSA_DIGITS),
            Self::Decimal(decimal) => java_decimal(f, *decimal),
            Self::String(text) | Self::Opaque(text) => f.write_str(text),
            Self::Bytes(bytes) => list(f, "[", bytes.iter().map(|byte| *byte as i8), "]"),
            Self::Date(days) => date(f, (*days).into()),
            Self::Time(millis) => time_of_day(f, (*millis).into(), 0, false),
            Self::Timestamp(time) => date_time(f, *time, false),
            Self::TimestampLtz(time) => date_time(f, *time, true).and_then(|()| f.write_str("Z")),
            Self::Array(values) => list(f, "[", values.iter(), "]"),
            Self::Map(entries) => list(f, "{", entries.iter().map(|(key, value)| format!("{key}={value}")), "}"),
            Self::Row(values) => list(f, "+I[", values.iter(), "]"),
            Self::Masked(hash) => write!(f, "#{hash:016x}"),
        }
    }
}

impl Display for Decimal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let scale = usize::from(self.scale);
        let digits = format!("{:0width$}", self.unscaled.unsigned_abs(), width = scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        let sign = if self.unscaled < 0 { "-" } else { "" };
        write!(f, "{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" })
    }
}

fn list(f: &mut Formatter<'_>, open: &str, items: impl Iterator<Item: Display>, close: &str) -> fmt::Result {
    f.write_str(open)?;
    for (index, item) in items.enumerate() {
        write!(f, "{}{item}", if index > 0 { ", " } else { "" })?;
    }
    f.write_str(close)
}

/// Below a millionth Java writes an exponent, also for zero: `0E-10`.
fn java_decimal(f: &mut Formatter<'_>, decimal: Decimal) -> fmt::Result {
    let scale = decimal.unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as u8;
    match decimal.scale.saturating_sub(scale) {
        ..=6 => write!(f, "{decimal}"),
        exponent => write!(f, "{}E-{exponent}", Decimal { scale, ..decimal }),
    }
}

/// Java before 19 writes a whole number below 2^63 with more digits than the fewest that identify it.
fn java_whole_number(n: f64, mantissa_bits: u32) -> Option<String> {
    let whole = Some(n.abs()).filter(|n| n.fract() == 0.0 && *n < 2f64.powi(63))? as u64;
    let noise = 10u64.pow((1u64 << whole.ilog2().saturating_sub(mantissa_bits + 1)).ilog10());
    Some(format!("{}{:e}", if n < 0.0 { "-" } else { "" }, (whole + noise / 2) / noise * noise))
}

fn java_float<F: Copy + Into<f64> + Display + LowerExp>(f: &mut Formatter<'_>, n: F, bits: u32) -> fmt::Result {
    let wide: f64 = n.into();
    let with_point = |digits: &str| if digits.contains('.') { digits.to_owned() } else { format!("{digits}.0") };
    if wide.is_nan() {
        f.write_str("NaN")
    } else if wide.is_infinite() {
        f.write_str(if wide > 0.0 { "Infinity" } else { "-Infinity" })
    } else if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        f.write_str(&with_point(&n.to_string()))
    } else {
        let scientific = java_whole_number(wide, bits).unwrap_or_else(|| format!("{n:e}"));
        let (mantissa, exponent) = scientific.split_once('e').ok_or(fmt::Error)?;
        write!(f, "{}E{exponent}", with_point(mantissa))
    }
}

fn date(f: &mut Formatter<'_>, days: i64) -> fmt::Result {
    // The calendar repeats every 400 years, which carries dates beyond the years that jiff handles.
    const ERA_DAYS: i64 = 146_097;
    let instant = jiff::Timestamp::from_second(days.rem_euclid(ERA_DAYS) * 86_400).map_err(|_| fmt::Error)?;
    let date = Offset::UTC.to_datetime(instant).date();
    let year = i64::from(date.year()) + days.div_euclid(ERA_DAYS) * 400;
    let sign = match year {
        ..0 => "-",
        0..=9999 => "",
        _ => "+",
    };
    write!(f, "{sign}{:04}-{:02}-{:02}", year.abs(), date.month(), date.day())
}

fn date_time(f: &mut Formatter<'_>, time: Timestamp, always_seconds: bool) -> fmt::Result {
    date(f, time.millis.div_euclid(DAY_MS))?;
    f.write_str("T")?;
    time_of_day(f, time.millis.rem_euclid(DAY_MS), time.nanos, always_seconds)
}

fn time_of_day(f: &mut Formatter<'_>, millis: i64, nanos: u32, always_seconds: bool) -> fmt::Result {
    let (second, fraction) = (millis / 1000 % 60, millis % 1000 * 1_000_000 + i64::from(nanos));
    write!(f, "{:02}:{:02}", millis / 3_600_000, millis / 60_000 % 60)?;
    if always_seconds || second != 0 || fraction != 0 {
        write!(f, ":{second:02}")?;
    }
    match fraction {
        0 => Ok(()),
        _ if fraction % 1_000_000 == 0 => write!(f, ".{:03}", fraction / 1_000_000),
        _ if fraction % 1000 == 0 => write!(f, ".{:06}", fraction / 1000),
        _ => write!(f, ".{fraction:09}"),
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a value of type {data_type}")]
pub struct ParseValueError {
    pub text: String,
    pub data_type: DataType,
}

impl Value {
    /// Reads a scalar as `Display` writes it or as a person types it. A decimal takes its type's scale where that
    /// loses nothing, and a TIMESTAMP_LTZ without an offset is in UTC.
    pub fn parse(text: &str, data_type: &DataType) -> Result<Self, ParseValueError> {
        parse_scalar(text, data_type).ok_or_else(|| ParseValueError { text: text.into(), data_type: data_type.clone() })
    }
}

fn parse_scalar(text: &str, data_type: &DataType) -> Option<Value> {
    let trimmed = text.trim();
    Some(match data_type {
        DataType::String | DataType::Char { .. } => Value::string(text),
        DataType::Opaque { .. } => Value::Opaque(text.into()),
        DataType::Boolean => Value::Boolean(trimmed.to_ascii_lowercase().parse().ok()?),
        DataType::Tinyint => Value::Tinyint(trimmed.parse().ok()?),
        DataType::Smallint => Value::Smallint(trimmed.parse().ok()?),
        DataType::Int | DataType::IntervalYearMonth => Value::Int(trimmed.parse().ok()?),
        DataType::Bigint | DataType::IntervalDayTime => Value::Bigint(trimmed.parse().ok()?),
        DataType::Float => Value::Float(trimmed.parse().ok()?),
        DataType::Double => Value::Double(trimmed.parse().ok()?),
        DataType::Decimal { scale, .. } => Value::Decimal(parse_decimal(trimmed, *scale)?),
        DataType::Bytes => {
            let items = trimmed.strip_prefix('[')?.strip_suffix(']')?.split_terminator(',');
            Value::Bytes(items.map(|item| item.trim().parse().ok().map(i8::cast_unsigned)).collect::<Option<_>>()?)
        }
        DataType::Date => Value::Date((utc(trimmed.parse::<Date>().ok()?.into())?.millis / DAY_MS) as i32),
        DataType::Time { .. } => Value::Time(millis_of_day(trimmed.parse().ok()?) as i32),
        DataType::Timestamp { .. } => Value::Timestamp(utc(trimmed.parse().ok()?)?),
        DataType::TimestampLtz { .. } => Value::TimestampLtz(match trimmed.parse::<jiff::Timestamp>() {
            Ok(instant) => utc(Offset::UTC.to_datetime(instant))?,
            Err(_) => utc(trimmed.parse().ok()?)?,
        }),
        DataType::Null | DataType::Array { .. } | DataType::Map { .. } | DataType::Row { .. } => return None,
    })
}

fn parse_decimal(text: &str, scale: u8) -> Option<Decimal> {
    if let Some((mantissa, exponent)) = text.split_once("E-") {
        let exponent: u8 = exponent.parse().ok()?;
        let mantissa = parse_decimal(mantissa, scale.saturating_sub(exponent))?;
        return Some(Decimal { scale: mantissa.scale.checked_add(exponent)?, ..mantissa });
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if !text.bytes().any(|byte| byte.is_ascii_digit()) || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let fraction = format!("{:0<width$}", fraction.trim_end_matches('0'), width = scale.into());
    Some(Decimal { unscaled: format!("{whole}{fraction}").parse().ok()?, scale: fraction.len().try_into().ok()? })
}

fn millis_of_day(time: Time) -> i64 {
    ((i64::from(time.hour()) * 60 + i64::from(time.minute())) * 60 + i64::from(time.second())) * 1000
        + i64::from(time.millisecond())
}

fn utc(time: DateTime) -> Option<Timestamp> {
    let days = time.date().duration_since(Date::constant(1970, 1, 1)).as_secs() / 86_400;
    let nanos = u32::try_from(time.subsec_nanosecond() % 1_000_000).ok()?;
    Some(Timestamp { millis: days * DAY_MS + millis_of_day(time.time()), nanos })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_text_prints_as_flink_does() {
        let timestamp = DataType::Timestamp { precision: 9 };
        let decimal = DataType::Decimal { precision: 10, scale: 2 };
        for (typed, data_type, printed) in [
            ("2013-03-08 14:00", &timestamp, "2013-03-08T14:00"),
            ("2013-03-08T14:00:00", &timestamp, "2013-03-08T14:00"),
            ("1969-12-31 23:59:59.0001", &timestamp, "1969-12-31T23:59:59.000100"),
            ("9999-12-31 23:59:59.999", &timestamp, "9999-12-31T23:59:59.999"),
            ("2013-03-08 15:00+01:00", &DataType::TimestampLtz { precision: 3 }, "2013-03-08T14:00:00Z"),
            ("1600-02-29", &DataType::Date, "1600-02-29"),
            ("07:05:00", &DataType::Time { precision: 0 }, "07:05"),
            ("-.5", &decimal, "-0.50"),
            ("1.2340", &decimal, "1.234"),
            ("0", &DataType::Decimal { precision: 38, scale: 18 }, "0E-18"),
            ("-0.00000012", &DataType::Decimal { precision: 38, scale: 9 }, "-1.20E-7"),
            ("3e10", &DataType::Float, "3.0000001E10"),
            ("10000000", &DataType::Double, "1.0E7"),
            ("0.001", &DataType::Double, "0.001"),
            ("3", &DataType::Float, "3.0"),
            ("[1,-2]", &DataType::Bytes, "[1, -2]"),
        ] {
            let value = Value::parse(typed, data_type).unwrap();
            assert_eq!(value.to_string(), printed);
            assert_eq!(Value::parse(printed, data_type), Ok(value));
        }
        assert!(Value::parse(".", &decimal).is_err());
    }
}
