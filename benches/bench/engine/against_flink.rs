//! Nexmark on the embedded engine and on Flink: events per CPU-second, and peak memory.

use std::fs;
use std::process::Stdio;

use dyetrace_flink::{Launcher, Printer, Request, VERSIONS};
use dyetrace_harness::Home;
use dyetrace_harness::deployment::Service;
use dyetrace_harness::flink::jvm;

use super::{Folded, into_sink, query, run_command};
use crate::measure::{self, Samples, cpu_seconds, geometric_mean, interleave, peak_bytes, reset_peak};
use crate::nexmark::{Events, QUERIES};
use crate::report::{self, MEGABYTE};
use crate::scale::Scale;

type Settings = Vec<(&'static str, &'static str)>;

const BACKENDS: [&str; 2] = ["hashmap", "rocksdb"];
/// The optimising compiler, and the collector that spends least on one core.
const JAVA_OPTIONS: [&str; 4] =
    ["-XX:TieredStopAtLevel=4", "-XX:+UseSerialGC", "-XX:-UseDynamicNumberOfCompilerThreads", "-Xmx2g"];
const COMMON: [(&str, &str); 3] =
    [("parallelism.default", "1"), ("pipeline.object-reuse", "true"), ("taskmanager.memory.managed.size", "256 mb")];
const MINI_BATCH: [(&str, &str); 3] = [
    ("table.exec.mini-batch.enabled", "true"),
    ("table.exec.mini-batch.allow-latency", "2 s"),
    ("table.exec.mini-batch.size", "50000"),
];
/// The queries with an operator that takes mini-batches.
const BATCHED: [&str; 9] = ["q3", "q4", "q7", "q9", "q15", "q16", "q17", "q18", "q20"];
const CLOCK_TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone, Copy)]
struct Used {
    cpu_seconds: f64,
    peak_bytes: f64,
}

enum Engine<'a> {
    Embedded(&'a Home, &'a Service),
    Flink(Launcher),
}

pub fn run(scale: Scale) {
    let home = Home::private();
    let agent = Service::agent(&home, |command| command);
    let count = scale.size(400, 300_000);
    let [timed, printed, least] =
        [count, scale.size(400, 10_000), 50].map(|count| Events::write(home.path(), count).tables());
    let mut java = jvm(VERSIONS[1]).command(None);
    if scale != Scale::Tiny {
        java.args(JAVA_OPTIONS);
    }
    let mut engines = [Engine::Embedded(&home, &agent), Engine::Flink(Launcher::start(java).expect("a JVM"))];
    let wanted = std::env::var("DYETRACE_BENCH_QUERIES").ok().or((scale == Scale::Tiny).then(|| "q17".into()));
    let names = wanted.as_ref().map_or(QUERIES.into(), |wanted| Vec::from_iter(wanted.split(',')));
    for backend in BACKENDS {
        let title = format!("State in {backend}");
        report::header(&[&title, "Events per CPU-second", "On Flink", "Ratio", "Peak memory", "On Flink", "Ratio"]);
        let plain = [&COMMON[..], &[("state.backend.type", backend)]].concat();
        let (mut speeds, mut sizes) = (Vec::new(), Vec::new());
        for &name in &names {
            let script = |tables, sink| into_sink(tables, &query(name), sink);
            let (full, empty) = (script(&timed, "blackhole"), script(&least, "blackhole"));
            let mut choices = vec![plain.clone()];
            choices.extend(BATCHED.contains(&name).then(|| [&plain[..], &MINI_BATCH].concat()));
            // The trials also warm the JVM up.
            let best = engines.each_mut().map(|engine| {
                let trials = choices.iter().map(|settings| (engine.time(&full, settings).cpu_seconds, settings));
                trials.min_by(|a, b| a.0.total_cmp(&b.0)).expect("a choice").1
            });
            let results = [0, 1].map(|at| engines[at].result(&script(&printed, "print"), best[at]));
            assert_eq!(results[0], results[1], "{name} on {backend}");
            let start_up = [0, 1].map(|at| engines[at].time(&empty, best[at]).cpu_seconds);
            let used = interleave(scale.rounds(), &[0, 1], |&at| engines[at].time(&full, best[at]));
            let speed = [0, 1].map(|at| Samples::of(&used[at], |run| count as f64 / (run.cpu_seconds - start_up[at])));
            let size = [0, 1].map(|at| Samples::of(&used[at], |run| run.peak_bytes / MEGABYTE));
            let (faster, smaller) = (speed[0].over(&speed[1]), size[0].over(&size[1]));
            let [own_speed, its_speed] = speed.map(|speed| format!("{:.0}k", speed.median() / 1e3));
            let [own_size, its_size] = size.map(|size| format!("{:.0} MB", size.median()));
            report::row([
                name.into(),
                own_speed,
                its_speed,
                faster.show(1, "×"),
                own_size,
                its_size,
                format!("{:.2}×", smaller.median()),
            ]);
            speeds.push(faster.median());
            sizes.push(smaller.median());
        }
        let worst = (speeds.iter().copied().fold(f64::MAX, f64::min), sizes.iter().copied().fold(0.0, f64::max));
        for (label, (speed, size)) in
            [("Geometric mean", (geometric_mean(&speeds), geometric_mean(&sizes))), ("Worst", worst)]
        {
            report::row([label, "", "", &format!("{speed:.1}×"), "", "", &format!("{size:.2}×")]);
        }
    }
}

impl Engine<'_> {
    fn time(&mut self, script: &str, settings: &Settings) -> Used {
        match self {
            Self::Embedded(home, agent) => {
                let used = measure::run(run_command(home, agent, script, settings).stdout(Stdio::null()), &[0]);
                Used { cpu_seconds: used.cpu_seconds, peak_bytes: used.peak_bytes }
            }
            Self::Flink(launcher) => {
                let pid = launcher.pid();
                reset_peak(pid);
                let before = cpu_seconds(pid) - compiling_seconds(pid);
                on_flink(launcher, script, settings);
                Used { cpu_seconds: cpu_seconds(pid) - compiling_seconds(pid) - before, peak_bytes: peak_bytes(pid) }
            }
        }
    }

    fn result(&mut self, script: &str, settings: &Settings) -> Folded {
        match self {
            Self::Embedded(home, agent) => {
                Folded::printed_by(&mut run_command(home, agent, script, settings), home.path())
            }
            Self::Flink(launcher) => Folded::of(on_flink(launcher, script, settings).as_bytes()),
        }
    }
}

fn on_flink(launcher: &mut Launcher, script: &str, settings: &Settings) -> String {
    let request = Request { text: Some(script.into()), ..Request::new(std::env::temp_dir().join("nexmark.sql")) };
    let (request, mut printer) =
        (settings.iter().fold(request, |request, (name, value)| request.set(name, value)), Printer::default());
    launcher.run(&request, &mut printer).unwrap_or_else(|error| panic!("{error:?}:\n{script}"));
    printer.output
}

/// What the JVM's compilers have used. A job that runs for days would hardly notice it, so it is not counted.
fn compiling_seconds(pid: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).expect("a running JVM").flatten();
    let ticks = threads.filter_map(|thread| {
        let status = fs::read_to_string(thread.path().join("stat")).ok()?;
        let (_, numbers) = status.rsplit_once(") ").filter(|(name, _)| name.contains("CompilerThre"))?;
        numbers.split(' ').skip(11).take(2).map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<f64>>()
    });
    ticks.sum::<f64>() / CLOCK_TICKS_PER_SECOND
}
