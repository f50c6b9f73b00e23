//! A script on a local Flink, with the Java agent attached.

use std::io::{self, BufWriter};
use std::sync::atomic::Ordering;

use anyhow::{anyhow, ensure};
use dyetrace_flink::{Cache, Distribution, Error, Jvm, Launcher, Recorder, Request, Tracing};
use dyetrace_runtime::check_rules;
use dyetrace_trace::Address;

use super::{Job, Recording};
use crate::exit::Exit;

pub fn cache() -> Cache {
    Cache::new(dyetrace_store::cache_dir())
}

/// Finds Flink and the agent's jar, fetching and building what is missing.
pub fn prepare(job: &Job) -> anyhow::Result<Jvm> {
    ensure!(job.plan.is_none(), "--plan works only on the embedded engine");
    Ok(Jvm::new(Distribution::choose(job.flink_version.as_deref(), &cache())?, &cache())?)
}

/// Each job of the script is a run. The second is called `NAME-2`, and so on.
pub fn run(job: &Job, jvm: &Jvm, recording: &Recording) -> anyhow::Result<()> {
    let tracing = Tracing {
        collector: recording.collector()?,
        name: job.name.clone(),
        rules: job.rules.clone(),
        masks: job.masks.clone(),
        mask_key_file: job.mask_key_file.clone(),
        pressure: job.pressure,
    };
    ensure!(matches!(tracing.collector.address, Address::Tcp { .. }), "Flink can send only to an agent at HOST:PORT");
    let mut request = Request { text: Some(job.text.clone()), ..Request::new(&job.script) };
    if job.parallelism > 1 {
        request = request.set("parallelism.default", job.parallelism);
    }
    request.settings.extend(job.settings.iter().cloned());

    let mut java = jvm.command(Some(&tracing.agent_options(&job.name)));
    java.env("DYETRACE_AGENT_TOKEN", &tracing.collector.token);
    let mut launcher = Launcher::start(java)?;
    let check = |graph: &_| check_rules(graph, &job.rules, &job.masks).map_err(|error| error.to_string());
    let stop = recording.stop_flag();
    let output = BufWriter::new(io::stdout());
    let mut recorder = Recorder::new(&tracing, &jvm.distribution.version, &check, output, stop.clone());
    let outcome = launcher.run_until(&request, &mut recorder, &stop);
    let (runs, outcome) = recorder.finish(outcome);
    runs.iter().for_each(|run| recording.expect(run));

    let script = job.script.display();
    match outcome {
        Err(Error::Script(failure)) => {
            let exit = if failure.running { Exit::Problem } else { Exit::BadInput };
            Err(exit.because(anyhow!("{script}: {failure}")))
        }
        Err(error @ Error::JvmEnded(_)) => Err(Exit::Problem.because(error)),
        Err(Error::Send(error)) => Err(error.into()),
        Ok(()) if runs.is_empty() && !stop.load(Ordering::Relaxed) => {
            tracing::warn!("{script} started no job: it needs an INSERT or a query");
            Ok(())
        }
        outcome => Ok(outcome?),
    }
}
