//! Which subtasks a job has, and the channels between them.

use dyetrace_trace::graph::{Changelog, Expr, Graph, Operator, Spec};
use dyetrace_trace::{Row, StreamId};
use xxhash_rust::xxh3::xxh3_64;

use crate::{JobError, RunOptions};

/// How an edge chooses the subtask for a record.
#[derive(Clone, Debug, PartialEq)]
pub enum Partitioning {
    /// The sender's own.
    Forward,
    /// The one with the sender's number, which another worker runs.
    Across,
    Key(Vec<usize>),
    RoundRobin,
}

impl Partitioning {
    fn is_one_to_one(&self) -> bool {
        matches!(self, Self::Forward | Self::Across)
    }
}

#[derive(Clone, Debug)]
pub struct Edge {
    /// The consumer's position in the graph.
    pub to: usize,
    pub side: usize,
    /// The number, among that input's channels, of the one from the first subtask that can send on this edge.
    pub first_channel: usize,
    pub partitioning: Partitioning,
}

/// Its vectors are by position in the graph.
pub struct Topology {
    pub workers: usize,
    pub parallelism: Vec<usize>,
    /// The worker that runs an operator's first subtask. The next ones run the others.
    pub first_worker: Vec<usize>,
    pub edges: Vec<Vec<Edge>>,
    /// The sources that feed each operator, however indirectly.
    pub sources: Vec<Vec<usize>>,
}

impl Topology {
    pub fn new(graph: &Graph, options: &RunOptions) -> Result<Self, JobError> {
        // Waits must be served in the order of one clock.
        let is_serial = options.feed.is_some() || graph.operators.iter().any(pauses);
        let parallelism_of = |operator: &Operator| match operator.parallelism {
            _ if is_serial => 1,
            0 => options.parallelism.max(1),
            own => own as usize,
        };
        let parallelism: Vec<_> = graph.operators.iter().map(parallelism_of).collect();
        let most = usize::from(StreamId::MAX_SUBTASK) + 1;
        if let Some(excess) = parallelism.iter().find(|subtasks| **subtasks > most) {
            return Err(JobError::Input(format!("a parallelism of {excess} is above the limit of {most}")));
        }
        let (first_worker, workers) = assign_workers(graph, &parallelism, is_serial);
        let edges = vec![Vec::new(); parallelism.len()];
        let mut topology = Self { workers, edges, parallelism, first_worker, sources: Vec::new() };
        (0..graph.operators.len()).try_for_each(|to| topology.connect(graph, to))?;
        Ok(topology)
    }

    /// The subtask of the operator at `position` that this worker runs, if any.
    #[inline]
    pub fn subtask_on(&self, position: usize, worker: usize) -> Option<usize> {
        worker.checked_sub(self.first_worker[position]).filter(|subtask| *subtask < self.parallelism[position])
    }

    /// For one input of one subtask, each channel's sender: its position and subtask.
    pub fn senders(&self, to: usize, side: usize, subtask: usize) -> Vec<(usize, usize)> {
        let mut senders = Vec::new();
        for (from, edges) in self.edges.iter().enumerate() {
            for edge in edges.iter().filter(|edge| (edge.to, edge.side) == (to, side)) {
                let subtasks =
                    if edge.partitioning.is_one_to_one() { subtask..subtask + 1 } else { 0..self.parallelism[from] };
                senders.extend(subtasks.map(|subtask| (edge.first_channel, from, subtask)));
            }
        }
        senders.sort_unstable();
        senders.into_iter().map(|(_, from, subtask)| (from, subtask)).collect()
    }

    fn connect(&mut self, graph: &Graph, to: usize) -> Result<(), JobError> {
        let operator = &graph.operators[to];
        let unfit = |problem: &str| JobError::Input(format!("the plan is damaged: {} {problem}", operator.name));
        let sides = match operator.spec {
            Spec::Source(_) | Spec::Values { .. } => 0,
            Spec::Join(_) => 2,
            _ => 1,
        };
        if operator.inputs.len() != sides || operator.inputs.iter().any(|input| input.from.is_empty()) {
            return Err(unfit(&format!("must have {sides} inputs")));
        }
        let mut sources = if sides == 0 { vec![to] } else { Vec::new() };
        for (side, input) in operator.inputs.iter().enumerate() {
            let mut first_channel = 0;
            for id in &input.from {
                let from = graph.operators[..to].iter().position(|upstream| upstream.id == *id);
                let from = from.ok_or_else(|| unfit(&format!("reads from {id}, which does not come before it")))?;
                let partitioning = match &input.key {
                    _ if self.parallelism[from] == 1 && self.parallelism[to] == 1 => Partitioning::Forward,
                    Some(key) => Partitioning::Key(key.clone()),
                    None if operator.spec.is_stateful() => Partitioning::Key(Vec::new()),
                    None if self.parallelism[from] == self.parallelism[to] => Partitioning::Forward,
                    None => rescaling(&graph.operators[from]),
                };
                let partitioning = match partitioning {
                    Partitioning::Forward if self.first_worker[from] != self.first_worker[to] => Partitioning::Across,
                    other => other,
                };
                let channels = if partitioning.is_one_to_one() { 1 } else { self.parallelism[from] };
                self.edges[from].push(Edge { to, side, first_channel, partitioning });
                first_channel += channels;
                sources.extend(&self.sources[from]);
            }
        }
        sources.sort_unstable();
        sources.dedup();
        self.sources.push(sources);
        Ok(())
    }
}

/// Each operator's first worker, and how many there are in all. The sources share a team of workers, an unchained
/// operator gets a new team, and any other joins the newest team among its inputs.
fn assign_workers(graph: &Graph, parallelism: &[usize], is_serial: bool) -> (Vec<usize>, usize) {
    let (mut teams, mut sizes) = (Vec::new(), vec![1]);
    for (operator, &subtasks) in graph.operators.iter().zip(parallelism) {
        let feeds = |(earlier, _): &(&Operator, &usize)| operator.inputs.iter().any(|it| it.from.contains(&earlier.id));
        let team = match graph.operators.iter().zip(&teams).filter(feeds).map(|(_, team)| *team).max() {
            Some(_) if operator.unchained && !is_serial => {
                sizes.push(0);
                sizes.len() - 1
            }
            inherited => inherited.unwrap_or(0),
        };
        sizes[team] = sizes[team].max(subtasks);
        teams.push(team);
    }
    (teams.iter().map(|&team| sizes[..team].iter().sum()).collect(), sizes.iter().sum())
}

/// The changes to one row must stay in order, and so on one channel.
fn rescaling(from: &Operator) -> Partitioning {
    match (from.changelog, &from.upsert_key) {
        (Changelog::Append, _) => Partitioning::RoundRobin,
        (_, Some(key)) => Partitioning::Key(key.clone()),
        (_, None) => Partitioning::Key((0..from.emitted_columns().len()).collect()),
    }
}

/// The subtask that owns a key.
pub fn owner(key: &Row, parallelism: usize) -> usize {
    (xxh3_64(key.bytes()) % parallelism as u64) as usize
}

fn pauses(operator: &Operator) -> bool {
    let exprs: Vec<&Expr> = match &operator.spec {
        Spec::Calc { filter, projection } => filter.iter().chain(projection).collect(),
        Spec::Join(join) => join.condition.iter().collect(),
        _ => Vec::new(),
    };
    let mut found = false;
    for expr in exprs {
        expr.visit(&mut |expr| found |= matches!(expr, Expr::Call { function, .. } if function == "PAUSE"));
    }
    found
}
