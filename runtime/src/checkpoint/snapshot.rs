//! A checkpoint in memory.

use std::collections::BTreeMap;
use std::path::Path;

use dyetrace_trace::graph::Graph;
use dyetrace_trace::{OperatorId, Row};
use serde::{Deserialize, Serialize};

use super::Result;
use super::folder::{self, Folder};
use crate::connector::Positions;
use crate::execution::owner;
use crate::state::{Cells, Field, Progress, Span, StateSpec, Timer};

/// What a manifest says of one operator, and what the segments hold for it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SavedOperator {
    pub states: Vec<StateSpec>,
    pub positions: Positions,
    /// By subtask.
    pub progress: Vec<Progress>,
    /// By state. In what a worker hands in, an empty cell stands for one that was removed.
    #[serde(skip)]
    pub tables: Vec<Cells>,
    #[serde(skip)]
    pub timers: Vec<Timer>,
}

impl SavedOperator {
    /// Adds the next subtask's share.
    pub fn absorb(&mut self, subtask: Self) {
        self.tables.resize_with(subtask.tables.len(), Cells::default);
        self.tables.iter_mut().zip(subtask.tables).for_each(|(all, cells)| all.extend(cells));
        self.states = subtask.states;
        self.positions.extend(subtask.positions);
        self.progress.extend(subtask.progress);
        self.timers.extend(subtask.timers);
    }

    /// Deals the keys out to their owners.
    pub fn split(self, parallelism: usize) -> Vec<Restored> {
        let tables = vec![Cells::default(); self.tables.len()];
        let share = |subtask| Restored {
            tables: tables.clone(),
            timers: Vec::new(),
            progress: self.progress_of(subtask, parallelism),
        };
        let mut shares: Vec<_> = (0..parallelism).map(share).collect();
        for (state, cells) in self.tables.into_iter().enumerate() {
            for (address, cell) in cells {
                shares[owner(&address.0, parallelism)].tables[state].insert(address, cell);
            }
        }
        self.timers.into_iter().for_each(|timer| shares[owner(&timer.key, parallelism)].timers.push(timer));
        shares
    }

    /// At another parallelism every subtask goes on from the slowest. A final watermark is not restored, since the
    /// input may have grown.
    fn progress_of(&self, subtask: usize, parallelism: usize) -> Progress {
        let sources =
            if self.progress.len() == parallelism { &self.progress[subtask..=subtask] } else { &self.progress };
        let mut progress = Progress::new();
        for (name, &time) in sources.iter().flatten().filter(|(_, time)| **time != i64::MAX) {
            progress.entry(name.clone()).and_modify(|least| *least = time.min(*least)).or_insert(time);
        }
        progress
    }
}

/// What one subtask starts from.
#[derive(Default)]
pub struct Restored {
    pub tables: Vec<Cells>,
    pub timers: Vec<Timer>,
    pub progress: Progress,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub id: u64,
    /// The run that recorded the job.
    pub run: String,
    /// The job's processing time.
    pub time_ms: i64,
    /// Without secrets.
    pub graph: Graph,
    pub(crate) operators: BTreeMap<OperatorId, SavedOperator>,
}

impl Snapshot {
    /// Reads the latest checkpoint in a folder that is whole, or the one that a manifest file describes.
    pub fn read(path: &Path) -> Result<Self> {
        if path.is_file() { folder::read_checkpoint(path) } else { folder::read_latest(path) }
    }

    /// Writes a savepoint into a new folder.
    pub fn write(&self, path: &Path) -> Result<()> {
        Folder::claim_empty(path)?.write(self, true)
    }

    pub fn states(&self) -> impl Iterator<Item = SavedState<'_>> {
        self.operators.iter().flat_map(|(&operator, saved)| {
            saved.states.iter().zip(&saved.tables).map(move |(spec, cells)| SavedState { operator, spec, cells })
        })
    }
}

/// One keyed state of one operator.
pub struct SavedState<'a> {
    pub operator: OperatorId,
    pub spec: &'a StateSpec,
    cells: &'a Cells,
}

pub struct SavedEntry {
    pub key: Row,
    pub window_end: Option<i64>,
    /// Of [`SavedState::fields`].
    pub row: Row,
    pub written_ms: i64,
    /// Of its key, entry and value.
    pub bytes: usize,
}

impl SavedState<'_> {
    /// Those of an entry, and then those of its value.
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.spec.entry_fields().unwrap_or_default().iter().chain(&self.spec.value)
    }

    pub fn entries(&self) -> impl Iterator<Item = SavedEntry> {
        self.cells.iter().flat_map(|((key, window_end), cell)| {
            let mut entries = Vec::new();
            cell.visit(Span::ALL, |entry, stored| {
                let shown = self.spec.entry_fields().map(|_| Row::from_bytes(entry.clone())).unwrap_or_default();
                let bytes = key.bytes().len() + entry.len() + stored.value.bytes().len();
                let (row, written_ms) = (shown.concat(&stored.value), stored.written_ms);
                entries.push(SavedEntry { key: key.clone(), window_end: *window_end, row, written_ms, bytes });
                true
            });
            entries
        })
    }
}
