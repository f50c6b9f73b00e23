//! One job on several engines, with a verdict for each stage: does it parse, does it plan, are its results the same?

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use dyetrace_runtime::{JobError, RunOptions, Sinks};
use dyetrace_trace::graph::{Graph, Table};

use crate::job::{Script, sink_table, source_table};
use crate::{Error, script};

/// Each sink's rows as they end up, as Flink prints them, sorted.
type Tables = BTreeMap<String, Vec<String>>;
/// Differing rows that a verdict quotes.
const EXAMPLES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Parse,
    Plan,
    Run,
}

pub trait Engine {
    fn name(&self) -> String;

    /// Plans a script's jobs without running one.
    fn plan(&mut self, script: &Script) -> Result<Vec<Graph>, (Stage, String)>;

    /// What a script prints.
    fn run(&mut self, script: &Script) -> Result<String, String>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The first engine to run the job, against which the others are held.
    Baseline,
    Same,
    Differs(String),
    Fails(Stage, String),
    /// It plans, but was not run, for this reason.
    NotRun(String),
}

/// What one engine made of one job.
pub struct Trial {
    pub engine: String,
    pub verdict: Verdict,
}

/// Runs a job only if its input ends, and then prints its results in place of writing them.
pub fn try_job(script: &Script, engines: &mut [Box<dyn Engine>]) -> Vec<Trial> {
    let mut baseline = None::<(String, Tables)>;
    let mut verdict = |engine: &mut dyn Engine| {
        let jobs = engine.plan(script).map_err(|(stage, why)| Verdict::Fails(stage, why))?;
        let tables = |of: fn(&_) -> Option<&Table>| {
            Vec::from_iter(jobs.iter().flat_map(|job| &job.operators).filter_map(move |operator| of(&operator.spec)))
        };
        let (sources, sinks) = (tables(source_table), tables(sink_table));
        if let Some(source) =
            sources.iter().find(|source| !is_repeatable(source) || sinks.iter().any(|sink| sink.name == source.name))
        {
            return Err(Verdict::NotRun(format!(
                "{} is not a fixed input; record a run, and `replay` it",
                source.name
            )));
        }
        let is_source = |name: &str| sources.iter().any(|source| source.name.rsplit('.').next() == Some(name));
        let printing = |name: &str| {
            (!is_source(name)).then(|| vec![("connector", "print".into()), ("print-identifier", name.into())])
        };
        let text =
            script::with_connectors(&script.text, printing).map_err(|error| Verdict::NotRun(error.to_string()))?;
        let printed = engine.run(&Script { text, ..script.clone() }).map_err(|why| Verdict::Fails(Stage::Run, why))?;
        let tables = fold_printed(&printed, &sinks);
        Ok(match &baseline {
            Some((name, expected)) => difference(name, expected, &tables).map_or(Verdict::Same, Verdict::Differs),
            None => {
                baseline = Some((engine.name(), tables));
                Verdict::Baseline
            }
        })
    };
    engines
        .iter_mut()
        .map(|engine| Trial {
            engine: engine.name(),
            verdict: verdict(&mut **engine).unwrap_or_else(|verdict| verdict),
        })
        .collect()
}

fn is_repeatable(source: &Table) -> bool {
    let option = |key: &str| source.options.get(key).map(String::as_str);
    match option("connector") {
        Some("filesystem") => option("source.monitor-interval").is_none(),
        Some("datagen") => source.options.iter().any(|(key, value)| key.ends_with(".kind") && value == "sequence"),
        _ => false,
    }
}

/// A table that changes fold into.
#[derive(Default)]
struct Folding(BTreeMap<String, (String, i64)>);

impl Folding {
    fn apply(&mut self, retracts: bool, key: Option<String>, row: String) {
        let change = if retracts { -1 } else { 1 };
        match key {
            Some(key) => _ = self.0.insert(key, (row, change.max(0))),
            None => self.0.entry(row.clone()).or_insert((row, 0)).1 += change,
        }
    }

    fn rows(self) -> Vec<String> {
        let mut rows = Vec::from_iter(self.0.into_values().flat_map(|(row, count)| vec![row; count.max(0) as usize]));
        rows.sort();
        rows
    }
}

/// Reads lines such as `orders> +I[1, a]`. Where a field holds `, `, a later key column is taken to be the whole rest.
fn fold_printed(printed: &str, sinks: &[&Table]) -> Tables {
    let mut tables = BTreeMap::<String, Folding>::new();
    for line in printed.lines() {
        let (head, row) = line.split_at(line.find('[').unwrap_or(0));
        let (table, kind) = head.rsplit_once("> ").unwrap_or(("", head));
        let key = sinks
            .iter()
            .find(|sink| sink.name.rsplit('.').next() == Some(table))
            .and_then(|sink| sink.primary_key.as_ref());
        let fields = Vec::from_iter(row.trim_start_matches('[').trim_end_matches(']').split(", "));
        let key = key.map(|key| format!("{:?}", Vec::from_iter(key.iter().map(|&column| fields.get(column)))));
        tables.entry(table.into()).or_default().apply(kind.starts_with('-'), key, row.into());
    }
    tables.into_iter().map(|(table, folding)| (table, folding.rows())).collect()
}

fn difference(baseline: &str, expected: &Tables, found: &Tables) -> Option<String> {
    let mut balance = BTreeMap::<(&String, &String), i64>::new();
    for (tables, sign) in [(found, 1), (expected, -1)] {
        tables
            .iter()
            .for_each(|(table, rows)| rows.iter().for_each(|row| *balance.entry((table, row)).or_default() += sign));
    }
    let side = |sign: i64, place: &str| {
        let rows = Vec::from_iter(
            balance
                .iter()
                .filter(|(_, count)| count.signum() == sign)
                .map(|((table, row), _)| format!("{table} {row}")),
        );
        (!rows.is_empty())
            .then(|| format!("{} only {place}, such as {}", rows.len(), rows[..rows.len().min(EXAMPLES)].join(", ")))
    };
    let sides = Vec::from_iter([side(1, "here"), side(-1, &format!("on {baseline}"))].into_iter().flatten());
    (!sides.is_empty()).then(|| sides.join("; "))
}

/// Runs a job on the embedded engine, unrecorded, and gives what it would have written.
pub(crate) fn results(job: &Graph) -> Result<Tables, JobError> {
    let changes = Arc::<Mutex<Vec<_>>>::default();
    dyetrace_runtime::run(job, RunOptions { sinks: Sinks::Collected(changes.clone()), ..RunOptions::default() }, None)?;
    let mut tables = BTreeMap::<String, Folding>::new();
    for change in changes.lock().unwrap_or_else(PoisonError::into_inner).iter() {
        let Some(table) = job.operator(change.sink).and_then(|sink| sink_table(&sink.spec)) else { continue };
        let key = table.primary_key.as_ref().map(|key| change.row.project(key).to_string());
        tables.entry(table.name.clone()).or_default().apply(change.kind.is_retraction(), key, change.row.to_string());
    }
    Ok(tables.into_iter().map(|(table, folding)| (table, folding.rows())).collect())
}

pub struct Embedded;

impl Engine for Embedded {
    fn name(&self) -> String {
        "embedded".into()
    }

    fn plan(&mut self, script: &Script) -> Result<Vec<Graph>, (Stage, String)> {
        script.jobs().map_err(|error| match error {
            Error::Sql { source, .. } => {
                (if source.is_syntax { Stage::Parse } else { Stage::Plan }, source.to_string())
            }
            other => (Stage::Plan, other.to_string()),
        })
    }

    fn run(&mut self, script: &Script) -> Result<String, String> {
        let printed = Arc::new(Mutex::new(Vec::new()));
        for job in script.jobs().map_err(|error| error.to_string())? {
            let options = RunOptions { stdout: printed.clone(), ..RunOptions::default() };
            dyetrace_runtime::run(&job, options, None).map_err(|error| error.to_string())?;
        }
        Ok(String::from_utf8_lossy(&printed.lock().unwrap_or_else(PoisonError::into_inner)).into())
    }
}
