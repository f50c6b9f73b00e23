//! `GROUP BY` and aggregate functions.

use dyetrace_trace::graph::{Aggregate, AggregateCall, Expr, Spec, WindowAggregate};
use dyetrace_trace::{Column, DataType};

use super::expression::Place;
use super::scope::Scope;
use super::select::hinted_ttl;
use super::{Binder, Deferred, window};
use crate::sql::error::{Result, SqlError, fail, unsupported};
use crate::sql::plan::Plan;
use crate::sql::scalar::{all_columns, as_column, call, column, intern, literal, null, predicate, rewrite};
use crate::sql::syntax::{Location, Select};

#[derive(Default)]
struct Grouping<'a> {
    keys: Vec<Expr>,
    /// Each as positions in `keys`.
    sets: Vec<Vec<usize>>,
    /// A window's function, its arguments and its place.
    window: Option<(&'a str, Vec<Expr>, Location)>,
}

impl<'a> Binder<'a> {
    /// Adds the aggregate that `select` calls for, if any, and rewrites `values` to read its output.
    pub(super) fn aggregate(
        &mut self,
        plan: Plan,
        select: &'a Select,
        values: &mut [Expr],
        scope: &Scope,
    ) -> Result<Plan> {
        let found = self.placeholders(values, |it| matches!(it, Deferred::Aggregate { .. }));
        let has_properties = !self.placeholders(values, |it| matches!(it, Deferred::GroupProperty(_))).is_empty();
        if found.is_empty() && !has_properties && select.groups.is_none() && select.having.is_none() {
            return Ok(plan);
        }
        let grouping = self.grouping(select, scope)?;
        let input_columns = plan.columns.clone();
        let mut needed = grouping.keys.clone();
        needed.extend(grouping.window.iter().map(|(_, args, _)| args[0].clone()));
        needed.extend(found.iter().flat_map(|call| self.deferred(call).map_or(&[][..], |(_, args, _)| args)).cloned());
        let plan = self.attach_subqueries(plan, &mut needed)?;
        let (mut plan, positions) = plan.with_columns(&needed);
        let mut positions = positions.into_iter();
        let mut key: Vec<_> = positions.by_ref().take(grouping.keys.len()).collect();
        if grouping.sets.len() > 1 {
            (plan, key) = expand(plan, &key, &grouping.sets);
        }
        let time = grouping.window.as_ref().and_then(|_| positions.next());

        let mut columns: Vec<_> = key.iter().map(|&index| plan.columns[index].clone()).collect();
        let mut calls = Vec::new();
        for placeholder in &found {
            if let Some((Deferred::Aggregate { function, distinct, filtered }, args, _)) = self.deferred(placeholder) {
                let mut args: Vec<_> = positions.by_ref().take(args.len()).collect();
                let filter = args.pop_if(|_| *filtered);
                let call = aggregate_call(function, args, *distinct, filter);
                columns.push(Column::new(call_name(&call, &plan.columns), placeholder.data_type().clone()));
                calls.push(call);
            }
        }
        let first_call = key.len();
        let mut aggregate = if let (Some((function, args, at)), Some(time)) = (&grouping.window, time) {
            let window = window::window(function, time, &args[1..], *at)?;
            columns.extend(window::property_columns(args[0].data_type()));
            let spec = WindowAggregate { calls, window, properties: window::PROPERTIES.into(), ..Default::default() };
            let inputs = vec![plan.edge(Some(key))];
            Plan { grouped_window: true, ..Plan::new(Spec::WindowAggregate(spec), inputs, columns, *at) }
        } else if columns.is_empty() {
            return unsupported(select.at, "an aggregate with neither a key nor a function");
        } else {
            let spec = Spec::GroupAggregate(Aggregate { calls, ..Aggregate::default() });
            Plan::new(spec, vec![plan.edge(Some(key))], columns, select.at)
        };
        aggregate.inputs[0].ttl_ms = hinted_ttl(&select.state_ttl, scope)?;

        let mut failure: Option<SqlError> = None;
        let mut read_output = |part: &Expr| {
            let key = grouping.keys.iter().position(|key| key == part);
            let output = key.or_else(|| found.iter().position(|call| call == part).map(|index| first_call + index));
            let replaced = match (output, self.deferred(part), as_column(part)) {
                (Some(index), ..) if !matches!(part, Expr::Literal { .. }) => Ok(column(&aggregate.columns, index)),
                (_, Some((Deferred::GroupProperty(name), args, at)), _) => {
                    grouping.property(name, args, &aggregate, at)
                }
                (.., Some(index)) => {
                    let name = &input_columns[index].name;
                    fail(select.at, format!("the column `{name}` is neither in GROUP BY nor inside an aggregate"))
                }
                _ => return None,
            };
            replaced.map_err(|error| _ = failure.get_or_insert(error)).ok()
        };
        values.iter_mut().for_each(|value| *value = rewrite(value, &mut read_output));
        failure.map_or(Ok(aggregate), Err)
    }

    fn grouping(&mut self, select: &'a Select, scope: &Scope) -> Result<Grouping<'a>> {
        let place = Place::plain("GROUP BY", scope);
        let mut grouping = Grouping::default();
        for written in select.groups.iter().flatten() {
            let mut set = Vec::new();
            for value in written {
                let Some((function @ ("TUMBLE" | "HOP" | "SESSION"), args @ [_, ..])) = value.as_call() else {
                    set.push(intern(&mut grouping.keys, self.expr(value, place)?));
                    continue;
                };
                let window = (function, self.exprs(args, place)?, value.at);
                if grouping.window.replace(window.clone()).is_some_and(|earlier| earlier != window) {
                    return fail(value.at, "GROUP BY takes at most one window");
                }
            }
            grouping.sets.push(set);
        }
        Ok(grouping)
    }
}

impl Grouping<'_> {
    fn property(&self, function: &str, args: &[Expr], aggregate: &Plan, at: Location) -> Result<Expr> {
        if let Some((kind, property)) = window::property(function) {
            if !self.window.as_ref().is_some_and(|(grouped, own, _)| *grouped == kind && own == args) {
                return fail(at, format!("{function} needs a {kind} with the same arguments in GROUP BY"));
            }
            let before = window::PROPERTIES.iter().take_while(|other| **other != property).count();
            return Ok(column(&aggregate.columns, aggregate.width() - window::PROPERTIES.len() + before));
        }
        let keys: Option<Vec<_>> = args.iter().map(|arg| self.keys.iter().position(|key| key == arg)).collect();
        let Some(keys) = keys.filter(|keys| (1..64).contains(&keys.len())) else {
            return fail(at, format!("{function} takes what is in GROUP BY"));
        };
        let mut branches = Vec::new();
        if self.sets.len() > 1 {
            for (id, set) in self.sets.iter().enumerate() {
                let left_out = keys.iter().fold(0, |bits, key| bits << 1 | i64::from(!set.contains(key)));
                let set_id = column(&aggregate.columns, self.keys.len());
                branches.extend([predicate("=", vec![set_id, bigint(id as i64)]), bigint(left_out)]);
            }
        }
        if branches.is_empty() { Ok(bigint(0)) } else { call(at, "CASE", [branches, vec![bigint(0)]].concat()) }
    }
}

fn bigint(number: i64) -> Expr {
    literal(number, DataType::Bigint)
}

/// Repeats each row once per grouping set. Gives the new key: a copy of each key column, and the set's number.
fn expand(plan: Plan, key: &[usize], sets: &[Vec<usize>]) -> (Plan, Vec<usize>) {
    let projection = |(id, set): (usize, &Vec<usize>)| {
        let keys = key.iter().enumerate().map(|(position, &index)| match set.contains(&position) {
            true => column(&plan.columns, index),
            false => null(plan.columns[index].data_type.clone()),
        });
        all_columns(&plan.columns).into_iter().chain(keys).chain([bigint(id as i64)]).collect()
    };
    let spec = Spec::Expand { projections: sets.iter().enumerate().map(projection).collect() };
    let copies = key.iter().map(|&index| plan.columns[index].clone());
    let added = copies.chain([Column::new("grouping_set", DataType::Bigint)]).collect();
    let (width, at) = (plan.width(), plan.at);
    (plan.then(spec, None, added, at), (width..=width + key.len()).collect())
}

pub fn aggregate_call(function: &str, args: Vec<usize>, distinct: bool, filter: Option<usize>) -> AggregateCall {
    let function = match function {
        "STDDEV" => "STDDEV_SAMP",
        "VARIANCE" => "VAR_SAMP",
        other => other,
    };
    AggregateCall { function: function.into(), args, distinct, filter }
}

/// A call as SQL writes it.
pub fn call_name(call: &AggregateCall, input: &[Column]) -> String {
    let args: Vec<_> = call.args.iter().map(|&index| input[index].name.as_str()).collect();
    let args = if args.is_empty() && call.function == "COUNT" { "*".into() } else { args.join(", ") };
    let filter = call.filter.map(|index| format!(" FILTER ({})", input[index].name)).unwrap_or_default();
    format!("{}({}{args}){filter}", call.function, if call.distinct { "DISTINCT " } else { "" })
}
