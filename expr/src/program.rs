//! Expressions compiled once and run on binary rows, decoding only the columns that they read.

use std::ops::Range;

use dyetrace_trace::graph::Expr;
use dyetrace_trace::{Row, RowBuilder, SmallBytes, Value, field};

use crate::compile::{Compiler, Node};
use crate::eval::{Fields, Frame};
use crate::{Context, EvalError};

/// The buffers of an evaluation, kept from row to row.
struct Scratch {
    /// By column, up to the last that is read.
    spans: Vec<Range<usize>>,
    cache: Vec<Option<Value>>,
    per_row: Vec<usize>,
    registers: Vec<Value>,
}

impl Scratch {
    fn new<'a>(compiler: Compiler, exprs: impl Iterator<Item = &'a Expr>) -> Result<Self, EvalError> {
        let spans = vec![0..0; exprs.flat_map(Expr::columns).max().map_or(0, |last| last + 1)];
        let scratch =
            Self { spans, cache: compiler.empty_cache(), per_row: compiler.per_row, registers: compiler.registers };
        compiler.error.map_or(Ok(scratch), Err)
    }

    /// A column that the rows lack has an empty span, and is NULL.
    #[inline(always)]
    fn split(&mut self, [mut fields, mut then]: [&[u8]; 2]) {
        let mut end = 0;
        for span in &mut self.spans {
            if fields.is_empty() {
                fields = std::mem::take(&mut then);
            }
            let (first, rest) = field::split_first(fields).unwrap_or_default();
            (*span, fields) = (end..end + first.len(), rest);
            end = span.end;
        }
    }

    #[inline(always)]
    fn frame<'a>(&'a mut self, rows: [&'a [u8]; 2], context: &'a mut Context) -> Frame<'a> {
        self.split(rows);
        self.per_row.iter().for_each(|&slot| self.cache[slot] = None);
        let Self { spans, cache, registers, .. } = self;
        Frame { fields: Fields::Encoded { rows, spans }, cache, registers, context, losses: None }
    }
}

/// One expression.
pub struct Evaluator {
    node: Node,
    scratch: Scratch,
}

impl Evaluator {
    pub fn new(expr: &Expr) -> Result<Self, EvalError> {
        let mut compiler = Compiler::new([expr]);
        Ok(Self { node: compiler.compile(expr), scratch: Scratch::new(compiler, [expr].into_iter())? })
    }

    pub fn eval(&mut self, row: &Row, context: &mut Context) -> Result<Value, EvalError> {
        self.scratch.frame([row.bytes(), &[]], context).eval(&self.node)
    }

    /// The milliseconds of a timestamp.
    pub fn millis(&mut self, row: &Row, context: &mut Context) -> Result<Option<i64>, EvalError> {
        self.scratch.frame([row.bytes(), &[]], context).millis(&self.node)
    }

    /// Whether a condition is TRUE, and not FALSE or NULL.
    pub fn test(&mut self, row: &Row, context: &mut Context) -> Result<bool, EvalError> {
        self.test_pair(row, &Row::default(), context)
    }

    /// Tests a join's condition, in which the right row's columns follow the left's.
    pub fn test_pair(&mut self, left: &Row, right: &Row, context: &mut Context) -> Result<bool, EvalError> {
        Ok(self.scratch.frame([left.bytes(), right.bytes()], context).truth(&self.node)? == Some(true))
    }
}

/// A filter and a projection. A deterministic expression that occurs twice in them is evaluated once a row.
pub struct Program {
    filter: Option<Node>,
    outputs: Vec<Node>,
    /// How many of the outputs are the input's first columns in order, and so one copy.
    prefix: usize,
    scratch: Scratch,
    builder: RowBuilder,
}

impl Program {
    pub fn new(filter: Option<&Expr>, projection: &[Expr]) -> Result<Self, EvalError> {
        let all = || filter.into_iter().chain(projection);
        let mut compiler = Compiler::new(all());
        let is_in_place = |(at, expr): &(usize, &Expr)| matches!(expr, Expr::Column { index, .. } if index == at);
        Ok(Self {
            filter: filter.map(|filter| compiler.compile(filter)),
            outputs: projection.iter().map(|expr| compiler.compile(expr)).collect(),
            prefix: projection.iter().enumerate().take_while(is_in_place).count(),
            scratch: Scratch::new(compiler, all())?,
            builder: RowBuilder::default(),
        })
    }

    /// The projected row, or `None` where the filter is not TRUE.
    #[inline(always)]
    pub fn run(&mut self, row: &Row, context: &mut Context) -> Result<Option<Row>, EvalError> {
        let mut frame = self.scratch.frame([row.bytes(), &[]], context);
        let prefix = match frame.fields {
            Fields::Encoded { spans, .. } if !spans.last().is_some_and(Range::is_empty) => {
                &row.bytes()[..spans[..self.prefix].last().map_or(0, |span| span.end)]
            }
            _ => return Err(EvalError::Unreadable),
        };
        if let Some(filter) = &self.filter
            && frame.truth(filter)? != Some(true)
        {
            return Ok(None);
        }
        if self.prefix == self.outputs.len() && prefix.len() == row.bytes().len() {
            return Ok(Some(row.clone()));
        }
        self.builder.clear();
        for output in &self.outputs[self.prefix..] {
            frame.write(output, &mut self.builder)?;
        }
        let rest = self.builder.as_bytes();
        Ok(Some(if prefix.is_empty() { Row::from_bytes(rest) } else { SmallBytes::joined(prefix, rest).into() }))
    }
}
