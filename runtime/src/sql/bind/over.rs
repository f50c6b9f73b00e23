//! Functions with an `OVER` clause.

use dyetrace_expr::constant;
use dyetrace_trace::graph::{Expr, OverAggregate, Rank, SortKey, Spec};
use dyetrace_trace::{Column, DataType};

use super::aggregate::{aggregate_call, call_name};
use super::expression::{Place, result_type};
use super::query::sort_keys;
use super::{Binder, Deferred};
use crate::sql::error::{Result, fail, unknown, unsupported};
use crate::sql::plan::{Plan, UNBOUNDED};
use crate::sql::scalar::{cast, column, interval_ms, rewrite};
use crate::sql::syntax::{Call, Location, Over, OverWindow};

/// The arguments of its placeholder are the partition, the order, and then the function's own.
#[derive(Clone, Debug, PartialEq)]
pub struct OverCall {
    function: String,
    distinct: bool,
    frame: Frame,
}

#[derive(Clone, Debug, PartialEq)]
struct Frame {
    partition_width: usize,
    /// Its columns count the placeholder's arguments.
    order: Vec<SortKey>,
    range: bool,
    preceding: Option<i64>,
}

impl Frame {
    fn width(&self) -> usize {
        self.partition_width + self.order.len()
    }
}

impl<'a> Binder<'a> {
    pub(super) fn over_call(
        &mut self,
        call: &'a Call,
        over: &'a Over,
        at: Location,
        place: Place<'_, 'a>,
    ) -> Result<Expr> {
        let Some(named) = place.windows else { return fail(at, format!("OVER cannot be used in {}", place.clause)) };
        let window = match over {
            Over::Inline(window) => window,
            Over::Named(name) => match named.iter().find(|(known, _)| known.text == name.text) {
                Some((_, window)) => window,
                None => return unknown(name.at, "window", &name.text, named.iter().map(|(known, _)| &known.text)),
            },
        };
        let function = call.function.as_str();
        let ascends_once = matches!(&window.order[..], [only] if !only.descending);
        if window.order.is_empty() || function != "ROW_NUMBER" && !ascends_once {
            let order =
                if function == "ROW_NUMBER" { "an ORDER BY" } else { "to be ordered by one ascending time attribute" };
            return fail(at, format!("on a stream, {function} OVER needs {order}"));
        }
        if function == "LEAD" || call.filter.is_some() {
            return unsupported(at, if call.filter.is_some() { "FILTER with OVER" } else { function });
        }
        let inside = Place { clause: "another OVER", windows: None, ..place };
        let mut own = self.exprs(&call.args, inside)?;
        let data_type = match function {
            "ROW_NUMBER" | "RANK" | "DENSE_RANK" if own.is_empty() => DataType::Bigint,
            _ => result_type(function, &own, at)?,
        };
        if let ("LAG", [_, _, default]) = (function, &mut own[..]) {
            *default = cast(at, default.clone(), &data_type)?;
        }
        let mut args =
            self.exprs(window.partition.iter().chain(window.order.iter().map(|item| &item.value)), inside)?;
        let frame = Frame {
            partition_width: window.partition.len(),
            order: sort_keys(&window.order, &Vec::from_iter(window.partition.len()..args.len())),
            range: window.range,
            preceding: self.preceding(window, inside)?,
        };
        args.append(&mut own);
        let over = OverCall { function: function.into(), distinct: call.distinct, frame };
        Ok(self.defer(Deferred::Over(over), args, data_type, at))
    }

    fn preceding(&mut self, window: &'a OverWindow, place: Place<'_, 'a>) -> Result<Option<i64>> {
        let Some(written) = &window.preceding else { return Ok(None) };
        let bound = self.expr(written, place)?;
        let number = constant(&bound).and_then(|value| value.as_i64());
        let amount = match (window.range, interval_ms(&bound)) {
            (true, millis) => millis.or(number.filter(|number| *number == 0)),
            (false, millis) => number.filter(|_| millis.is_none()),
        };
        match amount {
            Some(0..) => Ok(amount),
            _ => fail(written.at, "ROWS takes a number of rows, and RANGE an interval of days or less"),
        }
    }

    /// Adds one operator for each window, and rewrites `values` to read its output. `ROW_NUMBER` comes last, where the
    /// filter that makes it a Top-N can reach it.
    pub(super) fn attach_over_windows(&self, mut plan: Plan, values: &mut [Expr]) -> Plan {
        let placeholders = self.placeholders(values, |it| matches!(it, Deferred::Over(_)));
        let mut pending: Vec<_> = (placeholders.iter())
            .filter_map(|placeholder| match self.deferred(placeholder)? {
                (Deferred::Over(call), args, at) => Some((placeholder, call, args, at)),
                _ => None,
            })
            .collect();
        pending.sort_by_key(|(_, call, ..)| call.function == "ROW_NUMBER");
        while let Some(&(_, first, first_args, at)) = pending.first() {
            let (frame, is_rank) = (&first.frame, first.function == "ROW_NUMBER");
            let shared = &first_args[..frame.width()];
            let together: Vec<_> = pending
                .extract_if(.., |(_, call, args, _)| {
                    call.frame == *frame && args.starts_with(shared) && (!is_rank || *call == first)
                })
                .collect();
            let positions;
            (plan, positions) = plan.with_columns(shared);
            let (mut calls, mut added) = (Vec::new(), Vec::new());
            for (placeholder, call, args, _) in &together {
                let own;
                (plan, own) = plan.with_columns(&args[frame.width()..]);
                let call = aggregate_call(&call.function, own, call.distinct, None);
                added.push(Column::new(call_name(&call, &plan.columns), placeholder.data_type().clone()));
                calls.push(call);
            }
            let order: Vec<_> =
                frame.order.iter().map(|key| SortKey { column: positions[key.column], ..*key }).collect();
            let spec = if is_rank {
                Spec::Rank(Rank { order, first: 1, last: UNBOUNDED, outputs_rank: true, ..Rank::default() })
            } else {
                let Frame { range, preceding, .. } = *frame;
                Spec::OverAggregate(OverAggregate { calls, time_column: Some(order[0].column), range, preceding })
            };
            let width = plan.width();
            plan = plan.then(spec, Some(positions[..frame.partition_width].to_vec()), added, at);
            let mut read_output = |part: &Expr| {
                let position = together.iter().position(|(placeholder, ..)| *placeholder == part)?;
                Some(column(&plan.columns, width + position))
            };
            values.iter_mut().for_each(|value| *value = rewrite(value, &mut read_output));
        }
        plan
    }
}
