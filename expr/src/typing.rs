//! Builds typed expressions, with Flink's inference and implicit casts.

use dyetrace_trace::graph::Expr;
use dyetrace_trace::{Column, DataType, Row, Value};

use crate::cast::can_cast;
use crate::function;
use crate::numeric::{self, MAX_PRECISION, digits_of, is_integer, is_numeric};
use crate::{Context, Evaluator, TypeError};

/// A call of the operator or function `name`, in any letter case.
pub fn call(name: &str, mut args: Vec<Expr>) -> Result<Expr, TypeError> {
    let name = name.to_ascii_uppercase();
    let Some(function) = function::find(&name) else { return Err(TypeError::UnknownFunction(name)) };
    let arguments = types_of(&args);
    match function.result_type(&mut args) {
        Some(data_type) => Ok(Expr::Call { function: name, args, data_type }),
        None => Err(TypeError::Arguments { function: name, arguments }),
    }
}

pub fn cast(expr: Expr, to: &DataType) -> Result<Expr, TypeError> {
    cast_with("CAST", expr, to)
}

pub fn try_cast(expr: Expr, to: &DataType) -> Result<Expr, TypeError> {
    cast_with("TRY_CAST", expr, to)
}

fn cast_with(function: &str, expr: Expr, to: &DataType) -> Result<Expr, TypeError> {
    match expr {
        _ if expr.data_type() == to => Ok(expr),
        Expr::Literal { text: None, .. } => Ok(literal(&Value::Null, to.clone())),
        Expr::Literal { text, data_type: DataType::Char { .. } } if *to == DataType::String => {
            Ok(Expr::Literal { text, data_type: DataType::String })
        }
        _ if can_cast(expr.data_type(), to) => {
            Ok(Expr::Call { function: function.into(), args: vec![expr], data_type: to.clone() })
        }
        _ => Err(TypeError::Cast { from: expr.data_type().clone(), to: to.clone() }),
    }
}

/// A scalar, or a NULL of any type.
pub fn literal(value: &Value, data_type: DataType) -> Expr {
    Expr::Literal { text: (!value.is_null()).then(|| value.to_string()), data_type }
}

/// An argument that SQL writes bare, such as `HOUR` or `BOTH`.
pub fn keyword(word: &str) -> Expr {
    Expr::Literal { text: Some(word.to_ascii_uppercase()), data_type: DataType::String }
}

/// The value of an expression that has the same one for every row, with times in UTC.
pub fn constant(expr: &Expr) -> Option<Value> {
    if !is_constant(expr) {
        return None;
    }
    Evaluator::new(expr).ok()?.eval(&Row::default(), &mut Context::default()).ok()
}

pub(crate) fn is_constant(expr: &Expr) -> bool {
    expr.columns().is_empty() && is_deterministic(expr)
}

/// Whether equal rows give equal values. Of an unknown function that cannot be said.
pub fn is_deterministic(expr: &Expr) -> bool {
    match expr {
        Expr::Call { function, args, .. } => {
            function::find(function).is_some_and(|known| known.is_deterministic(args.len()))
                && args.iter().all(is_deterministic)
        }
        _ => true,
    }
}

/// The narrowest type that holds values of all `types`, as for the branches of a CASE or a UNION.
pub fn common_type(types: &[DataType]) -> Option<DataType> {
    types.iter().try_fold(DataType::Null, |common, next| wider(&common, next))
}

pub(crate) fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Array, Date, Decimal, Double, Float, Map, Null, Row, Time, Timestamp, TimestampLtz};
    Some(match (a, b) {
        (Null, other) | (other, Null) => other.clone(),
        _ if a == b => a.clone(),
        _ if is_text(a) && is_text(b) => DataType::String,
        (Float, other) | (other, Float) if is_integer(other) => Float,
        _ if is_numeric(a) && is_numeric(b) => match (digits_of(a), digits_of(b)) {
            (Some((p1, _)), Some((p2, _))) if is_integer(a) && is_integer(b) => if p1 > p2 { a } else { b }.clone(),
            (Some((p1, s1)), Some((p2, s2))) => {
                let whole = (p1 - s1).max(p2 - s2) as u8;
                let scale = (s1.max(s2) as u8).min(MAX_PRECISION.saturating_sub(whole));
                Decimal { precision: whole + scale, scale }
            }
            _ => Double,
        },
        (Time { precision: p }, Time { precision: q }) => Time { precision: *p.max(q) },
        (Timestamp { precision: p }, Timestamp { precision: q }) => Timestamp { precision: *p.max(q) },
        (Timestamp { precision: p } | TimestampLtz { precision: p }, TimestampLtz { precision: q })
        | (TimestampLtz { precision: p }, Timestamp { precision: q }) => TimestampLtz { precision: *p.max(q) },
        (Date, other) | (other, Date) if is_timestamp(other) => other.clone(),
        (Array { element: a }, Array { element: b }) => Array { element: wider(a, b)?.into() },
        (Map { key, value }, Map { key: other_key, value: other_value }) => {
            Map { key: wider(key, other_key)?.into(), value: wider(value, other_value)?.into() }
        }
        (Row { fields: a }, Row { fields: b }) if a.len() == b.len() => {
            let fields = a.iter().zip(b).map(|(a, b)| Some(Column::new(&a.name, wider(&a.data_type, &b.data_type)?)));
            Row { fields: fields.collect::<Option<_>>()? }
        }
        _ => return None,
    })
}

/// Whether `name` is an aggregate function.
pub fn is_aggregate(name: &str) -> bool {
    !matches!(aggregate_type(name, &[]), Err(TypeError::UnknownFunction(_)))
}

/// The result type of an aggregate function. `COUNT(*)` has no arguments.
pub fn aggregate_type(name: &str, arguments: &[DataType]) -> Result<DataType, TypeError> {
    let function = name.to_ascii_uppercase();
    let only = if let [only] = arguments { Some(only) } else { None };
    let number = |least_scale: u8| {
        only.filter(|only| is_numeric(only)).map(|only| match only {
            DataType::Decimal { .. } => numeric::decimal_type(38, numeric::scale_of(only).max(least_scale.into())),
            other => other.clone(),
        })
    };
    let result = match function.as_str() {
        "COUNT" => Some(DataType::Bigint),
        "SUM" | "$SUM0" => number(0),
        "AVG" | "STDDEV" | "STDDEV_POP" | "STDDEV_SAMP" | "VARIANCE" | "VAR_POP" | "VAR_SAMP" => number(6),
        "MIN" | "MAX" => only.filter(|only| !is_composite(only)).cloned(),
        "FIRST_VALUE" | "LAST_VALUE" | "SINGLE_VALUE" => only.cloned(),
        "LAG" | "LEAD" => arguments.first().filter(|_| arguments.len() <= 3).cloned(),
        "LISTAGG" => (matches!(arguments.len(), 1 | 2) && arguments.iter().all(is_text)).then_some(DataType::String),
        "JSON_ARRAYAGG" | "JSON_OBJECTAGG" => (!arguments.is_empty()).then_some(DataType::String),
        "ARRAY_AGG" => only.map(|only| DataType::Array { element: only.clone().into() }),
        "COLLECT" => only.map(|only| DataType::Map { key: only.clone().into(), value: DataType::Int.into() }),
        _ => return Err(TypeError::UnknownFunction(function)),
    };
    result.ok_or_else(|| TypeError::Arguments { function, arguments: arguments.to_vec() })
}

/// Casts `arg` in place.
pub(crate) fn coerce(arg: &mut Expr, to: &DataType) -> Option<()> {
    *arg = cast(std::mem::replace(arg, literal(&Value::Null, DataType::Null)), to).ok()?;
    Some(())
}

/// Casts `args` to their common type, and gives that.
pub(crate) fn unify<'a>(args: impl IntoIterator<Item = &'a mut Expr>) -> Option<DataType> {
    let args: Vec<_> = args.into_iter().collect();
    let common = args.iter().try_fold(DataType::Null, |common, arg| wider(&common, arg.data_type()))?;
    args.into_iter().try_for_each(|arg| coerce(arg, &common))?;
    Some(common)
}

pub(crate) fn types_of(args: &[Expr]) -> Vec<DataType> {
    args.iter().map(|arg| arg.data_type().clone()).collect()
}

pub(crate) fn is_text(data_type: &DataType) -> bool {
    matches!(data_type, DataType::String | DataType::Char { .. })
}

pub(crate) fn is_timestamp(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp { .. } | DataType::TimestampLtz { .. })
}

pub(crate) fn is_temporal(data_type: &DataType) -> bool {
    is_timestamp(data_type) || matches!(data_type, DataType::Date | DataType::Time { .. })
}

pub(crate) fn is_interval(data_type: &DataType) -> bool {
    matches!(data_type, DataType::IntervalDayTime | DataType::IntervalYearMonth)
}

pub(crate) fn is_composite(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Array { .. } | DataType::Map { .. } | DataType::Row { .. })
}
