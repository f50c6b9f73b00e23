//! Runs a graph: opens its sources, starts a worker per subtask index, and watches over them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use dyetrace_trace::Outlet;
use dyetrace_trace::graph::Graph;

use crate::checkpoint::Coordinator;
use crate::execution::{Shared, Topology, Worker, open_sources, wall_ms};
use crate::hooks::Tracing;
use crate::{JobError, RunOptions};

const SUPERVISION_INTERVAL: Duration = Duration::from_millis(50);
/// Records pass along a chain of operators by recursion.
const WORKER_STACK_BYTES: usize = 64 << 20;

type Task<'a> = Box<dyn FnOnce() -> Result<(), JobError> + Send + 'a>;

/// Runs a job until its input ends or it is stopped. With an outlet it records all of the run's events there, also
/// the job's own GRAPH, OPEN and CLOSE, and also when it fails.
pub fn run(graph: &Graph, options: RunOptions, outlet: Option<Arc<dyn Outlet>>) -> Result<(), JobError> {
    let topology = Topology::new(graph, &options)?;
    let (feed, recovery) = (options.feed.as_deref(), options.recovery.as_deref());
    let start_ms =
        feed.map(|feed| feed.start_ms).or(recovery.map(|recovery| recovery.start_ms)).unwrap_or_else(wall_ms);
    let coordinator = recovery.and_then(Coordinator::new);
    let tracing = outlet.map(|outlet| Tracing::start(graph, &options, outlet, start_ms)).transpose()?;
    let shared = Shared::new(graph, &options, topology, tracing.as_ref(), coordinator.as_ref(), start_ms);
    let latest_ms = |shared: &Result<Shared<'_>, _>| shared.as_ref().map_or(start_ms, Shared::latest_ms);
    let outcome = shared.as_ref().map_err(JobError::clone).and_then(supervise);
    if let Some(tracing) = &tracing {
        tracing.close(latest_ms(&shared), outcome.as_ref().err());
    }
    outcome
}

fn supervise(shared: &Shared<'_>) -> Result<(), JobError> {
    let sources = open_sources(shared)?;
    let is_live = sources.iter().flatten().any(|(_, source)| source.is_live());
    let (report, reports) = mpsc::channel();
    std::thread::scope(|scope| {
        let mut tasks: Vec<Task<'_>> = Vec::new();
        for (sources, exchange) in sources.into_iter().zip(shared.exchanges()) {
            tasks.push(Box::new(move || Worker::run(shared, exchange, sources, is_live)));
        }
        if let Some(coordinator) = shared.coordinator {
            tasks.push(Box::new(|| coordinator.run(shared).map_err(|error| engine_failure(&error.to_string()))));
        }
        for task in tasks {
            let (report, task) = (report.clone(), AssertUnwindSafe(task));
            let work =
                move || report.send(catch_unwind(task).unwrap_or_else(|_| Err(engine_failure("a thread panicked"))));
            let thread = std::thread::Builder::new().name("worker".into()).stack_size(WORKER_STACK_BYTES);
            if let Err(error) = thread.spawn_scoped(scope, work) {
                shared.abort();
                return Err(engine_failure(&format!("cannot start a thread: {error}")));
            }
        }
        drop(report);
        let mut outcome = Ok(());
        loop {
            match reports.recv_timeout(SUPERVISION_INTERVAL) {
                Ok(Err(error)) => {
                    shared.abort();
                    outcome = outcome.and(Err(error));
                }
                Ok(Ok(())) => {}
                Err(RecvTimeoutError::Timeout) => shared.tracing.iter().for_each(|t| t.tick(shared.latest_ms())),
                // A fault outside any step, as in reading timers, may have cost results.
                Err(RecvTimeoutError::Disconnected) => {
                    return outcome.and(shared.backend.fault().map_or(Ok(()), |fault| Err(engine_failure(fault))));
                }
            }
        }
    })
}

fn engine_failure(message: &str) -> JobError {
    JobError::Failed { operator: "the engine".into(), message: message.into() }
}
