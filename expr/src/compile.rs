//! The compiled form of an expression.

use std::collections::HashMap;
use std::ops::Range;

use dyetrace_trace::graph::Expr;
use dyetrace_trace::{DataType, Value};

use crate::error::EvalError;
use crate::function::{self, Body, Run, Site};
use crate::is_deterministic;
use crate::typing::{is_constant, is_text};

pub(crate) enum Node {
    Field(Place),
    Constant(Value),
    /// Evaluated when first needed, so that a branch which is not taken cannot fail.
    Cached(usize, Box<Node>),
    /// AND, which a FALSE decides, or OR, which a TRUE does.
    Junction {
        decided_by: bool,
        terms: Vec<Node>,
    },
    Comparison(Box<Comparison>),
    Case(Vec<Node>),
    Coalesce(Vec<Node>),
    Call(Box<Call>),
    Invalid(EvalError),
}

/// A column, and the way to a member of it if that is a ROW.
#[derive(Clone)]
pub(crate) struct Place {
    pub column: usize,
    pub members: Vec<usize>,
}

pub(crate) struct Call {
    pub run: Run,
    pub strict: bool,
    /// Its own among the registers. Those of constant arguments are filled once.
    pub registers: Range<usize>,
    /// The other arguments, each with its register.
    pub variables: Vec<(usize, Node)>,
    pub site: Site,
}

/// Of two integers or two timestamps that need no evaluation, which most filters are.
pub(crate) struct Comparison {
    /// If the first is less, equal or greater.
    pub holds: [bool; 3],
    pub operands: [Operand; 2],
    pub of_times: bool,
    /// The same call, for values that are not what their types say.
    pub general: Node,
}

pub(crate) enum Operand {
    Field(Place),
    Constant(Ordinal),
}

/// Orders as its value does: an integer, or a timestamp's milliseconds and nanoseconds.
pub(crate) type Ordinal = (i64, u32);

/// The call as a `Comparison`, if it can be one.
fn shortcut(name: &str, args: &[Expr], general: Node) -> Node {
    use DataType::{Bigint, Int, Timestamp, TimestampLtz};
    let holds = match name {
        "=" => [false, true, false],
        "<>" => [true, false, true],
        "<" => [true, false, false],
        "<=" => [true, true, false],
        ">" => [false, false, true],
        ">=" => [false, true, true],
        _ => return general,
    };
    let [first, second] = args else { return general };
    let of_times = match (first.data_type(), second.data_type()) {
        (Int | Bigint, Int | Bigint) => false,
        (Timestamp { .. }, Timestamp { .. }) | (TimestampLtz { .. }, TimestampLtz { .. }) => true,
        _ => return general,
    };
    let operand = |expr: &Expr| match expr {
        Expr::Literal { text: Some(text), data_type } => match Value::parse(text, data_type).ok()? {
            Value::Timestamp(time) | Value::TimestampLtz(time) => Some(Operand::Constant((time.millis, time.nanos))),
            number => Some(Operand::Constant((number.as_i64()?, 0))),
        },
        _ => place_of(expr).map(Operand::Field),
    };
    match operand(first).zip(operand(second)) {
        Some(operands) => Node::Comparison(Comparison { holds, operands: operands.into(), of_times, general }.into()),
        None => general,
    }
}

/// Compiles expressions over one row, giving those that occur more than once one cache slot.
#[derive(Default)]
pub(crate) struct Compiler<'a> {
    occurrences: HashMap<&'a Expr, usize>,
    slots: HashMap<&'a Expr, usize>,
    /// The slots that hold for one row only; the others hold constants.
    pub per_row: Vec<usize>,
    /// The arguments of all calls, as they are before any has run.
    pub registers: Vec<Value>,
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
        let occurrences = self.occurrences.entry(expr).or_default();
        *occurrences += 1;
        if let Expr::Call { args, .. } = expr
            && (*occurrences == 1 || !is_deterministic(expr))
        {
            args.iter().for_each(|arg| self.count(arg));
        }
    }

    pub fn empty_cache(&self) -> Vec<Option<Value>> {
        vec![None; self.slots.len()]
    }

    pub fn compile(&mut self, expr: &'a Expr) -> Node {
        match (expr, place_of(expr)) {
            (_, Some(place)) => Node::Field(place),
            (Expr::Literal { text: Some(text), data_type }, _) => match Value::parse(text, data_type) {
                Ok(value) => Node::Constant(value),
                Err(error) => self.invalid(EvalError::Failed(error.to_string())),
            },
            (Expr::Call { function, args, .. }, _) => match shortcut(function, args, self.call(expr, function, args)) {
                quick @ Node::Comparison(_) => quick,
                node => self.cached(expr, node),
            },
            _ => Node::Constant(Value::Null),
        }
    }

    fn call(&mut self, expr: &'a Expr, name: &str, args: &'a [Expr]) -> Node {
        let Some(function) = function::find(name) else { return self.invalid(EvalError::UnknownFunction(name.into())) };
        let nodes = args.iter().map(|arg| self.compile(arg)).collect();
        match function.body {
            Body::Junction { decided_by } => Node::Junction { decided_by, terms: nodes },
            Body::Case => Node::Case(nodes),
            Body::Coalesce => Node::Coalesce(nodes),
            Body::Eager { run, strict } => {
                let (first, mut variables) = (self.registers.len(), Vec::new());
                self.registers.resize(first + args.len(), Value::Null);
                for (register, (arg, node)) in (first..).zip(args.iter().zip(nodes)) {
                    match node {
                        Node::Constant(value) => self.registers[register] = value,
                        // Decoding a text copies it.
                        Node::Field(_) if is_text(arg.data_type()) => {
                            variables.push((register, self.cached(arg, node)))
                        }
                        _ => variables.push((register, node)),
                    }
                }
                let registers = first..first + args.len();
                Node::Call(Call { run, strict, registers, variables, site: Site::new(expr) }.into())
            }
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

/// Where the column or its member is that an expression picks, if it does nothing else.
fn place_of(expr: &Expr) -> Option<Place> {
    match expr {
        Expr::Column { index, .. } => Some(Place { column: *index, members: Vec::new() }),
        Expr::Call { function, args, .. } if function == "FIELD" => {
            let [row, Expr::Literal { text: Some(member), .. }] = &args[..] else { return None };
            let mut place = place_of(row)?;
            place.members.push(member.parse().ok()?);
            Some(place)
        }
        _ => None,
    }
}
