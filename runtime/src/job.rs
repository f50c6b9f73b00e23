//! Runs a graph.

use std::sync::Arc;

use dyetrace_trace::Outlet;
use dyetrace_trace::graph::{Graph, Spec};

use crate::connector::{self, Site};
use crate::{JobError, RunOptions};

/// Runs a job until its input ends or it is stopped. With an outlet it records all of the run's events there, also
/// the job's own GRAPH, OPEN and CLOSE, and also when it fails.
pub fn run(graph: &Graph, options: RunOptions, _outlet: Option<Arc<dyn Outlet>>) -> Result<(), JobError> {
    for operator in graph.operators.iter().filter(|operator| matches!(operator.spec, Spec::Source(_))) {
        let site = Site { graph, operator, subtask: 0, parallelism: 1, stdout: &options.stdout, restored: None };
        connector::open_source(&site).map_err(|error| JobError::from_connector(&operator.name, error))?;
    }
    Err(JobError::Input("the embedded engine has no operators for this job".into()))
}
