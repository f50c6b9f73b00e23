//! Expressions compiled once and run on binary rows, decoding only the columns that they read.

use std::ops::Range;

use dyetrace_trace::graph::Expr;
use dyetrace_trace::{Row, RowBuilder, Value};

use crate::eval::{Compiler, Frame, Node};
use crate::{Context, EvalError};

/// The buffers of an evaluation, kept from row to row.
struct Scratch {
    /// Indexed by column; only those that are read are current.
    fields: Vec<Value>,
    cache: Vec<Option<Value>>,
    per_row: Vec<usize>,
    stack: Vec<Value>,
}

impl Scratch {
    fn new(compiler: Compiler, width: usize) -> Result<Self, EvalError> {
        let cache = compiler.empty_cache();
        let scratch = Self { fields: vec![Value::Null; width], cache, per_row: compiler.per_row, stack: Vec::new() };
        compiler.error.map_or(Ok(scratch), Err)
    }

    fn forget_row(&mut self) {
        self.per_row.iter().for_each(|&slot| self.cache[slot] = None);
    }

    fn decode(&mut self, column: usize, field: Option<&[u8]>) {
        self.fields[column] = field.and_then(Row::decode_field).unwrap_or_default();
    }

    fn frame<'a>(&'a mut self, context: &'a mut Context) -> Frame<'a> {
        Frame { fields: &self.fields, cache: &mut self.cache, stack: &mut self.stack, context, losses: None }
    }
}

fn columns_of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<usize> {
    let mut columns: Vec<_> = exprs.into_iter().flat_map(Expr::columns).collect();
    columns.sort_unstable();
    columns.dedup();
    columns
}

fn width(columns: &[usize]) -> usize {
    columns.last().map_or(0, |last| last + 1)
}

/// One expression.
pub struct Evaluator {
    node: Node,
    columns: Vec<usize>,
    scratch: Scratch,
}

impl Evaluator {
    pub fn new(expr: &Expr) -> Result<Self, EvalError> {
        let (mut compiler, columns) = (Compiler::new([expr]), expr.columns());
        let node = compiler.compile(expr);
        Ok(Self { node, scratch: Scratch::new(compiler, width(&columns))?, columns })
    }

    pub fn eval(&mut self, row: &Row, context: &mut Context) -> Result<Value, EvalError> {
        self.eval_fields(row.raw_fields(), context)
    }

    /// Whether a condition is TRUE, and not FALSE or NULL.
    pub fn test(&mut self, row: &Row, context: &mut Context) -> Result<bool, EvalError> {
        Ok(self.eval(row, context)? == Value::Boolean(true))
    }

    /// Tests a join's condition, in which the right row's columns follow the left's.
    pub fn test_pair(&mut self, left: &Row, right: &Row, context: &mut Context) -> Result<bool, EvalError> {
        Ok(self.eval_fields(left.raw_fields().chain(right.raw_fields()), context)? == Value::Boolean(true))
    }

    fn eval_fields<'a>(
        &mut self,
        mut fields: impl Iterator<Item = &'a [u8]>,
        context: &mut Context,
    ) -> Result<Value, EvalError> {
        let mut next = 0;
        for &column in &self.columns {
            self.scratch.decode(column, fields.nth(column - next));
            next = column + 1;
        }
        self.scratch.forget_row();
        self.scratch.frame(context).eval(&self.node)
    }
}

enum Output {
    Copy(usize),
    Compute(Node),
}

/// A filter and a projection. A deterministic expression that occurs twice in them is evaluated once a row.
pub struct Program {
    filter: Option<Node>,
    outputs: Vec<Output>,
    filter_columns: Vec<usize>,
    /// Decoded only for rows that pass the filter.
    other_columns: Vec<usize>,
    /// Whether the projection is the input's first columns in order, so that it is one copy or none.
    is_prefix: bool,
    spans: Vec<Range<usize>>,
    scratch: Scratch,
    builder: RowBuilder,
}

impl Program {
    pub fn new(filter: Option<&Expr>, projection: &[Expr]) -> Result<Self, EvalError> {
        let all = || filter.into_iter().chain(projection);
        let mut compiler = Compiler::new(all());
        let filter_columns = columns_of(filter);
        let mut other_columns = columns_of(projection.iter().filter(|expr| !matches!(expr, Expr::Column { .. })));
        other_columns.retain(|column| !filter_columns.contains(column));
        let output = |expr| match compiler.compile(expr) {
            Node::Field(column) => Output::Copy(column),
            node => Output::Compute(node),
        };
        let outputs: Vec<_> = projection.iter().map(output).collect();
        let is_prefix = outputs.iter().enumerate().all(|(at, output)| matches!(output, Output::Copy(i) if *i == at));
        let width = width(&columns_of(all()));
        Ok(Self {
            filter: filter.map(|filter| compiler.compile(filter)),
            outputs,
            filter_columns,
            other_columns,
            is_prefix,
            spans: vec![0..0; width],
            scratch: Scratch::new(compiler, width)?,
            builder: RowBuilder::default(),
        })
    }

    /// The projected row, or `None` where the filter is not TRUE.
    pub fn run(&mut self, row: &Row, context: &mut Context) -> Result<Option<Row>, EvalError> {
        let (bytes, mut fields, mut end) = (row.bytes(), row.raw_fields(), 0);
        for span in &mut self.spans {
            *span = end..end + fields.next().ok_or(EvalError::Unreadable)?.len();
            end = span.end;
        }
        let field = |column: usize| &bytes[self.spans[column].clone()];
        self.scratch.forget_row();
        if let Some(filter) = &self.filter {
            self.filter_columns.iter().for_each(|&column| self.scratch.decode(column, Some(field(column))));
            if self.scratch.frame(context).truth(filter)? != Some(true) {
                return Ok(None);
            }
        }
        if self.is_prefix {
            let end = self.spans[..self.outputs.len()].last().map_or(0, |span| span.end);
            return Ok(Some(if end == bytes.len() { row.clone() } else { Row::from_bytes(&bytes[..end]) }));
        }
        self.other_columns.iter().for_each(|&column| self.scratch.decode(column, Some(field(column))));
        let mut frame = self.scratch.frame(context);
        self.builder.clear();
        for output in &self.outputs {
            match output {
                Output::Copy(column) => self.builder.push_raw(field(*column)),
                Output::Compute(node) => self.builder.push(&frame.eval(node)?),
            }
        }
        Ok(Some(self.builder.finish()))
    }
}
