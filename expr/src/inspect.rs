//! Evaluates an expression on a recorded row, and reports where it silently lost a value.

use std::cmp::Ordering;

use dyetrace_trace::graph::Expr;
use dyetrace_trace::{DataType, Decimal, Value};

use crate::compile::{Compiler, Node};
use crate::error::Outcome;
use crate::eval::{Fields, Frame};
use crate::function::{Args, Run};
use crate::numeric::{self, Operation, Wide, is_integer};
use crate::{Context, EvalError};

#[derive(Clone, Debug, PartialEq)]
pub struct Inspection {
    pub value: Result<Value, EvalError>,
    /// In the order of evaluation, so the innermost comes first.
    pub losses: Vec<Loss>,
}

/// A subexpression whose result is not the value that it stands for.
#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    pub expr: Expr,
    pub kind: LossKind,
    pub operands: Vec<Value>,
    pub result: Value,
    /// As text, since it may fit no SQL type.
    pub true_value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossKind {
    /// Integer arithmetic went past its type's range.
    Wrapped,
    /// DECIMAL arithmetic did, and gave NULL.
    DecimalOverflow,
    /// A cast wrapped, saturated or gave NULL.
    CastOutOfRange,
    /// A cast to an integer dropped a fraction.
    CastDroppedFraction,
    /// `TRY_CAST` gave NULL.
    CastFailed,
}

/// An expression that is inspected on many rows. It may come from Flink's planner: only the parts that a row reaches
/// need to be known and readable.
pub struct Inspector {
    node: Node,
    empty_cache: Vec<Option<Value>>,
    registers: Vec<Value>,
}

impl Inspector {
    pub fn new(expr: &Expr) -> Self {
        let mut compiler = Compiler::new([expr]);
        Self { node: compiler.compile(expr), empty_cache: compiler.empty_cache(), registers: compiler.registers }
    }

    pub fn inspect(&self, fields: &[Value], context: &mut Context) -> Inspection {
        let (cache, mut losses) = (&mut self.empty_cache.clone(), Vec::new());
        let value = Frame {
            fields: Fields::Decoded(fields),
            cache,
            registers: &mut self.registers.clone(),
            context,
            losses: Some(&mut losses),
        }
        .eval(&self.node);
        let value = value.and_then(|value| if is_readable(&value) { Ok(value) } else { Err(EvalError::Unreadable) });
        Inspection { value, losses }
    }
}

/// Inspects one row.
pub fn inspect(expr: &Expr, fields: &[Value], context: &mut Context) -> Inspection {
    Inspector::new(expr).inspect(fields, context)
}

fn is_readable(value: &Value) -> bool {
    match value {
        Value::Masked(_) | Value::Opaque(_) => false,
        Value::Array(values) | Value::Row(values) => values.iter().all(is_readable),
        Value::Map(entries) => entries.iter().all(|(key, value)| is_readable(key) && is_readable(value)),
        _ => true,
    }
}

pub(crate) fn observe(run: Run, args: &mut Args, losses: &mut Vec<Loss>) -> Outcome {
    let name = args.site.name();
    if !matches!(name, "IS NULL" | "IS NOT NULL") && !args.values.iter().all(is_readable) {
        return Err(EvalError::Unreadable);
    }
    let result = run(args)?;
    let loss = match (name, args.values) {
        ("CAST" | "TRY_CAST", [value]) => cast_loss(value, &result, args.result_type()),
        _ => arithmetic_loss(name, args.values, &result, args.result_type()),
    };
    if let Some((kind, true_value)) = loss {
        let (expr, operands) = (args.site.expr.clone(), args.values.to_vec());
        losses.push(Loss { expr, kind, operands, result: result.clone(), true_value });
    }
    Ok(result)
}

fn arithmetic_loss(name: &str, operands: &[Value], result: &Value, to: &DataType) -> Option<(LossKind, String)> {
    if let ([a, b], Some(result)) = (operands, result.as_i64())
        && let (Some(a), Some(b)) = (a.as_i64(), b.as_i64())
    {
        let exact = match name {
            "+" => a.checked_add(b),
            "-" => a.checked_sub(b),
            "*" => a.checked_mul(b),
            _ => None,
        };
        // Nearly every row ends here, without the cost of wide numbers.
        if exact == Some(result) {
            return None;
        }
    }
    let zero = Decimal { unscaled: 0, scale: 0 };
    let (operation, a, b) = match (name, operands.iter().map(Value::as_decimal).collect::<Option<Vec<_>>>()?.as_slice())
    {
        ("+", &[a, b]) => (Operation::Add, a, b),
        ("-", &[a, b]) => (Operation::Subtract, a, b),
        ("*", &[a, b]) => (Operation::Multiply, a, b),
        ("/", &[a, b]) if !is_integer(to) || b.unscaled == -1 => (Operation::Divide, a, b),
        ("-", &[a]) => (Operation::Subtract, zero, a),
        ("ABS", &[a]) if a.unscaled < 0 => (Operation::Subtract, zero, a),
        _ => return None,
    };
    let exact = Wide::from(a).apply(operation, b.into(), numeric::scale_of(to))?;
    if is_integer(to) {
        let whole = exact.rescale(0, numeric::Rounding::Down)?.to_string();
        return (whole != result.to_string()).then_some((LossKind::Wrapped, whole));
    }
    result.is_null().then(|| (LossKind::DecimalOverflow, exact.to_string()))
}

fn cast_loss(value: &Value, result: &Value, to: &DataType) -> Option<(LossKind, String)> {
    let number = match value {
        Value::String(text) => Wide::parse(text.trim()).map(|wide| wide.to_value(&DataType::Double)),
        other => other.as_f64().map(|_| other.clone()),
    };
    let kind = match number {
        Some(_) if result.is_null() && numeric::is_numeric(to) => LossKind::CastOutOfRange,
        _ if result.is_null() => LossKind::CastFailed,
        Some(number) if is_integer(to) && number.compare(result) != Some(Ordering::Equal) => {
            let within_one = (number.as_f64()? - result.as_f64()?).abs() < 1.0;
            if within_one { LossKind::CastDroppedFraction } else { LossKind::CastOutOfRange }
        }
        _ => return None,
    };
    Some((kind, value.to_string()))
}
