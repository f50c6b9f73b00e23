//! Splits a join's condition into keys, time bounds and the rest.

use dyetrace_expr::common_type;
use dyetrace_trace::graph::{Expr, Join, JoinTiming, JoinType, Spec, WindowProperty, WindowTime};

use super::keys::upsert_keys;
use super::push_down::reads_only;
use super::role::{Role, roles, time_column, window_among};
use crate::sql::error::{Result, fail, unsupported};
use crate::sql::plan::Plan;
use crate::sql::scalar::{as_call, as_column, cast, conjunction, conjuncts, mirrored, offset_time, renumber};

/// Two values that must be equal, each over its own side.
struct Equality {
    sides: [Expr; 2],
    null_safe: bool,
}

pub fn refine_join(mut plan: Plan, mut join: Join) -> Result<Plan> {
    let (at, left_width, width) = (plan.at, plan.input().width(), plan.width());
    let side_roles = [0, 1].map(|side| roles(&plan.inputs[side].plan));
    let mut terms = conjuncts(join.condition.as_ref());
    if join.timing == JoinTiming::Regular && !matches!(join.join_type, JoinType::Semi | JoinType::Anti) {
        join.timing = take_time_bounds(&mut terms, &side_roles.concat(), left_width).unwrap_or_default();
    }
    let mut equalities = Vec::new();
    terms.retain(|term| equality(term, left_width).map(|found| equalities.push(found)).is_none());
    if join.timing == JoinTiming::Regular {
        join.timing = take_window(&mut equalities, &side_roles, &plan)?.unwrap_or_default();
    }

    let mut keys = [Vec::new(), Vec::new()];
    for (position, Equality { sides, null_safe }) in equalities.into_iter().enumerate() {
        let types = sides.each_ref().map(|side| side.data_type().clone());
        let Some(common) = common_type(&types) else {
            return fail(at, format!("a join cannot compare {} with {}", types[0], types[1]));
        };
        for (key, value) in keys.iter_mut().zip(sides) {
            key.push(cast(at, value, &common)?);
        }
        // Flink's temporal join looks a NULL key up like any other.
        let matches_nulls = null_safe || matches!(join.timing, JoinTiming::Temporal { .. });
        join.null_safe_keys.extend(matches_nulls.then_some(position));
    }
    let mut positions = [Vec::new(), Vec::new()];
    plan = plan.map_inputs(|side, input| {
        let widened;
        (widened, positions[side]) = input.with_columns(&keys[side]);
        widened
    });
    plan.inputs.iter_mut().zip(positions).for_each(|(edge, key)| edge.key = Some(key));
    if let JoinTiming::Temporal { time_columns: Some([left, _]) } = join.timing {
        join.timing = JoinTiming::Temporal { time_columns: Some([left, version_time(&plan, left)?]) };
    }

    let added = plan.input().width() - left_width;
    let moved = |index| if index < left_width { index } else { index + added };
    join.condition = conjunction(terms.iter().map(|term| renumber(term, moved)).collect());
    let emitted = if matches!(join.join_type, JoinType::Semi | JoinType::Anti) { 1 } else { 2 };
    plan.columns = plan.inputs[..emitted].iter().flat_map(|edge| edge.plan.columns.clone()).collect();
    plan.spec = Spec::Join(join);
    Ok(plan.select((0..width).map(moved)))
}

fn equality(term: &Expr, left_width: usize) -> Option<Equality> {
    let (function @ ("=" | "IS NOT DISTINCT FROM"), [a, b]) = as_call(term)? else { return None };
    let (left, right) = if reads_only(a, 0..left_width) { (a, b) } else { (b, a) };
    (reads_only(left, 0..left_width) && reads_only(right, left_width..usize::MAX)).then(|| Equality {
        sides: [left.clone(), renumber(right, |index| index - left_width)],
        null_safe: function != "=",
    })
}

/// Comparisons of the two sides' time attributes make an interval join if they bound it both ways.
fn take_time_bounds(terms: &mut Vec<Expr>, roles: &[Role], left_width: usize) -> Option<JoinTiming> {
    // The two columns, and the least and the greatest that left time less right time may be.
    let bounds = |term: &Expr| {
        let (comparison, [a, b]) = as_call(term)? else { return None };
        let time = |side| {
            let (time, offset) = offset_time(side);
            as_column(time).filter(|index| roles[*index].is_event_time().is_some()).map(|index| (index, offset))
        };
        let (a, b) = (time(a)?, time(b)?);
        let (left, comparison, right) = if a.0 < b.0 { (a, comparison, b) } else { (b, mirrored(comparison), a) };
        if left.0 >= left_width
            || right.0 < left_width
            || roles[left.0].is_event_time() != roles[right.0].is_event_time()
        {
            return None;
        }
        let limit = right.1.saturating_sub(left.1);
        let (lower, upper) = match comparison {
            "=" => (Some(limit), Some(limit)),
            ">=" => (Some(limit), None),
            ">" => (Some(limit.saturating_add(1)), None),
            "<=" => (None, Some(limit)),
            "<" => (None, Some(limit.saturating_sub(1))),
            _ => return None,
        };
        Some(([left.0, right.0], lower, upper))
    };
    let ([left, right], ..) = terms.iter().find_map(bounds)?;
    let on_these = |term: &Expr| bounds(term).filter(|(columns, ..)| *columns == [left, right]);
    let lower_ms = terms.iter().filter_map(|term| on_these(term)?.1).max()?;
    let upper_ms = terms.iter().filter_map(|term| on_these(term)?.2).min()?;
    terms.retain(|term| on_these(term).is_none());
    let time_columns = roles[left].is_event_time()?.then_some([left, right - left_width]);
    Some(JoinTiming::Interval { time_columns, lower_ms, upper_ms })
}

/// Equal window starts and ends make a window join.
fn take_window(equalities: &mut Vec<Equality>, roles: &[Vec<Role>; 2], plan: &Plan) -> Result<Option<JoinTiming>> {
    let bounds = |equality: &Equality| {
        let [left, right] = [as_column(&equality.sides[0])?, as_column(&equality.sides[1])?];
        let on_both = |property| roles[0][left].window(property).and(roles[1][right].window(property)).is_some();
        (on_both(WindowProperty::Start) || on_both(WindowProperty::End)).then_some([left, right])
    };
    let pairs: Vec<_> = equalities.iter().filter_map(bounds).collect();
    let windows = [0, 1].map(|side| window_among(&roles[side], &Vec::from_iter(pairs.iter().map(|pair| pair[side]))));
    let [Some((left, left_end)), Some((right, right_end))] = windows else { return Ok(None) };
    if left != right {
        return fail(plan.at, "both sides of a window join must have the same window");
    }
    if left.time == WindowTime::Processing {
        return fail(plan.at, "a window join needs event time");
    }
    equalities.retain(|equality| bounds(equality).is_none());
    Ok(Some(JoinTiming::Window { end_columns: [left_end, right_end] }))
}

/// Checks the right side of a temporal join, and gives the column that dates its versions.
fn version_time(plan: &Plan, left_time: usize) -> Result<usize> {
    let (at, right) = (plan.at, &plan.inputs[1]);
    if time_column(plan.input(), left_time, "FOR SYSTEM_TIME AS OF", at)?.is_none() {
        return unsupported(at, "a lookup join, which is FOR SYSTEM_TIME AS OF a processing time,");
    }
    let Some(time) = roles(&right.plan).iter().position(|role| role.is_event_time() == Some(true)) else {
        return fail(at, "the right side of a temporal join needs a WATERMARK");
    };
    let key = right.key.as_deref().unwrap_or_default();
    if !upsert_keys(&right.plan).iter().any(|unique| unique.iter().all(|column| key.contains(column))) {
        return fail(at, "a temporal join must compare the whole PRIMARY KEY of its right side with `=`");
    }
    Ok(time)
}
