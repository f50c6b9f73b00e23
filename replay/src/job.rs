//! Which job a replay runs: the recorded one, or one with other settings, other SQL or a finding's remedy.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use dyetrace_lineage::{Remedy, Run, describe};
use dyetrace_runtime::plan::{Engine, Plan};
use dyetrace_runtime::sql::{self, CompileOptions, Statement};
use dyetrace_trace::graph::{Graph, Spec, Table};

use crate::error::refuse;
use crate::{Error, Result, script};

const STATE_TTL: &str = "table.exec.state.ttl";

#[derive(Clone, Debug, Default)]
pub struct Script {
    pub path: PathBuf,
    pub text: String,
    /// Flink's options that win over the script's own `SET`.
    pub settings: Vec<(String, String)>,
    /// Only TTLs, since the rest of a plan changes no result.
    pub plan: Plan,
}

/// How a replay differs from the run that it replays.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// A script's path and text.
    pub sql: Option<(PathBuf, String)>,
    pub settings: Vec<(String, String)>,
    /// In place of the run's own.
    pub plan: Option<Plan>,
    pub remedies: Vec<Remedy>,
}

impl Script {
    /// The script that a run recorded, with the options and the plan that it was given from outside.
    pub fn recorded(run: &Run) -> Result<Self> {
        let graph = run.graph();
        if graph.sql.trim().is_empty() {
            return refuse(format!("the run {} has no SQL in its trace: give its script with --sql", run.info().name));
        }
        let path = Path::new(&graph.directory).join("recorded.sql");
        let own = script::settings(&graph.sql);
        let outside = graph.settings.clone().into_iter().filter(|setting| !own.contains(setting));
        Ok(Self { path, text: graph.sql.clone(), settings: outside.collect(), plan: Plan::of_run(graph) })
    }

    /// The recorded script with these changes.
    pub fn changed(run: &Run, changes: &Changes) -> Result<Self> {
        let mut script = match (Self::recorded(run), changes.sql.clone()) {
            (recorded, None) => recorded?,
            (recorded, Some((path, text))) => {
                // A fix that sets an option means it, even if the run had that option from outside.
                let own = script::settings(&text);
                let mut settings = recorded.map(|recorded| recorded.settings).unwrap_or_default();
                settings.retain(|(key, _)| own.iter().all(|(own, _)| own != key));
                Self { path, text, settings, plan: Plan::of_run(run.graph()) }
            }
        };
        script.plan = changes.plan.clone().map_or(script.plan, |plan| plan.ttls_from(0));
        let mut longest_ttl = None;
        let mut remedies = changes.remedies.clone();
        // Of several delays for one table, the longest is applied last.
        remedies.sort_by_key(|remedy| if let Remedy::WatermarkDelay { delay_ms, .. } = remedy { *delay_ms } else { 0 });
        for remedy in &remedies {
            match remedy {
                Remedy::WatermarkDelay { table, column, delay_ms } => {
                    script.text =
                        script::with_watermark_delay(&script.text, table, column, &describe::interval(*delay_ms))?;
                }
                Remedy::StateTtl { ttl_ms, .. } => longest_ttl = longest_ttl.max(Some(*ttl_ms)),
            }
        }
        if let Some(ttl_ms) = longest_ttl {
            script.text = script::without_ttl_hints(&script.text)?;
            script.plan = script.plan.ttls_from(ttl_ms.unsigned_abs());
            script.settings.push((STATE_TTL.into(), describe::setting(ttl_ms)));
        }
        script.settings.extend(changes.settings.iter().cloned());
        Ok(script)
    }

    pub fn jobs(&self) -> Result<Vec<Graph>> {
        let options = CompileOptions { script: self.path.clone(), settings: self.settings.clone() };
        let name = || if self.path.exists() { self.path.display().to_string() } else { "the recorded script".into() };
        let statements = sql::compile(&self.text, &options).map_err(|source| Error::Sql { script: name(), source })?;
        let mut jobs = Vec::from_iter(statements.into_iter().filter_map(Statement::into_job));
        self.plan.apply(&mut jobs, Engine::Embedded).or_else(|error| refuse(error.to_string()))?;
        Ok(jobs)
    }

    /// The job that is most like the run's, by the tables that it writes and then by those that it reads.
    pub(crate) fn job_like(&self, run: &Run) -> Result<Graph> {
        let shared = |job: &Graph, of: fn(&Spec) -> Option<&Table>| {
            table_names(job, of).intersection(&table_names(run.graph(), of)).count()
        };
        let best =
            self.jobs()?.into_iter().rev().max_by_key(|job| (shared(job, sink_table), shared(job, source_table)));
        best.map_or_else(|| refuse(format!("{} has nothing to run: it needs an INSERT", self.path.display())), Ok)
    }
}

/// The graph to run on the embedded engine.
pub(crate) fn graph(run: &Run, changes: &Changes) -> Result<Graph> {
    let unchanged = changes.sql.is_none() && changes.settings.is_empty() && changes.remedies.is_empty();
    if unchanged && changes.plan.is_none() && run.info().engine == "embedded" {
        return Ok(run.graph().clone());
    }
    Script::changed(run, changes)?.job_like(run)
}

pub(crate) fn source_table(spec: &Spec) -> Option<&Table> {
    if let Spec::Source(source) = spec { Some(&source.table) } else { None }
}

pub(crate) fn sink_table(spec: &Spec) -> Option<&Table> {
    if let Spec::Sink(sink) = spec { Some(&sink.table) } else { None }
}

pub(crate) fn table_names(graph: &Graph, of: fn(&Spec) -> Option<&Table>) -> BTreeSet<String> {
    graph.operators.iter().filter_map(|operator| Some(of(&operator.spec)?.name.clone())).collect()
}
