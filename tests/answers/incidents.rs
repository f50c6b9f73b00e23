use dyetrace_harness::flights::items;
use dyetrace_harness::{Home, Incident};

use crate::{ask, record};

/// Causes that are ordinary until someone asks about the row, and so no alarm in `check`.
const ORDINARY: [&str; 5] = ["filtered", "pending", "superseded", "evicted", "interval-miss"];
/// Causes that counters and the flight recorder show by themselves.
const SEEN_WHEN_OFF: [&str; 6] =
    ["late", "watermark-jump", "watermark-stalled", "state-expired", "parse-error", "exception"];

fn first_alarm(run: &str) -> Option<String> {
    let report = ask(run, &["check"]).json();
    items(&report["findings"])
        .iter()
        .find(|finding| finding["severity"] != "info")
        .map(|finding| finding["cause"].as_str().unwrap().to_owned())
}

#[test]
fn each_case_is_solved_by_its_question_and_by_check() {
    let mut wrong = Vec::new();
    for incident in Incident::all() {
        record(&incident.script(), &incident.name, &[]).exits(i32::from(incident.fails()));
        wrong.extend(incident.judge(Home::shared(), &incident.name).err());
        let (alarm, cause) = (first_alarm(&incident.name), incident.case["cause"].as_str());
        if alarm.as_deref() != cause.filter(|cause| !ORDINARY.contains(cause)) {
            wrong.push(format!("{}: check gives {alarm:?} for {cause:?}", incident.name));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn check_needs_no_tracing_for_what_the_engine_sees() {
    let mut wrong = Vec::new();
    for incident in Incident::all() {
        let cause = incident.case["cause"].as_str();
        if cause.is_none_or(|cause| SEEN_WHEN_OFF.contains(&cause)) {
            let name = format!("{}-off", incident.name);
            record(&incident.script(), &name, &["--trace", "off"]).exits(i32::from(incident.fails()));
            let alarm = first_alarm(&name);
            wrong.extend((alarm.as_deref() != cause).then(|| format!("{name}: {alarm:?} for {cause:?}")));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
