//! Numbers, strings, dates and intervals, with the types that Flink gives them.

use dyetrace_trace::graph::Expr;
use dyetrace_trace::{DataType, Value};
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use crate::sql::error::{Result, fail};
use crate::sql::scalar::{boolean, literal, null};

const DAY_MS: i64 = 86_400_000;
/// Each unit in months or in milliseconds, from the longest down.
const YEAR_MONTH: [(&str, i64); 3] = [("YEAR", 12), ("QUARTER", 3), ("MONTH", 1)];
const DAY_TIME: [(&str, i64); 5] =
    [("WEEK", 7 * DAY_MS), ("DAY", DAY_MS), ("HOUR", 3_600_000), ("MINUTE", 60_000), ("SECOND", 1000)];

impl Cursor {
    /// `None`, with nothing consumed, if no literal comes next.
    pub fn literal(&mut self) -> Result<Option<Expr>> {
        let at = self.at();
        let parsed = match (self.peek(0).clone(), self.peek(1).clone()) {
            (Token::Number(digits, _), _) => number(&digits),
            (Token::Minus, Token::Number(digits, _)) => {
                self.advance();
                number(&format!("-{digits}"))
            }
            (Token::HexStringLiteral(digits), _) => bytes(&digits),
            (Token::SingleQuotedString(_) | Token::UnicodeStringLiteral(_) | Token::NationalStringLiteral(_), _) => {
                let text = self.string()?;
                let length = text.chars().count() as u32;
                return Ok(Some(literal(text, DataType::Char { length })));
            }
            (_, Token::SingleQuotedString(_) | Token::Minus | Token::Plus) if self.accept("INTERVAL") => {
                return self.interval().map(Some);
            }
            (_, Token::SingleQuotedString(text)) => match self.accept_any(&["DATE", "TIME", "TIMESTAMP"]) {
                Some(kind) => temporal(kind, &text),
                None => return Ok(self.word_literal()),
            },
            _ => return Ok(self.word_literal()),
        };
        self.advance();
        parsed.map(Some).or_else(|message| fail(at, message))
    }

    fn word_literal(&mut self) -> Option<Expr> {
        Some(match self.accept_any(&["TRUE", "FALSE", "NULL"])? {
            "NULL" => null(DataType::Null),
            word => boolean(word == "TRUE"),
        })
    }

    fn interval(&mut self) -> Result<Expr> {
        let negated = !self.accept_token(&Token::Plus) && self.accept_token(&Token::Minus);
        let (at, text) = (self.at(), self.string()?);
        let months = YEAR_MONTH.iter().any(|(unit, _)| self.sees_unit(unit));
        let units: &[_] = if months { &YEAR_MONTH } else { &DAY_TIME };
        let first = self.interval_unit(units)?;
        let last = if self.accept("TO") { first + self.interval_unit(&units[first..])? } else { first };
        let spanned = units[first..=last].iter().filter(|(unit, _)| first == last || *unit != "QUARTER");
        let sizes: Vec<i64> = spanned.map(|(_, size)| *size).collect();
        let Some(amount) = interval_amount(text.trim(), &sizes).filter(|n| !months || i32::try_from(*n).is_ok()) else {
            return fail(at, format!("{text:?} is not a valid interval of this unit"));
        };
        let data_type = if months { DataType::IntervalYearMonth } else { DataType::IntervalDayTime };
        Ok(literal(if negated { -amount } else { amount }, data_type))
    }

    fn sees_unit(&self, unit: &str) -> bool {
        self.sees(unit) || self.sees(&format!("{unit}S"))
    }

    fn interval_unit(&mut self, units: &[(&str, i64)]) -> Result<usize> {
        let Some(index) = units.iter().position(|(unit, _)| self.sees_unit(unit)) else {
            return self.expected("a unit from YEAR to SECOND");
        };
        self.advance();
        if self.peek(0) == &Token::LParen {
            self.parenthesized(|cursor| cursor.list(Self::whole_number::<u8>))?;
        }
        Ok(index)
    }
}

/// Reads `1 02:30:00.5` and the like, given the size of each field's unit.
fn interval_amount(text: &str, sizes: &[i64]) -> Option<i64> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text.trim_start_matches('+')), |rest| (-1, rest));
    let (whole, mut total) = match text.split_once('.') {
        Some((whole, fraction)) if sizes.last() == Some(&1000) && fraction.bytes().all(|b| b.is_ascii_digit()) => {
            (whole, format!("{fraction:0<3}")[..3].parse::<i64>().ok()?)
        }
        _ => (text, 0),
    };
    let fields: Vec<&str> = whole.split([' ', ':', '-']).collect();
    if fields.len() != sizes.len() {
        return None;
    }
    for (field, size) in fields.iter().zip(sizes) {
        total = i64::from(field.parse::<u32>().ok()?).checked_mul(*size)?.checked_add(total)?;
    }
    Some(sign * total)
}

fn number(text: &str) -> std::result::Result<Expr, String> {
    let (whole, fraction) = text.trim_start_matches('-').split_once('.').unwrap_or((text.trim_start_matches('-'), ""));
    let data_type = if text.contains(['e', 'E']) {
        DataType::Double
    } else if text.parse::<i32>().is_ok() {
        DataType::Int
    } else if text.parse::<i64>().is_ok() {
        DataType::Bigint
    } else {
        // A lone zero before the point counts as a digit: 0.5 is DECIMAL(2, 1).
        let precision = whole.trim_start_matches('0').len().max(whole.len().min(1)) + fraction.len();
        if precision > 38 {
            return Err(format!("the number {text} has more than 38 digits"));
        }
        DataType::Decimal { precision: precision as u8, scale: fraction.len() as u8 }
    };
    checked(text, data_type)
}

fn bytes(digits: &str) -> std::result::Result<Expr, String> {
    let byte = |start: usize| u8::from_str_radix(digits.get(start..start + 2)?, 16).ok();
    let bytes: Option<_> = (0..digits.len()).step_by(2).map(byte).collect();
    let bytes = bytes.ok_or("a binary string takes pairs of hexadecimal digits")?;
    Ok(literal(Value::Bytes(bytes), DataType::Bytes))
}

fn temporal(kind: &str, text: &str) -> std::result::Result<Expr, String> {
    let precision = text.split_once('.').map_or(0, |(_, fraction)| fraction.len().min(9) as u8);
    let data_type = match kind {
        "DATE" => DataType::Date,
        "TIME" => DataType::Time { precision },
        _ => DataType::Timestamp { precision },
    };
    checked(text, data_type)
}

fn checked(text: &str, data_type: DataType) -> std::result::Result<Expr, String> {
    let value = Value::parse(text, &data_type).map_err(|error| error.to_string())?;
    Ok(literal(value, data_type))
}
