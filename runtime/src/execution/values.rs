//! Literal rows as a source.

use dyetrace_expr::{Context, EvalError, Evaluator};
use dyetrace_trace::graph::Expr;
use dyetrace_trace::{Row, RowKind, Value};

use crate::connector::{ConnectorError, Polled, Positions, Site, Source};

const SPLIT: &str = "VALUES";

struct Values {
    rows: Vec<Row>,
    taken: usize,
    splits: Vec<String>,
}

/// The first subtask has all the rows.
pub fn open(site: &Site<'_>, rows: &[Vec<Expr>], now_ms: i64) -> Result<Box<dyn Source>, ConnectorError> {
    let mut context = Context::new(site.zone()?);
    context.now_ms = now_ms;
    let mut evaluate = |exprs: &Vec<Expr>| {
        let values = exprs.iter().map(|expr| Evaluator::new(expr)?.eval(&Row::default(), &mut context));
        Ok(Row::new(&values.collect::<Result<Vec<Value>, EvalError>>()?))
    };
    let rows: Result<_, EvalError> = rows.iter().filter(|_| site.subtask == 0).map(&mut evaluate).collect();
    let rows = rows.map_err(|error| ConnectorError::Io(error.to_string()))?;
    let taken = site.restored_position(SPLIT).unwrap_or(0) as usize;
    Ok(Box::new(Values { rows, taken, splits: vec![SPLIT.into()] }))
}

impl Source for Values {
    fn poll(&mut self) -> Result<Polled, ConnectorError> {
        let Some(row) = self.rows.get(self.taken).cloned() else { return Ok(Polled::Ended) };
        self.taken += 1;
        Ok(Polled::Row { kind: RowKind::Insert, row, split: 0, offset: self.taken as u64 })
    }

    fn splits(&self) -> &[String] {
        &self.splits
    }

    fn is_live(&self) -> bool {
        false
    }

    fn positions(&self) -> Option<Positions> {
        Some(self.rows.first().map(|_| (SPLIT.into(), self.taken as u64)).into_iter().collect())
    }
}
