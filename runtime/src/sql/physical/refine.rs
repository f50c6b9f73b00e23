//! Chooses the kind of each aggregate, rank and join from the time attributes that reach it.

use dyetrace_trace::DataType;
use dyetrace_trace::graph::{
    Aggregate, AggregateCall, Expr, Keep, OverAggregate, Rank, Spec, Window, WindowAggregate, WindowProperty,
    WindowShape, WindowTime,
};

use super::changelog::is_append_only;
use super::join::refine_join;
use super::role::{Role, roles, time_column, was_event_time, window_among};
use crate::sql::error::{Result, fail, unsupported};
use crate::sql::plan::{Edge, Plan, UNBOUNDED};
use crate::sql::scalar::{all_columns, as_column, column, intern, literal, null};
use crate::sql::settings::{ALLOW_LATENESS, EARLY_FIRE, EARLY_FIRE_DELAY, LATE_FIRE, MINI_BATCH, STATE_TTL, Settings};
use crate::sql::syntax::Location;

pub fn refine(mut plan: Plan, settings: &Settings) -> Result<Plan> {
    let inputs = plan.inputs.into_iter().map(|edge| Ok(Edge { plan: refine(edge.plan, settings)?, ..edge }));
    plan.inputs = inputs.collect::<Result<_>>()?;
    mark_unpruned(&mut plan);
    let at = plan.at;
    match &mut plan.spec {
        Spec::Calc { filter, projection } => {
            let (filter, projection, columns) = (filter.take(), projection.clone(), plan.columns.clone());
            return Ok(plan.into_input().calc(filter, projection, columns));
        }
        Spec::WindowAssign { window } => time_window(window, &plan.inputs[0].plan, at)?,
        Spec::WindowAggregate(aggregate) => {
            let input = &plan.inputs[0].plan;
            if !matches!(aggregate.window.time, WindowTime::Event { column } if was_event_time(input, column)) {
                time_window(&mut aggregate.window, input, at)?;
            }
            set_firing(aggregate, settings, at)?;
        }
        Spec::OverAggregate(OverAggregate { time_column: Some(column), .. }) => {
            let time = time_column(&plan.inputs[0].plan, *column, "OVER", at)?;
            if let Spec::OverAggregate(over) = &mut plan.spec {
                over.time_column = time;
            }
        }
        Spec::Sort { order } => {
            let time = time_column(&plan.inputs[0].plan, order[0].column, "ORDER BY without LIMIT", at)?;
            if order[0].descending {
                return fail(at, "on a stream, ORDER BY without LIMIT must ascend in time");
            }
            if time.is_none() {
                return if order.len() == 1 {
                    Ok(plan.into_input())
                } else {
                    unsupported(at, "a sort after processing time")
                };
            }
        }
        Spec::GroupAggregate(aggregate) => {
            aggregate.mini_batch = settings.is(MINI_BATCH, "true");
            let aggregate = aggregate.clone();
            return refine_aggregate(plan, aggregate, settings);
        }
        Spec::Rank(rank) if rank.outputs_rank => {
            let rank = rank.clone();
            return refine_rank(plan, rank);
        }
        Spec::Join(join) => {
            let join = join.clone();
            return refine_join(plan, join);
        }
        _ => {}
    }
    Ok(plan)
}

/// Flink drops an unread `OVER` only under projections and aggregates, and an unread rank unless a Top-N reads its rows.
fn mark_unpruned(plan: &mut Plan) {
    let is_rank = matches!(plan.spec, Spec::Rank(_));
    if !is_rank && !matches!(plan.spec, Spec::Join(_) | Spec::Calc { filter: Some(_), .. }) {
        return;
    }
    for edge in &mut plan.inputs {
        let mut below = &mut edge.plan;
        while matches!(below.spec, Spec::Calc { .. }) {
            below = &mut below.inputs[0].plan;
        }
        below.unpruned |= is_rank || matches!(below.spec, Spec::OverAggregate(_));
    }
}

fn time_window(window: &mut Window, input: &Plan, at: Location) -> Result<()> {
    if let WindowTime::Event { column } = window.time
        && time_column(input, column, "a window", at)?.is_none()
    {
        window.time = WindowTime::Processing;
    }
    Ok(())
}

fn set_firing(aggregate: &mut WindowAggregate, settings: &Settings, at: Location) -> Result<()> {
    if settings.is(EARLY_FIRE, "true") {
        let Some(delay) = settings.millis(EARLY_FIRE_DELAY) else {
            return fail(at, format!("early firing needs '{EARLY_FIRE_DELAY}'"));
        };
        aggregate.early_fire_ms = Some(delay);
    }
    if settings.is(LATE_FIRE, "true") && aggregate.window.time != WindowTime::Processing {
        aggregate.allowed_lateness_ms = settings.millis(ALLOW_LATENESS).or(settings.millis(STATE_TTL)).unwrap_or(0);
    }
    let fires_again = aggregate.early_fire_ms.is_some() || aggregate.allowed_lateness_ms > 0;
    if fires_again && matches!(aggregate.window.shape, WindowShape::Session { .. }) {
        return unsupported(at, "early or late firing of a SESSION");
    }
    Ok(())
}

/// An aggregate by a window's start and end is a window aggregate.
fn refine_aggregate(mut plan: Plan, Aggregate { calls, .. }: Aggregate, settings: &Settings) -> Result<Plan> {
    let (input_roles, key) = (roles(plan.input()), plan.inputs[0].key.clone().unwrap_or_default());
    let Some((mut window, end_column)) = window_among(&input_roles, &key) else { return Ok(plan) };
    let at = plan.at;
    if settings.is(EARLY_FIRE, "true") || settings.is(LATE_FIRE, "true") {
        return fail(at, "early and late firing work with GROUP BY TUMBLE(...), not with a window table function");
    }
    let property = |index: &usize| match &input_roles[*index] {
        Role::Window(property, of) if *of == window => Some(*property),
        _ => None,
    };
    let (bounds, plain): (Vec<usize>, Vec<usize>) = (0..key.len()).partition(|at| property(&key[*at]).is_some());
    let properties = bounds.iter().filter_map(|at| property(&key[*at])).collect();
    let key: Vec<_> = plain.iter().map(|at| key[*at]).collect();

    let mut input = plan.inputs.remove(0).plan;
    let read: Vec<_> =
        calls.iter().flat_map(|call| call.args.iter().chain(&call.filter)).chain(&key).copied().collect();
    let is_session = matches!(window.shape, WindowShape::Session { .. });
    match own_windows(&input, &read, &key) {
        Some(unwindowed) => (input, window.time) = unwindowed,
        None if is_session => {
            return unsupported(at, "a SESSION aggregate that reads its bounds, or whose key is not its PARTITION BY,");
        }
        None => window.time = WindowTime::Attached { end_column },
    }
    if let WindowShape::Hop { size_ms, slide_ms } = window.shape
        && size_ms % slide_ms != 0
        && !matches!(window.time, WindowTime::Attached { .. })
    {
        return fail(at, "to aggregate, the size of HOP must be a multiple of its slide");
    }
    let order: Vec<_> = plain.iter().copied().chain(plain.len() + bounds.len()..plan.width()).chain(bounds).collect();
    let columns = order.iter().map(|&index| plan.columns[index].clone()).collect();
    let spec = Spec::WindowAggregate(WindowAggregate { calls, window, properties, ..WindowAggregate::default() });
    let restored = (0..order.len()).filter_map(|index| order.iter().position(|moved| *moved == index));
    Ok(Plan::new(spec, vec![input.edge(Some(key))], columns, at).select(restored))
}

/// An aggregate can assign windows itself, and keep one slice instead of a row per window, if nothing else reads
/// their bounds. Gives `input` without its window function, and the time to go by.
fn own_windows(input: &Plan, read: &[usize], key: &[usize]) -> Option<(Plan, WindowTime)> {
    let (filter, mut projection, assigner) = match &input.spec {
        Spec::Calc { filter, projection } => (filter.clone(), projection.clone(), input.input()),
        _ => (None, all_columns(&input.columns), input),
    };
    let Spec::WindowAssign { window } = &assigner.spec else { return None };
    let source = assigner.input();
    let reads_bounds = |expr: &Expr| expr.columns().iter().any(|index| *index >= source.width());
    if filter.iter().chain(read.iter().map(|&index| &projection[index])).any(reads_bounds) {
        return None;
    }
    if let Some(partition) = &assigner.inputs[0].key {
        let grouped: Vec<_> = key.iter().map(|&index| as_column(&projection[index])).collect::<Option<_>>()?;
        if !(grouped.iter().all(|it| partition.contains(it)) && partition.iter().all(|it| grouped.contains(it))) {
            return None;
        }
    }
    projection
        .iter_mut()
        .filter(|value| reads_bounds(value))
        .for_each(|value| *value = null(value.data_type().clone()));
    let (mut columns, mut time) = (input.columns.clone(), window.time);
    if let WindowTime::Event { column: index } = &mut time {
        let value = column(&source.columns, *index);
        columns.push(source.columns[*index].clone());
        *index = intern(&mut projection, value);
        columns.truncate(projection.len());
    }
    Some((source.clone().calc(filter, projection, columns), time))
}

/// A `ROW_NUMBER` is a Top-N, a deduplication, either of them per window, or else a running count.
fn refine_rank(mut plan: Plan, mut rank: Rank) -> Result<Plan> {
    let input_roles = roles(plan.input());
    let by_time = match rank.order[..] {
        [only] => input_roles[only.column].is_event_time().map(|is_event_time| (only, is_event_time)),
        _ => None,
    };
    if rank.last == UNBOUNDED {
        let Some((order, is_event_time)) = by_time.filter(|(order, _)| !order.descending) else {
            return fail(
                plan.at,
                "on a stream, ROW_NUMBER needs a filter such as `WHERE row_num <= 3` in the query around it",
            );
        };
        let calls = vec![AggregateCall { function: "ROW_NUMBER".into(), ..AggregateCall::default() }];
        let time_column = is_event_time.then_some(order.column);
        plan.spec = Spec::OverAggregate(OverAggregate { calls, time_column, range: false, preceding: None });
        return Ok(plan);
    }
    let key = plan.inputs[0].key.get_or_insert_default();
    if let Some((window, end_column)) = window_among(&input_roles, key) {
        let is_bound = |index: &usize, property| input_roles[*index].window(property) == Some(&window);
        key.retain(|index| !is_bound(index, WindowProperty::Start) && !is_bound(index, WindowProperty::End));
        if window.time == WindowTime::Processing {
            return fail(plan.at, "a window Top-N or deduplication needs event time");
        }
        rank.window = Some(Window { time: WindowTime::Attached { end_column }, ..window });
    }
    if let Some((order, is_event_time)) = by_time
        && rank.last == 1
        && is_append_only(plan.input())
    {
        rank.keep = Some(if order.descending { Keep::Last } else { Keep::First });
        rank.order.retain(|_| is_event_time);
    }
    let (first, columns) = (rank.first, plan.columns.clone());
    rank.outputs_rank = rank.first != rank.last;
    if rank.outputs_rank {
        plan.spec = Spec::Rank(rank);
        return Ok(plan);
    }
    plan.spec = Spec::Rank(rank);
    plan.columns.pop();
    let projection = [all_columns(&plan.columns), vec![literal(first, DataType::Bigint)]].concat();
    Ok(plan.calc(None, projection, columns))
}
