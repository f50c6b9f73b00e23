//! `+ - * / %` on numbers, times and intervals.

use dyetrace_trace::graph::Expr;
use dyetrace_trace::{DataType, Timestamp, Value};

use super::Param::{Any, Number};
use super::Returns::Inferred;
use super::{Args, Function};
use crate::calendar::{self, DAY_MS};
use crate::cast::{from_wall_clock, wall_clock};
use crate::error::Outcome;
use crate::numeric::{self, Operation, digits_of, is_integer, is_numeric};
use crate::typing::{is_interval, is_temporal, wider};

pub(super) fn all() -> Vec<Function> {
    use Operation::{Add, Divide, Multiply, Remainder, Subtract};
    vec![
        Function::new("+", &[Any, Any], Inferred(|args| result_type(Add, args)), plus).requires(1),
        Function::new("-", &[Any, Any], Inferred(|args| result_type(Subtract, args)), minus).requires(1),
        Function::new("*", &[Any, Any], Inferred(|args| result_type(Multiply, args)), |a| apply(Multiply, a)),
        Function::new("/, /INT", &[Any, Any], Inferred(|args| result_type(Divide, args)), |a| apply(Divide, a)),
        Function::new("%, MOD", &[Number, Number], Inferred(|args| result_type(Remainder, args)), |a| {
            apply(Remainder, a)
        }),
    ]
}

fn result_type(operation: Operation, args: &[Expr]) -> Option<DataType> {
    use Operation::{Add, Divide, Multiply, Remainder, Subtract};
    let (a, b) = match args {
        [only] => return Some(only.data_type().clone()).filter(|only| is_numeric(only) || is_interval(only)),
        [a, b] if *a.data_type() == DataType::Null => (b.data_type(), b.data_type()),
        [a, b] if *b.data_type() == DataType::Null => (a.data_type(), a.data_type()),
        [a, b] => (a.data_type(), b.data_type()),
        _ => return None,
    };
    match (operation, digits_of(a), digits_of(b)) {
        (Remainder, Some((_, 0)), Some((_, 0))) => Some(b.clone()),
        (_, Some(p), Some(q)) if !is_integer(a) || !is_integer(b) => Some(numeric::decimal_result(operation, p, q)),
        // Here Flink's planner ranks FLOAT and DOUBLE alike, and keeps the first.
        _ if (a, b) == (&DataType::Float, &DataType::Double) => Some(DataType::Float),
        _ if is_numeric(a) && is_numeric(b) => wider(a, b),
        (Add | Subtract, ..) if is_interval(b) && (is_temporal(a) || a == b) => Some(a.clone()),
        (Add, ..) if is_interval(a) && is_temporal(b) => Some(b.clone()),
        (Multiply | Divide, ..) if is_interval(a) && is_numeric(b) => Some(a.clone()),
        (Multiply, ..) if is_numeric(a) && is_interval(b) => Some(b.clone()),
        _ => None,
    }
}

#[inline]
fn apply(operation: Operation, args: &Args) -> Outcome {
    numeric::apply(operation, args.get(0), args.get(1), args.result_type())
}

fn plus(args: &mut Args) -> Outcome {
    match args.values {
        [only] => Ok(only.clone()),
        _ if is_temporal(args.result_type()) => {
            let (time, interval) = if is_interval(args.type_of(0)) { (1, 0) } else { (0, 1) };
            shift(args, args.get(time), args.integer(interval)?, args.type_of(interval))
        }
        _ => apply(Operation::Add, args),
    }
}

fn minus(args: &mut Args) -> Outcome {
    match args.values {
        [Value::Float(n)] => Ok(Value::Float(-n)),
        [Value::Double(n)] => Ok(Value::Double(-n)),
        [only] => numeric::subtract(&Value::Int(0), only, args.result_type()),
        _ if is_temporal(args.result_type()) => {
            shift(args, args.get(0), args.integer(1)?.wrapping_neg(), args.type_of(1))
        }
        [end, start] if is_temporal(args.type_of(0)) => {
            Ok(numeric::integer(elapsed(args, start, end, args.result_type())?, args.result_type()))
        }
        _ => apply(Operation::Subtract, args),
    }
}

/// Adds months or milliseconds to a time. A TIMESTAMP_LTZ moves in UTC, whatever the session's zone.
pub(super) fn shift(args: &Args, time: &Value, amount: i64, interval: &DataType) -> Outcome {
    let utc = &jiff::tz::TimeZone::UTC;
    let start = wall_clock(time, utc).ok_or_else(|| args.mismatch())?;
    let millis = match (interval, args.result_type()) {
        (DataType::IntervalYearMonth, _) => {
            let days = calendar::add_months(start.millis.div_euclid(DAY_MS), amount);
            days.wrapping_mul(DAY_MS).wrapping_add(start.millis.rem_euclid(DAY_MS))
        }
        (_, DataType::Date) => start.millis.wrapping_add(amount - amount % DAY_MS),
        _ => start.millis.wrapping_add(amount),
    };
    let shifted = Timestamp { millis, ..start };
    Ok(match args.result_type() {
        DataType::Timestamp { .. } => Value::Timestamp(shifted),
        DataType::TimestampLtz { .. } => Value::TimestampLtz(shifted),
        other => from_wall_clock(shifted, other, utc),
    })
}

/// Whole months or milliseconds from `start` to `end`.
pub(super) fn elapsed(args: &Args, start: &Value, end: &Value, interval: &DataType) -> Outcome<i64> {
    let both_instants = matches!((start, end), (Value::TimestampLtz(_), Value::TimestampLtz(_)));
    let zone = if both_instants { &jiff::tz::TimeZone::UTC } else { &args.context.zone };
    let millis = |time| wall_clock(time, zone).map(|time| time.millis).ok_or_else(|| args.mismatch());
    let (start, end) = (millis(start)?, millis(end)?);
    if *interval != DataType::IntervalYearMonth {
        return Ok(end.wrapping_sub(start));
    }
    let split = |millis: i64| (millis.div_euclid(DAY_MS), millis.rem_euclid(DAY_MS));
    let ((first_day, first_time), (last_day, last_time)) = (split(start.min(end)), split(start.max(end)));
    let (first, last) = (calendar::Civil::from_days(first_day), calendar::Civil::from_days(last_day));
    let months = (last.year - first.year) * 12 + last.month - first.month;
    let short = (calendar::add_months(first_day, months), first_time) > (last_day, last_time);
    Ok((months - i64::from(short)) * if end < start { -1 } else { 1 })
}
