//! Deals a checkpoint's entries and timers out to the subtasks that now own their keys.

use std::collections::{BTreeMap, HashMap};

use dyetrace_trace::OperatorId;

use super::{Result, Snapshot};
use crate::connector::Positions;
use crate::execution::owner;
use crate::migration::Migration;
use crate::state::{Backend, Cells, Entries, Progress, Shelf, Timer};

/// What one subtask starts from.
#[derive(Default)]
pub struct Restored {
    /// By the `state` of their shelves.
    pub cells: BTreeMap<u16, Cells>,
    pub heap_timers: Vec<Timer>,
    pub progress: Progress,
}

#[derive(Default)]
pub struct RestoredOperator {
    /// Where a source or sink had got to.
    pub positions: Positions,
    pub subtasks: Vec<Restored>,
}

/// `migration` leads from the snapshot's graph to the job's, and changes no data.
pub fn deal(
    snapshot: &Snapshot,
    migration: &Migration,
    backend: &Backend,
    parallelism_of: impl Fn(OperatorId) -> usize,
) -> Result<HashMap<OperatorId, RestoredOperator>> {
    let (carried, mut operators) = (migration.carry(snapshot)?, HashMap::new());
    for (&id, saved) in &carried.operators {
        let parallelism = parallelism_of(id);
        let subtask = |subtask| Restored { progress: saved.progress_of(subtask, parallelism), ..Restored::default() };
        let subtasks = (0..parallelism).map(subtask).collect();
        operators.insert(id, RestoredOperator { positions: saved.positions.clone(), subtasks });
    }
    for item in snapshot.items() {
        for item in migration.carry_item(item?) {
            let Shelf { operator, state, .. } = item.shelf;
            let subtasks = &mut operators.get_mut(&operator).ok_or_else(|| snapshot.damaged())?.subtasks;
            let timer =
                item.shelf.holds_timers().then(|| Timer::of(&item).ok_or_else(|| snapshot.damaged())).transpose()?;
            let subtask = owner(timer.as_ref().map_or(&item.address.0, |timer| &timer.key), subtasks.len());
            if state == Shelf::HEAP_TIMERS {
                subtasks[subtask].heap_timers.extend(timer);
                continue;
            }
            let new_cells = || {
                let spec = carried.operators[&operator].states.get(usize::from(state));
                let shelf = Shelf { operator, state, subtask: subtask as u16 };
                Cells::new(backend, shelf, spec.map_or(&Entries::Ordered, |spec| &spec.entries))
            };
            subtasks[subtask].cells.entry(state).or_insert_with(new_cells).restore(item);
        }
    }
    Ok(operators)
}
