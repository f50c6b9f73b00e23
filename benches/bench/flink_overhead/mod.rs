//! The CPU that a Flink job takes at each recording level, beside the same job without the agent.
//!
//! Each variant has a JVM of its own. All run the same job over the same file and take turns at it, so that a round
//! measures a job that is already warm, as one in production is.

mod jobs;
mod meter;

use std::fs;

use dyetrace_harness::Home;
use dyetrace_harness::deployment::Service;
use dyetrace_harness::flink::AgentOptions;

use self::jobs::Job;
use self::meter::{Meter, Usage};
use crate::measure::{Samples, cpu_seconds, geometric_mean, interleave, together};
use crate::nexmark::KINDS;
use crate::recorded::wait_for_merges;
use crate::scale::Scale;
use crate::{discard, report};

/// As Flink's scripts start a TaskManager. The young generation stays at the launcher's 256 MB, about that of a
/// TaskManager of the default size, so every turn pays for its collections.
const PRODUCTION: [&str; 6] =
    ["-XX:-UseSerialGC", "-XX:+UseG1GC", "-XX:TieredStopAtLevel=4", "-Xms1g", "-Xmx1g", "-XX:+AlwaysPreTouch"];

/// A name and a rule. The second differs from the first only by chance, and so shows what a ratio can resolve.
const VARIANTS: [(&str, Option<&str>); 6] = [
    ("No agent", None),
    ("No agent, again", None),
    ("`off`", Some("off")),
    ("A dye", Some("events.id=24707")),
    ("`1%`", Some("1%")),
    ("`all`", Some("all")),
];

struct Variant {
    name: &'static str,
    rule: Option<&'static str>,
    meter: Meter,
}

/// For each variant, what it used per source row in each round.
type Rounds = Vec<Vec<Usage>>;

pub fn run(scale: Scale) {
    let home = Home::private();
    let (classes, collector) = (home.path().join("classes"), discard::listen());
    Meter::compile(&classes);
    // Starting JVMs and planning are all that a tiny run's time goes on.
    let is_tiny = scale == Scale::Tiny;
    let flags = if is_tiny { &[][..] } else { &PRODUCTION };
    let chosen = VARIANTS.into_iter().filter(|(name, _)| !is_tiny || ["No agent", "`all`"].contains(name));
    let mut variants = Vec::from_iter(chosen.map(|(name, rule)| {
        let agent = rule.map(|rule| options(collector, rule));
        Variant { name, rule, meter: Meter::launch(&classes, flags, agent.as_ref()) }
    }));
    let jobs = |events| Job::all(home.path(), events).into_iter().take(if is_tiny { 1 } else { usize::MAX });

    let (warm_turns, rounds) = (scale.rounds() - 1, scale.rounds());
    let turn_events = scale.size(1000, 120_000);
    let measured = Vec::from_iter(jobs(turn_events * (warm_turns + rounds) as u64).map(|job| {
        let used = measure(&home, &job, &mut variants, warm_turns, rounds);
        (job.name, used)
    }));
    let names = Vec::from_iter(variants.iter().map(|variant| variant.name));
    ratios("CPU of the process", &names, &measured, |used| used.process_seconds);
    ratios("CPU of its Java threads", &names, &measured, |used| used.thread_seconds);
    allocations(&names, &measured);
    // The stateless job leaves the fewest events, and Top-N the most.
    collectors(&home, jobs(turn_events).step_by(KINDS.len() - 1), &mut variants);
}

fn options(collector: impl ToString, rule: &str) -> AgentOptions {
    AgentOptions::new(collector).with("on-pressure", "block").with("trace", rule)
}

fn measure(home: &Home, job: &Job, variants: &mut [Variant], warm_turns: usize, rounds: usize) -> Rounds {
    let (script, turns) = (home.write("job.sql", &job.script), (warm_turns + rounds) as u64);
    // A few bytes are left for after the last turn, so that the job's end is in none.
    let turn_bytes = (fs::metadata(&job.file).expect("the input").len() - 1) / turns;
    variants.iter_mut().for_each(|variant| variant.meter.start(&script, turn_bytes));
    variants.iter_mut().for_each(|variant| _ = variant.meter.wait_for_pause());
    let rows = (job.rows / turns) as f64;
    together(warm_turns, variants, |variant| variant.meter.turn(rows));
    let used = interleave(rounds, &Vec::from_iter(0..variants.len()), |&index| variants[index].meter.turn(rows));
    variants.iter_mut().for_each(|variant| variant.meter.resume());
    let results = Vec::from_iter(variants.iter_mut().map(|variant| variant.meter.wait_for_end()));
    let is_sound = !results[0].starts_with("0 ") && results.iter().all(|result| *result == results[0]);
    assert!(is_sound, "{} gave {results:?}", job.name);
    used
}

fn ratios(title: &str, names: &[&str], measured: &[(String, Rounds)], seconds: fn(&Usage) -> f64) {
    report::header(&[&[title], names].concat());
    let mut medians = vec![Vec::new(); names.len() - 1];
    for (job, used) in measured {
        let micros = Vec::from_iter(used.iter().map(|rounds| Samples::of(rounds, |used| seconds(used) * 1e6)));
        let ratios = Vec::from_iter(micros[1..].iter().map(|variant| variant.over(&micros[0])));
        medians.iter_mut().zip(&ratios).for_each(|(medians, ratio)| medians.push(ratio.median()));
        let cells = ratios.iter().map(|ratio| ratio.show(2, "×"));
        report::row([job.clone(), micros[0].show(2, " µs a row")].into_iter().chain(cells));
    }
    let summary = |label: &str, figure: fn(&[f64]) -> f64| {
        let cells = medians.iter().map(|medians| format!("{:.2}×", figure(medians)));
        report::row([label.into(), String::new()].into_iter().chain(cells));
    };
    summary("Geometric mean of Nexmark", |medians| geometric_mean(&medians[..medians.len().min(KINDS.len())]));
    summary("Worst", |medians| medians.iter().copied().fold(0.0, f64::max));
}

fn allocations(names: &[&str], measured: &[(String, Rounds)]) {
    report::header(&[&["Bytes allocated a row"], names].concat());
    for (job, used) in measured {
        let bytes = Vec::from_iter(used.iter().map(|rounds| Samples::of(rounds, |used| used.allocated_bytes).median()));
        let more = bytes[1..].iter().map(|variant| format!("{:+.0}", variant - bytes[0]));
        report::row([job.clone(), format!("{:.0}", bytes[0])].into_iter().chain(more));
    }
}

/// One short run of these jobs at each level, into a real agent and its store.
fn collectors(home: &Home, jobs: impl Iterator<Item = Job>, variants: &mut [Variant]) {
    let reader = home.reader();
    let agent = Service::agent(home, |command| command.args(["--spool-size", "0"]));
    let pids = [agent.process.pid(), home.store_pid().expect("a running store")];
    let mut traced = Vec::from_iter(variants.iter_mut().filter_map(|it| Some((it.name, it.rule?, &mut it.meter))));
    let names = traced.iter().map(|(name, ..)| *name);
    report::header(&Vec::from_iter(["CPU of `dyetrace agent` + ClickHouse, µs a row"].into_iter().chain(names)));
    for job in jobs {
        let cells = traced.iter_mut().map(|(_, rule, meter)| {
            let script = format!("SET 'dyetrace.options' = '{}';\n{}", options(&agent.address, rule), job.script);
            meter.start(&home.write("job.sql", script), u64::from(u32::MAX));
            meter.wait_for_pause();
            let before = pids.map(cpu_seconds);
            meter.resume();
            meter.wait_for_end();
            wait_for_merges(home);
            let [agent, store] = [0, 1].map(|part| (cpu_seconds(pids[part]) - before[part]) * 1e6 / job.rows as f64);
            let events = reader.run(None).expect("the run").events;
            assert!(*rule != "all" || events > job.rows, "{} left {events} events", job.name);
            format!("{agent:.1} + {store:.1}")
        });
        report::row([job.name.clone()].into_iter().chain(cells));
    }
}
