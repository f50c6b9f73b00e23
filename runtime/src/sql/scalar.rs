//! Building and rewriting typed expressions.

use dyetrace_expr::TypeError;
use dyetrace_trace::graph::Expr;
use dyetrace_trace::{Column, DataType};

use super::error::{Result, SqlError, suggestion};
use super::syntax::{Location, MAX_NESTING};

/// Spelling out a `CASE`, a computed column or a view copies expressions, which could otherwise double without end.
pub const MAX_TERMS: usize = 50_000;

pub fn literal(text: impl ToString, data_type: DataType) -> Expr {
    Expr::Literal { text: Some(text.to_string()), data_type }
}

pub fn null(data_type: DataType) -> Expr {
    Expr::Literal { text: None, data_type }
}

pub fn boolean(value: bool) -> Expr {
    literal(value, DataType::Boolean)
}

pub fn integer(value: i32) -> Expr {
    literal(value, DataType::Int)
}

pub fn column(columns: &[Column], index: usize) -> Expr {
    Expr::Column { index, data_type: columns[index].data_type.clone() }
}

pub fn all_columns(columns: &[Column]) -> Vec<Expr> {
    (0..columns.len()).map(|index| column(columns, index)).collect()
}

/// A call whose arguments are known to fit.
pub fn predicate(function: &str, args: Vec<Expr>) -> Expr {
    Expr::Call { function: function.into(), args, data_type: DataType::Boolean }
}

pub fn call(at: Location, function: &str, args: Vec<Expr>) -> Result<Expr> {
    dyetrace_expr::call(function, args).map_err(|error| type_error(at, &error))
}

pub fn cast(at: Location, value: Expr, to: &DataType) -> Result<Expr> {
    dyetrace_expr::cast(value, to).map_err(|error| type_error(at, &error))
}

pub fn type_error(at: Location, error: &TypeError) -> SqlError {
    let advice = match error {
        TypeError::UnknownFunction(name) => {
            format!(
                " by the embedded engine; try `--engine flink`{}",
                suggestion(name, dyetrace_expr::function_names())
            )
        }
        _ => String::new(),
    };
    SqlError::new(at, format!("{error}{advice}"))
}

pub fn as_column(expr: &Expr) -> Option<usize> {
    match expr {
        Expr::Column { index, .. } => Some(*index),
        _ => None,
    }
}

pub fn as_call(expr: &Expr) -> Option<(&str, &[Expr])> {
    match expr {
        Expr::Call { function, args, .. } => Some((function, args)),
        _ => None,
    }
}

/// Replaces, from the top down, each part for which `replace` has something.
pub fn rewrite(expr: &Expr, replace: &mut impl FnMut(&Expr) -> Option<Expr>) -> Expr {
    replace(expr).unwrap_or_else(|| match expr {
        Expr::Call { function, args, data_type } => Expr::Call {
            function: function.clone(),
            args: args.iter().map(|arg| rewrite(arg, replace)).collect(),
            data_type: data_type.clone(),
        },
        leaf => leaf.clone(),
    })
}

pub fn renumber(expr: &Expr, new_index: impl Fn(usize) -> usize) -> Expr {
    rewrite(expr, &mut |part| {
        as_column(part).map(|index| Expr::Column { index: new_index(index), data_type: part.data_type().clone() })
    })
}

/// Turns an expression over a projection's output into one over its input. A subquery's outer columns stay.
pub fn substitute(expr: &Expr, projection: &[Expr]) -> Expr {
    rewrite(expr, &mut |part| projection.get(as_column(part)?).cloned())
}

/// Whether `expr` would stay within the limits if each column became its expression in `projection`.
pub fn fits(expr: &Expr, projection: &[Expr]) -> bool {
    fn measure(expr: &Expr, projection: &[Expr]) -> (usize, usize) {
        match expr {
            Expr::Column { index, .. } if *index < projection.len() => measure(&projection[*index], &[]),
            Expr::Call { args, .. } => {
                let parts = args.iter().map(|arg| measure(arg, projection));
                parts.fold((1, 1), |(depth, terms), part| (depth.max(part.0 + 1), terms + part.1))
            }
            _ => (0, 1),
        }
    }
    let (depth, terms) = measure(expr, projection);
    depth <= MAX_NESTING && terms <= MAX_TERMS
}

/// The terms that must all be true, with `BETWEEN` as its two comparisons.
pub fn conjuncts(condition: Option<&Expr>) -> Vec<Expr> {
    let terms = condition.into_iter().flat_map(Expr::conjuncts).filter(|term| **term != boolean(true));
    let split = terms.flat_map(|term| match as_call(term) {
        Some(("BETWEEN", [value, low, high])) => {
            vec![predicate(">=", vec![value.clone(), low.clone()]), predicate("<=", vec![value.clone(), high.clone()])]
        }
        _ => vec![term.clone()],
    });
    split.collect()
}

pub fn conjunction(mut terms: Vec<Expr>) -> Option<Expr> {
    if terms.len() > 1 { Some(predicate("AND", terms)) } else { terms.pop() }
}

/// The position of `item`, which is added if it is new.
pub fn intern<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

/// The comparison that means the same with its operands swapped.
pub fn mirrored(comparison: &str) -> &str {
    match comparison {
        "<" => ">",
        "<=" => ">=",
        ">" => "<",
        ">=" => "<=",
        other => other,
    }
}

/// The milliseconds of a constant interval of days or less.
pub fn interval_ms(expr: &Expr) -> Option<i64> {
    dyetrace_expr::constant(expr).filter(|_| *expr.data_type() == DataType::IntervalDayTime)?.as_i64()
}

/// Reads `time ± interval ± ...` as the time and a number of milliseconds.
pub fn offset_time(expr: &Expr) -> (&Expr, i64) {
    let step = match as_call(expr) {
        Some(("+", [a, b])) => interval_ms(b).map(|ms| (a, ms)).or_else(|| Some((b, interval_ms(a)?))),
        Some(("-", [a, b])) => interval_ms(b).map(|ms| (a, ms.saturating_neg())),
        _ => None,
    };
    step.map_or((expr, 0), |(inner, ms)| {
        let (time, offset) = offset_time(inner);
        (time, offset.saturating_add(ms))
    })
}
