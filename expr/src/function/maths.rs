//! Rounding, powers and trigonometry.

use std::f64::consts;

use dyetrace_trace::DataType::{self, Double};
use dyetrace_trace::Value;
use dyetrace_trace::graph::Expr;

use super::Param::{Any, Integer, Number, Text};
use super::Returns::Inferred;
use super::{Args, Function, first_type, time};
use crate::constant;
use crate::error::Outcome;
use crate::numeric::{self, MAX_PRECISION, Rounding, Wide, is_numeric};
use crate::typing::is_temporal;

pub(super) fn all() -> Vec<Function> {
    let unary = |name, run| Function::new(name, &[Number], Double, run);
    let binary = |name, run| Function::new(name, &[Number, Number], Double, run);
    let to_digits = |name, run| Function::new(name, &[Number, Integer], Inferred(rounded_type), run).requires(1);
    let to_whole = |name, run| Function::new(name, &[Any, Text], Inferred(whole_type), run).requires(1);
    vec![
        Function::new("ABS", &[Number], Inferred(first_type), absolute),
        Function::new("SIGN", &[Number], Inferred(first_type), sign),
        to_digits("ROUND", |a| round(a, a.integer_or(1, 0)?, Rounding::HalfUp)),
        to_digits("TRUNCATE", |a| round(a, a.integer_or(1, 0)?, Rounding::Down)),
        to_whole("FLOOR", |a| whole(a, Rounding::Floor, f64::floor)),
        to_whole("CEIL, CEILING", |a| whole(a, Rounding::Ceiling, f64::ceil)),
        binary("POWER, POW", |a| Ok(Value::Double(a.double(0)?.powf(a.double(1)?)))),
        binary("ATAN2", |a| Ok(Value::Double(a.double(0)?.atan2(a.double(1)?)))),
        binary("LOG", logarithm).requires(1),
        unary("SQRT", |a| of(a, f64::sqrt)),
        unary("EXP", |a| of(a, f64::exp)),
        unary("LN", |a| of(a, f64::ln)),
        unary("LOG2", |a| of(a, |x| x.ln() / consts::LN_2)),
        unary("LOG10", |a| of(a, f64::log10)),
        unary("SIN", |a| of(a, f64::sin)),
        unary("COS", |a| of(a, f64::cos)),
        unary("TAN", |a| of(a, f64::tan)),
        unary("COT", |a| of(a, |x| 1.0 / x.tan())),
        unary("ASIN", |a| of(a, f64::asin)),
        unary("ACOS", |a| of(a, f64::acos)),
        unary("ATAN", |a| of(a, f64::atan)),
        unary("SINH", |a| of(a, f64::sinh)),
        unary("COSH", |a| of(a, f64::cosh)),
        unary("TANH", |a| of(a, f64::tanh)),
        unary("DEGREES", |a| of(a, f64::to_degrees)),
        unary("RADIANS", |a| of(a, f64::to_radians)),
        Function::new("PI", &[], Double, |_| Ok(Value::Double(consts::PI))),
        Function::new("E", &[], Double, |_| Ok(Value::Double(consts::E))),
    ]
}

fn of(args: &Args, function: fn(f64) -> f64) -> Outcome {
    Ok(Value::Double(function(args.double(0)?)))
}

fn logarithm(args: &mut Args) -> Outcome {
    match args.values {
        [_] => of(args, f64::ln),
        _ => Ok(Value::Double(args.double(1)?.ln() / args.double(0)?.ln())),
    }
}

fn absolute(args: &mut Args) -> Outcome {
    match args.get(0) {
        Value::Float(n) => Ok(Value::Float(n.abs())),
        Value::Double(n) => Ok(Value::Double(n.abs())),
        negative if args.double(0)? < 0.0 => numeric::subtract(&Value::Int(0), negative, args.result_type()),
        other => Ok(other.clone()),
    }
}

fn sign(args: &mut Args) -> Outcome {
    let number = args.double(0)?;
    Ok(numeric::convert(&Value::Double(if number == 0.0 { number } else { number.signum() }), args.result_type()))
}

fn rounded_type(args: &mut [Expr]) -> Option<DataType> {
    let digits = args.get(1).map_or(Some(0), |digits| constant(digits)?.as_i64());
    match (first_type(args)?, digits) {
        (DataType::Decimal { precision, scale }, Some(digits)) if digits < scale.into() => {
            let kept = digits.max(0) as u8;
            Some(DataType::Decimal { precision: (precision + 1 - scale + kept).min(MAX_PRECISION), scale: kept })
        }
        (other, _) => Some(other),
    }
}

fn round(args: &Args, digits: i64, rounding: Rounding) -> Outcome {
    let value = args.get(0);
    let number = value.as_decimal().map(Wide::from).or_else(|| Wide::from_double(value.as_f64()?));
    let rounded = number.and_then(|number| number.round(digits.clamp(-400, 400) as i32, rounding));
    Ok(rounded.map_or_else(|| value.clone(), |rounded| rounded.to_value(args.result_type())))
}

fn whole_type(args: &mut [Expr]) -> Option<DataType> {
    match (args.first()?.data_type(), args.get(1)) {
        (&DataType::Decimal { precision, .. }, None) => Some(DataType::Decimal { precision, scale: 0 }),
        (number, None) => is_numeric(number).then(|| number.clone()),
        (moment, Some(unit)) => time::unit_of(unit).filter(|_| is_temporal(moment)).map(|_| moment.clone()),
    }
}

fn whole(args: &Args, rounding: Rounding, of_double: fn(f64) -> f64) -> Outcome {
    match args.values {
        [_, _] => time::round(args, rounding == Rounding::Ceiling),
        [Value::Float(_) | Value::Double(_)] => Ok(numeric::convert(&of(args, of_double)?, args.result_type())),
        _ => round(args, 0, rounding),
    }
}
