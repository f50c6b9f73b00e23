//! Expressions compiled once and run on binary rows, decoding only the columns that they read.

use std::ops::Range;

use dyetrace_trace::graph::Expr;
use dyetrace_trace::{Row, RowBuilder, Value};

use crate::eval::{Compiler, Encoded, Fields, Frame, Node};
use crate::{Context, EvalError};

/// The buffers of an evaluation, kept from row to row.
struct Scratch {
    /// By column, up to the last that is read.
    spans: Vec<Range<usize>>,
    cache: Vec<Option<Value>>,
    per_row: Vec<usize>,
    stack: Vec<Value>,
}

impl Scratch {
    fn new<'a>(compiler: Compiler, exprs: impl Iterator<Item = &'a Expr>) -> Result<Self, EvalError> {
        let spans = vec![0..0; exprs.flat_map(Expr::columns).max().map_or(0, |last| last + 1)];
        let scratch = Self { spans, cache: compiler.empty_cache(), per_row: compiler.per_row, stack: Vec::new() };
        compiler.error.map_or(Ok(scratch), Err)
    }

    /// A column that the rows lack has an empty span, and is NULL.
    #[inline]
    fn frame<'a>(&'a mut self, left: &'a Row, right: &'a Row, context: &'a mut Context) -> (Frame<'a>, Encoded<'a>) {
        let (mut fields, mut end) = (left.raw_fields().chain(right.raw_fields()), 0);
        for span in &mut self.spans {
            *span = end..end + fields.next().map_or(0, <[u8]>::len);
            end = span.end;
        }
        self.per_row.iter().for_each(|&slot| self.cache[slot] = None);
        let encoded = Encoded { rows: [left.bytes(), right.bytes()], spans: &self.spans };
        let (cache, stack) = (&mut self.cache, &mut self.stack);
        (Frame { fields: Fields::Encoded(encoded), cache, stack, context, losses: None }, encoded)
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
        self.scratch.frame(row, &Row::default(), context).0.eval(&self.node)
    }

    /// Whether a condition is TRUE, and not FALSE or NULL.
    pub fn test(&mut self, row: &Row, context: &mut Context) -> Result<bool, EvalError> {
        self.test_pair(row, &Row::default(), context)
    }

    /// Tests a join's condition, in which the right row's columns follow the left's.
    pub fn test_pair(&mut self, left: &Row, right: &Row, context: &mut Context) -> Result<bool, EvalError> {
        Ok(matches!(self.scratch.frame(left, right, context).0.eval(&self.node)?, Value::Boolean(true)))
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
    pub fn run(&mut self, row: &Row, context: &mut Context) -> Result<Option<Row>, EvalError> {
        let no_row = Row::default();
        let (mut frame, encoded) = self.scratch.frame(row, &no_row, context);
        if encoded.spans.last().is_some_and(Range::is_empty) {
            return Err(EvalError::Unreadable);
        }
        if let Some(filter) = &self.filter
            && frame.truth(filter)? != Some(true)
        {
            return Ok(None);
        }
        let prefix = &row.bytes()[..encoded.spans[..self.prefix].last().map_or(0, |span| span.end)];
        if self.prefix == self.outputs.len() && prefix.len() == row.bytes().len() {
            return Ok(Some(row.clone()));
        }
        self.builder.clear();
        self.builder.push_raw(prefix);
        for output in &self.outputs[self.prefix..] {
            match output {
                Node::Field(column, members) if let Some(field) = encoded.get(*column, members) => {
                    self.builder.push_raw(field);
                }
                computed => self.builder.push(&frame.eval(computed)?),
            }
        }
        Ok(Some(self.builder.finish()))
    }
}
