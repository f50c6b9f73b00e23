//! Where Flink's results show Java's own choices.

use dyetrace_trace::{Decimal, Value};

/// `hashCode` of the object that holds a value.
pub(crate) fn hash_code(value: &Value) -> i32 {
    let fold = |bits: i64| (bits ^ (bits >> 32)) as i32;
    match value {
        Value::Boolean(truth) => {
            if *truth {
                1231
            } else {
                1237
            }
        }
        Value::Bigint(n) => fold(*n),
        Value::Float(n) => n.to_bits().cast_signed(),
        Value::Double(n) => fold(n.to_bits().cast_signed()),
        Value::Date(n) | Value::Time(n) => *n,
        Value::String(text) => {
            text.encode_utf16().fold(0, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
        }
        other => other.as_i64().unwrap_or(0) as i32,
    }
}

/// A MAP of `entries`, where a later one replaces an earlier one of its key, in the order in which Flink prints it.
pub fn hash_map(entries: Vec<(Value, Value)>) -> Value {
    let buckets = (entries.len() * 4).div_ceil(3).next_power_of_two().max(16) as u32;
    let bucket = |key: &Value| {
        let hash = hash_code(key).cast_unsigned();
        (hash ^ (hash >> 16)) % buckets
    };
    let mut entries: Vec<_> = entries.into_iter().map(|entry| (bucket(&entry.0), entry)).collect();
    entries.sort_by_key(|(bucket, _)| *bucket);
    let mut distinct: Vec<(Value, Value)> = Vec::new();
    for bucket in entries.chunk_by(|a, b| a.0 == b.0) {
        let start = distinct.len();
        for (_, (key, value)) in bucket {
            match distinct[start..].iter_mut().find(|(known, _)| known == key) {
                Some(entry) => entry.1 = value.clone(),
                None => distinct.push((key.clone(), value.clone())),
            }
        }
    }
    Value::Map(distinct.into())
}

/// A decimal in CSV or JSON: without its trailing zeros, and unless `plain` as Java writes it: 100 is `1E+2`.
pub fn stripped_decimal(decimal: Decimal, plain: bool) -> String {
    let all_digits = decimal.unscaled.unsigned_abs().to_string();
    let digits = all_digits.trim_end_matches('0');
    let exponent = all_digits.len() as i32 - 1 - i32::from(decimal.scale);
    let ends_in_zero = all_digits.len() - digits.len() > usize::from(decimal.scale);
    if plain || digits.is_empty() || (!ends_in_zero && exponent >= -6) {
        let text = decimal.to_string();
        return if decimal.scale == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').into() };
    }
    let (sign, point) = (if decimal.unscaled < 0 { "-" } else { "" }, if digits.len() > 1 { "." } else { "" });
    format!("{sign}{}{point}{}E{exponent:+}", &digits[..1], &digits[1..])
}
