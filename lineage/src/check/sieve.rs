//! Finds the keys of an operator that are worth reading, from counts that the store makes.

use dyetrace_store::KeyTally;
use dyetrace_trace::graph::{JoinType, Operator, Spec};
use dyetrace_trace::{DataType, Row, counter};

use super::headroom::{SAFE_SHARE, range};
use crate::Result;
use crate::causes::fan_out::Judge;
use crate::causes::unordered;
use crate::keyed::kinds_needed;
use crate::run::at;
use crate::walk::{Tracer, calls};

/// Beyond this many keys, reading them all is quicker than naming them.
const KEYS_NAMED: usize = 20_000;

/// How an operator's inputs are spread over its keys.
#[derive(Default)]
pub(super) struct Load {
    pub keys: u64,
    pub rows: u64,
    pub busiest: (u64, Row),
}

pub(super) struct Sieved {
    pub load: Load,
    /// `None` for all of them.
    pub suspects: Option<Vec<Row>>,
}

pub(super) fn sieve(tracer: &mut Tracer<'_>, operator: &Operator) -> Result<Sieved> {
    let (run, looks_up) = (tracer.run, looks_up_its_right_side(tracer, operator)?);
    let sums = integer_sums(operator);
    let least_range = sums.iter().map(|(_, range)| *range).fold(f64::INFINITY, f64::min);
    let (mut suspects, mut load) = (Some(Vec::new()), Load::default());
    let select = at(operator.id, &kinds_needed(operator));
    run.tally_keys(select, &Vec::from_iter(sums.iter().map(|(column, _)| *column)), |tally| {
        let rows = tally.added.iter().chain(&tally.retracted).sum::<u64>();
        load.keys += u64::from(rows > 0);
        load.rows += rows;
        if rows > load.busiest.0 {
            load.busiest = (rows, tally.key.clone());
        }
        if !is_plain(operator, &tally, looks_up) || tally.magnitude >= least_range * SAFE_SHARE {
            suspects = suspects.take().filter(|keys| keys.len() < KEYS_NAMED);
            suspects.iter_mut().for_each(|keys| keys.push(tally.key.clone()));
        }
    })?;
    Ok(Sieved { load, suspects })
}

/// Whether it is a join at which many left rows are meant to match one right row.
fn looks_up_its_right_side(tracer: &mut Tracer<'_>, operator: &Operator) -> Result<bool> {
    let run = tracer.run;
    let [left, right] = [0, 1].map(|side| run.streams.count(operator.id, &format!("{}{side}", counter::IN)));
    Ok(matches!(operator.spec, Spec::Join(_))
        && left > right.saturating_mul(2)
        && run.recorded_fully(operator.id)
        && !unordered::is_at_risk(run, operator)
        && Judge::new(run, operator, tracer.habits(operator)?).is_looked_up_by_many(1))
}

/// Whether no cause but an overflowing sum can be found on such a key.
fn is_plain(operator: &Operator, tally: &KeyTally, looks_up: bool) -> bool {
    let can_forget = operator.inputs.iter().any(|input| input.ttl_ms.is_some_and(|ttl| ttl > 0));
    tally.retracted == [0, 0]
        && match &operator.spec {
            Spec::Join(join) => {
                let [left, right] = tally.added;
                join.join_type == JoinType::Inner
                    && (left == 1 || looks_up && left > 1)
                    && (right, tally.outputs, tally.others) == (1, left, 0)
            }
            // Late rows are sought apart from this.
            Spec::WindowAggregate(_) => !can_forget,
            Spec::Materialize | Spec::Unknown => tally.added[0] <= 1 && tally.others == 0,
            _ => tally.others == 0 && (!can_forget || tally.added[0] <= 1),
        }
}

/// The argument of each sum of integers, and the least absolute value that its type cannot hold.
fn integer_sums(operator: &Operator) -> Vec<(usize, f64)> {
    let key_columns = operator.inputs.first().and_then(|input| input.key.as_ref()).map_or(0, Vec::len);
    let sums = calls(operator).iter().enumerate().filter(|(_, call)| call.function.contains("SUM"));
    sums.filter_map(|(place, call)| {
        let range = match operator.columns.get(key_columns + place).map(|column| &column.data_type) {
            Some(DataType::Float | DataType::Double | DataType::Decimal { .. }) => return None,
            known => known.and_then(range).or(range(&DataType::Tinyint))?,
        };
        Some((*call.args.first()?, range))
    })
    .collect()
}
