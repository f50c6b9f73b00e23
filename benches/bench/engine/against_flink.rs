//! Nexmark on the embedded engine and on Flink: events per CPU-second, and peak memory.
//!
//! Flink compiles each job's code anew, so a JVM is warm only some way into a job. Each engine therefore runs a query
//! once, and is timed on stretches of the input after the first part. The two take turns, a stretch at a time.
//! Peak memory comes from another run in a new JVM, since a used one holds on to what earlier jobs took.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use dyetrace_flink::{Launcher, Printer, Request, VERSIONS};
use dyetrace_harness::deployment::Service;
use dyetrace_harness::flink::jvm;
use dyetrace_harness::{Home, Outcome, Process, fold, fold_by_key, signal};

use super::{into_sink, only_job, query, run_command};
use crate::measure::{self, Samples, cpu_seconds, geometric_mean, peak_bytes};
use crate::nexmark::{Events, QUERIES};
use crate::report::{self, MEGABYTE};
use crate::scale::Scale;

type Settings = [(&'static str, &'static str)];

const BACKENDS: [&str; 2] = ["hashmap", "rocksdb"];
/// The optimising compiler, and the collector that spends least.
const JAVA_OPTIONS: [&str; 4] =
    ["-XX:TieredStopAtLevel=4", "-XX:+UseSerialGC", "-XX:-UseDynamicNumberOfCompilerThreads", "-Xmx2g"];
const COMMON: [(&str, &str); 3] =
    [("parallelism.default", "1"), ("pipeline.object-reuse", "true"), ("taskmanager.memory.managed.size", "256 mb")];
const MINI_BATCH: [(&str, &str); 3] = [
    ("table.exec.mini-batch.enabled", "true"),
    ("table.exec.mini-batch.allow-latency", "2 s"),
    ("table.exec.mini-batch.size", "5000"),
];
/// The queries that update a few groups over and over, which is what mini-batches are for.
const BATCHED: [&str; 4] = ["q4", "q15", "q16", "q17"];
/// The shares of the input between which an engine is timed.
const MARKS: [f64; 6] = [0.45, 0.55, 0.65, 0.75, 0.85, 0.95];
/// How often each engine's place is looked up. A JVM has hundreds of open files to go through.
const POLLS: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(10)];
const CLOCK_TICKS_PER_SECOND: f64 = 100.0;

struct Engines {
    flink: Launcher,
    agent: Service,
    home: Home,
}

pub fn run(scale: Scale) {
    let home = Home::private();
    let [timed, printed] =
        [scale.size(6000, 600_000), scale.size(400, 6000)].map(|count| Events::write(home.path(), count));
    let (flink, agent) = (start_flink(scale), Service::agent(&home, |command| command));
    let mut engines = Engines { flink, agent, home };
    let names = if scale == Scale::Tiny { &["q17"] } else { &QUERIES[..] };
    let (mut speeds, mut sizes) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
    report::header(&["Query", "State", "Events per CPU-second", "On Flink", "Ratio", "Peak memory", "On Flink"]);
    for &name in names {
        let script = into_sink(&timed.tables(), &query(name), "blackhole");
        let has_state = only_job(&script).operators.iter().any(|operator| operator.spec.is_stateful());
        for (at, backend) in BACKENDS.into_iter().enumerate().take(if has_state { 2 } else { 1 }) {
            let batches = if BATCHED.contains(&name) { &MINI_BATCH[..] } else { &[] };
            let settings = [&COMMON[..], &[("state.backend.type", backend)], batches].concat();
            let [own, its] = engines.results(&into_sink(&printed.tables(), &query(name), "print"), &settings);
            assert!(
                own == its,
                "{name} on {backend} leaves {} rows, and other ones than Flink's {}",
                own.len(),
                its.len()
            );
            let Some(both @ [own, its]) = &engines.speeds(&script, &settings, &timed) else {
                assert_ne!(scale, Scale::Full, "{name} on {backend} could not be timed");
                continue;
            };
            let ratio = own.over(its);
            let peaks = engines.peaks(scale, &script, &settings);
            let speed = both.each_ref().map(|engine| format!("{:.0}k", engine.median() / 1e3));
            let size = peaks.map(|bytes| format!("{:.0} MB", bytes / MEGABYTE));
            let state = if has_state { backend } else { "none" };
            report::row([name, state, &speed[0], &speed[1], &ratio.show(1, "×"), &size[0], &size[1]]);
            for at in if has_state { at..at + 1 } else { 0..2 } {
                speeds[at].push(ratio.median());
                sizes[at].push(peaks[0] / peaks[1]);
            }
        }
    }
    report::header(&["State", "Speed, geometric mean", "Slowest", "Peak memory, geometric mean", "Largest"]);
    for ((backend, speeds), sizes) in BACKENDS.into_iter().zip(speeds).zip(sizes) {
        let (slowest, largest) =
            (speeds.iter().copied().fold(f64::NAN, f64::min), sizes.iter().copied().fold(0.0, f64::max));
        let ratios =
            [geometric_mean(&speeds), slowest, geometric_mean(&sizes), largest].map(|ratio| format!("{ratio:.2}×"));
        report::row([backend.into()].into_iter().chain(ratios));
    }
}

/// Its arrays have the embedded engine first.
impl Engines {
    fn results(&mut self, script: &str, settings: &Settings) -> [Vec<String>; 2] {
        let own = Outcome::of(&mut run_command(&self.home, &self.agent, script, settings)).success().stdout;
        let graph = only_job(script);
        let result = graph.operators.last().and_then(|sink| graph.operator(sink.inputs[0].from[0]));
        // Flink 2 prints no `-U` where a key says which row an update replaces.
        let key = result.and_then(|result| result.upsert_key.as_ref());
        [own, on_flink(&mut self.flink, script, settings)]
            .map(|printed| key.map_or_else(|| fold(&printed), |key| fold_by_key(&printed, key)))
    }

    /// In events per CPU-second. `None` if the input was too short to be timed.
    fn speeds(&mut self, script: &str, settings: &Settings, input: &Events) -> Option<[Samples; 2]> {
        let mut job = Process::spawn(&mut run_command(&self.home, &self.agent, script, settings));
        let (mut own, mut its) = (Turns::new(job.pid(), POLLS[0]), Turns::new(self.flink.pid(), POLLS[1]));
        own.run_to(MARKS[0], input, || job.is_running());
        let measured = std::thread::scope(|scope| {
            let on_flink = scope.spawn(|| on_flink(&mut self.flink, script, settings));
            its.run_to(MARKS[0], input, || !on_flink.is_finished());
            for &mark in &MARKS[1..] {
                own.run_to(mark, input, || job.is_running());
                its.run_to(mark, input, || !on_flink.is_finished());
            }
            [own, its].map(|turns| turns.speeds(input))
        });
        job.wait().success();
        let [own, its] = measured;
        Some([own?, its?])
    }

    /// The most resident bytes over a whole run.
    fn peaks(&self, scale: Scale, script: &str, settings: &Settings) -> [f64; 2] {
        let own = measure::run(run_command(&self.home, &self.agent, script, settings).stdout(Stdio::null()), &[0]);
        let mut flink = start_flink(scale);
        on_flink(&mut flink, script, settings);
        [own.peak_bytes, peak_bytes(flink.pid())]
    }
}

fn start_flink(scale: Scale) -> Launcher {
    let mut java = jvm(VERSIONS[1]).command(None);
    if scale != Scale::Tiny {
        java.args(JAVA_OPTIONS);
    }
    Launcher::start(java).expect("a JVM")
}

fn on_flink(launcher: &mut Launcher, script: &str, settings: &Settings) -> String {
    let request = Request { text: Some(script.into()), ..Request::new(std::env::temp_dir().join("nexmark.sql")) };
    let (request, mut printer) =
        (settings.iter().fold(request, |request, (name, value)| request.set(name, value)), Printer::default());
    launcher.run(&request, &mut printer).unwrap_or_else(|error| panic!("{error:?}:\n{script}"));
    printer.output
}

/// Holds a process still between its stretches of the input.
struct Turns {
    pid: u32,
    poll: Duration,
    is_stopped: bool,
    /// Its share of the input and its CPU seconds, at each stop.
    stops: Vec<(f64, f64)>,
}

impl Turns {
    fn new(pid: u32, poll: Duration) -> Self {
        Self { pid, poll, is_stopped: false, stops: Vec::new() }
    }

    fn run_to(&mut self, mark: f64, input: &Events, mut is_running: impl FnMut() -> bool) {
        let (pid, size) = (self.pid, input.file.metadata().expect("the input").len() as f64);
        let reached = self.stops.last().map_or(0.0, |(share, _)| *share);
        let share = || place_in(pid, input).map(|place| place / size).filter(|share| reached < *share && *share < 1.0);
        self.resume();
        while is_running() && share().is_none_or(|share| share < mark) {
            std::thread::sleep(self.poll);
        }
        if is_running() {
            signal(pid, libc::SIGSTOP);
            self.is_stopped = true;
            if let Some(share) = share() {
                self.stops.push((share, cpu_seconds(pid) - compiling_seconds(pid)));
            }
        }
    }

    fn resume(&mut self) {
        if std::mem::take(&mut self.is_stopped) {
            signal(self.pid, libc::SIGCONT);
        }
    }

    fn speeds(self, input: &Events) -> Option<Samples> {
        let speed = |pair: &[(f64, f64)]| (pair[1].0 - pair[0].0) * input.count as f64 / (pair[1].1 - pair[0].1);
        (self.stops.len() > 1).then(|| self.stops.windows(2).map(speed).collect())
    }
}

impl Drop for Turns {
    fn drop(&mut self) {
        self.resume();
    }
}

/// The mean offset of a process's open handles on the input.
fn place_in(pid: u32, input: &Events) -> Option<f64> {
    let handles = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
    let on_input = handles.filter(|handle| fs::read_link(handle.path()).is_ok_and(|file| file == input.file));
    let places = Vec::from_iter(on_input.filter_map(|handle| {
        let details = fs::read_to_string(format!("/proc/{pid}/fdinfo/{}", handle.file_name().display())).ok()?;
        details.lines().next()?.strip_prefix("pos:")?.trim().parse::<f64>().ok()
    }));
    (!places.is_empty()).then(|| places.iter().sum::<f64>() / places.len() as f64)
}

/// What a JVM's compilers have used. A job that runs for days would hardly notice it, so it is not counted.
fn compiling_seconds(pid: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let ticks = threads.filter_map(|thread| {
        let status = fs::read_to_string(thread.path().join("stat")).ok()?;
        let (_, numbers) = status.rsplit_once(") ").filter(|(name, _)| name.contains("CompilerThre"))?;
        numbers.split(' ').skip(11).take(2).map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<f64>>()
    });
    ticks.sum::<f64>() / CLOCK_TICKS_PER_SECOND
}
