//! The compiled form of an expression, and its evaluation on one row.

use std::collections::HashMap;
use std::ops::Range;

use dyetrace_trace::graph::Expr;
use dyetrace_trace::{DataType, Row, Value};

use crate::error::{EvalError, Outcome, failed};
use crate::function::{self, Args, Body, Run, Site};
use crate::inspect::{self, Loss};
use crate::typing::is_constant;
use crate::{Context, is_deterministic};

pub(crate) enum Node {
    /// A column, and the way to a member of it if that is a ROW.
    Field(usize, Vec<usize>),
    Constant(Value),
    /// Evaluated when first needed, so that a branch which is not taken cannot fail.
    Cached(usize, Box<Node>),
    /// AND, which a FALSE decides, or OR, which a TRUE does.
    Junction {
        decided_by: bool,
        terms: Vec<Node>,
    },
    /// A comparison of two integers or two timestamps that need no evaluation, which most filters are. `general` is
    /// the same call, for other values.
    Comparison {
        /// If the first is less, equal or greater.
        holds: [bool; 3],
        operands: [Operand; 2],
        general: Box<Node>,
    },
    Case(Vec<Node>),
    Coalesce(Vec<Node>),
    Call {
        run: Run,
        strict: bool,
        args: Vec<Node>,
        site: Box<Site>,
    },
    Invalid(EvalError),
}

pub(crate) enum Operand {
    Field(usize, Vec<usize>),
    Constant(Ordinal),
}

/// Orders as its value does among those of its kind: integers, or timestamps of one type.
type Ordinal = (u8, i64, u32);

#[inline]
fn ordinal(value: &Value) -> Option<Ordinal> {
    match *value {
        Value::Timestamp(time) => Some((1, time.millis, time.nanos)),
        Value::TimestampLtz(time) => Some((2, time.millis, time.nanos)),
        _ => value.as_i64().map(|number| (0, number, 0)),
    }
}

/// The call as a `Comparison`, if it can be one.
fn shortcut(name: &str, call: Node, exprs: &[Expr]) -> Node {
    let holds = match name {
        "=" => [false, true, false],
        "<>" => [true, false, true],
        "<" => [true, false, false],
        "<=" => [true, true, false],
        ">" => [false, false, true],
        ">=" => [false, true, true],
        _ => return call,
    };
    let is_ordinal = |expr: &Expr| {
        use DataType::{Bigint, Int, Timestamp, TimestampLtz};
        matches!(expr.data_type(), Int | Bigint | Timestamp { .. } | TimestampLtz { .. })
    };
    let operand = |node: &Node| match node {
        Node::Field(column, members) => Some(Operand::Field(*column, members.clone())),
        Node::Constant(value) => ordinal(value).map(Operand::Constant),
        _ => None,
    };
    match &call {
        Node::Call { args, .. }
            if let [first, second] = &args[..]
                && let (Some(first), Some(second)) = (operand(first), operand(second))
                && exprs.iter().all(is_ordinal) =>
        {
            Node::Comparison { holds, operands: [first, second], general: call.into() }
        }
        _ => call,
    }
}

/// Compiles expressions over one row, giving those that occur more than once one cache slot.
#[derive(Default)]
pub(crate) struct Compiler<'a> {
    occurrences: HashMap<&'a Expr, usize>,
    slots: HashMap<&'a Expr, usize>,
    /// The slots that hold for one row only; the others hold constants.
    pub per_row: Vec<usize>,
    /// The first reason why a node is `Invalid`.
    pub error: Option<EvalError>,
}

impl<'a> Compiler<'a> {
    pub fn new(exprs: impl IntoIterator<Item = &'a Expr>) -> Self {
        let mut compiler = Self::default();
        exprs.into_iter().for_each(|expr| compiler.count(expr));
        compiler
    }

    fn count(&mut self, expr: &'a Expr) {
        let Expr::Call { args, .. } = expr else { return };
        let occurrences = self.occurrences.entry(expr).or_default();
        *occurrences += 1;
        if *occurrences == 1 || !is_deterministic(expr) {
            args.iter().for_each(|arg| self.count(arg));
        }
    }

    pub fn empty_cache(&self) -> Vec<Option<Value>> {
        vec![None; self.slots.len()]
    }

    pub fn compile(&mut self, expr: &'a Expr) -> Node {
        if let Some((column, members)) = place_of(expr) {
            return Node::Field(column, members);
        }
        match expr {
            Expr::Column { index, .. } => Node::Field(*index, Vec::new()),
            Expr::Literal { text: None, .. } => Node::Constant(Value::Null),
            Expr::Literal { text: Some(text), data_type } => match Value::parse(text, data_type) {
                Ok(value) => Node::Constant(value),
                Err(error) => self.invalid(EvalError::Failed(error.to_string())),
            },
            Expr::Call { function, args, .. } => {
                let node = shortcut(function, self.call(expr, function, args), args);
                self.cached(expr, node)
            }
        }
    }

    fn call(&mut self, expr: &'a Expr, name: &str, args: &'a [Expr]) -> Node {
        let Some(function) = function::find(name) else { return self.invalid(EvalError::UnknownFunction(name.into())) };
        let args = args.iter().map(|arg| self.compile(arg)).collect();
        match function.body {
            Body::Junction { decided_by } => Node::Junction { decided_by, terms: args },
            Body::Case => Node::Case(args),
            Body::Coalesce => Node::Coalesce(args),
            Body::Eager { run, strict } => Node::Call { run, strict, args, site: Site::new(expr).into() },
        }
    }

    fn cached(&mut self, expr: &'a Expr, node: Node) -> Node {
        let constant = is_constant(expr);
        let repeated = self.occurrences.get(expr).is_some_and(|count| *count > 1) && is_deterministic(expr);
        if !constant && !repeated {
            return node;
        }
        let next = self.slots.len();
        let slot = *self.slots.entry(expr).or_insert(next);
        if slot == next && !constant {
            self.per_row.push(slot);
        }
        Node::Cached(slot, node.into())
    }

    fn invalid(&mut self, error: EvalError) -> Node {
        self.error.get_or_insert_with(|| error.clone());
        Node::Invalid(error)
    }
}

/// Where the member of a column is that an expression picks, if it does nothing else.
fn place_of(expr: &Expr) -> Option<(usize, Vec<usize>)> {
    let Expr::Call { function, args, .. } = expr else { return None };
    let ("FIELD", [row, Expr::Literal { text: Some(member), .. }]) = (function.as_str(), &args[..]) else {
        return None;
    };
    let (column, mut members) = match row {
        Expr::Column { index, .. } => (*index, Vec::new()),
        nested => place_of(nested)?,
    };
    members.push(member.parse().ok()?);
    Some((column, members))
}

#[derive(Clone, Copy)]
pub(crate) enum Fields<'a> {
    Decoded(&'a [Value]),
    Encoded(Encoded<'a>),
}

/// The bytes of a row, or of a join's two, of which only what is read is decoded.
#[derive(Clone, Copy)]
pub(crate) struct Encoded<'a> {
    pub rows: [&'a [u8]; 2],
    /// By column, as if the second row followed the first.
    pub spans: &'a [Range<usize>],
}

impl<'a> Encoded<'a> {
    #[inline]
    pub fn get(self, column: usize, members: &[usize]) -> Option<&'a [u8]> {
        let ([first, second], span) = (self.rows, self.spans.get(column)?);
        let in_second = || second.get(span.start.checked_sub(first.len())?..span.end - first.len());
        let field = first.get(span.clone()).or_else(in_second)?;
        members.iter().try_fold(field, |row, &member| Row::raw_member(row, member))
    }
}

impl Fields<'_> {
    #[inline]
    fn get(self, column: usize, members: &[usize]) -> Option<Value> {
        match self {
            Self::Encoded(encoded) => Some(Row::decode_field(encoded.get(column, members)?).unwrap_or_default()),
            Self::Decoded(values) => members.iter().try_fold(values.get(column)?.clone(), |row, &member| match row {
                Value::Row(members) => Some(members.get(member).cloned().unwrap_or_default()),
                Value::Null => Some(Value::Null),
                _ => None,
            }),
        }
    }
}

/// One row's evaluation.
pub(crate) struct Frame<'a> {
    pub fields: Fields<'a>,
    pub cache: &'a mut [Option<Value>],
    /// The arguments of the calls in progress.
    pub stack: &'a mut Vec<Value>,
    pub context: &'a mut Context,
    /// Set when inspecting a recorded row, which alone can hold unreadable values.
    pub losses: Option<&'a mut Vec<Loss>>,
}

impl Frame<'_> {
    #[inline]
    pub fn eval(&mut self, node: &Node) -> Outcome {
        match node {
            Node::Field(column, members) => match self.fields.get(*column, members) {
                Some(value) => Ok(value),
                None => Err(EvalError::Unreadable),
            },
            Node::Constant(value) => Ok(value.clone()),
            Node::Cached(slot, node) => self.cached(*slot, node),
            Node::Junction { decided_by, terms } => self.junction(*decided_by, terms),
            Node::Comparison { holds, operands, general } => {
                self.compare(*holds, operands).map_or_else(|| self.eval(general), |truth| Ok(Value::Boolean(truth)))
            }
            Node::Case(parts) => self.case(parts),
            Node::Coalesce(choices) => self.coalesce(choices),
            Node::Call { run, strict, args, site } => self.call(*run, *strict, args, site),
            Node::Invalid(error) => Err(error.clone()),
        }
    }

    #[inline]
    fn compare(&self, holds: [bool; 3], [first, second]: &[Operand; 2]) -> Option<bool> {
        let Fields::Encoded(encoded) = self.fields else { return None };
        let read = |operand: &Operand| match operand {
            Operand::Field(column, members) => ordinal(&Row::decode_field(encoded.get(*column, members)?)?),
            Operand::Constant(constant) => Some(*constant),
        };
        let (first, second) = (read(first)?, read(second)?);
        (first.0 == second.0).then(|| holds[(first.cmp(&second) as isize + 1) as usize])
    }

    pub fn truth(&mut self, node: &Node) -> Outcome<Option<bool>> {
        if let Node::Comparison { holds, operands, .. } = node
            && let Some(truth) = self.compare(*holds, operands)
        {
            return Ok(Some(truth));
        }
        match self.eval(node)? {
            Value::Boolean(truth) => Ok(Some(truth)),
            Value::Null => Ok(None),
            Value::Masked(_) | Value::Opaque(_) => Err(EvalError::Unreadable),
            other => failed(format!("{other} is no condition")),
        }
    }

    fn cached(&mut self, slot: usize, node: &Node) -> Outcome {
        if let Some(value) = &self.cache[slot] {
            return Ok(value.clone());
        }
        let value = self.eval(node)?;
        self.cache[slot] = Some(value.clone());
        Ok(value)
    }

    /// A term that cannot be evaluated on a recorded row does not matter if a later one decides.
    fn junction(&mut self, decided_by: bool, terms: &[Node]) -> Outcome {
        let mut undecided = Ok(Value::Boolean(!decided_by));
        for term in terms {
            match self.truth(term) {
                Ok(Some(truth)) if truth == decided_by => return Ok(Value::Boolean(truth)),
                Ok(Some(_)) => {}
                Ok(None) => undecided = undecided.and(Ok(Value::Null)),
                Err(error @ EvalError::Failed(_)) => return Err(error),
                Err(unknown) => undecided = Err(unknown),
            }
        }
        undecided
    }

    fn case(&mut self, parts: &[Node]) -> Outcome {
        let (branches, otherwise) = parts.as_chunks();
        for [condition, value] in branches {
            if self.truth(condition)? == Some(true) {
                return self.eval(value);
            }
        }
        otherwise.first().map_or(Ok(Value::Null), |value| self.eval(value))
    }

    fn coalesce(&mut self, choices: &[Node]) -> Outcome {
        let mut values = choices.iter().map(|choice| self.eval(choice));
        values.find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null))
    }

    fn call(&mut self, run: Run, strict: bool, args: &[Node], site: &Site) -> Outcome {
        let base = self.stack.len();
        let result = self.call_above(base, run, strict, args, site);
        self.stack.truncate(base);
        result
    }

    #[inline]
    fn call_above(&mut self, base: usize, run: Run, strict: bool, args: &[Node], site: &Site) -> Outcome {
        for arg in args {
            let value = self.eval(arg)?;
            self.stack.push(value);
        }
        let values = &self.stack[base..];
        if strict && values.iter().any(Value::is_null) {
            return Ok(Value::Null);
        }
        let mut args = Args { values, site, context: self.context };
        match &mut self.losses {
            None => run(&mut args),
            Some(losses) => inspect::observe(run, &mut args, losses),
        }
    }
}
