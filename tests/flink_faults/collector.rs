//! Whatever becomes of the collector, the job runs on, says so once, and the trace admits what it lacks.

use dyetrace_harness::wait_for;

use crate::driver::{Collector, Driver, Drivers, Job};
use crate::{assert_partial, assert_unchanged, departures, on_both_versions};

const WHY: [&str; 3] = ["why", "seats_flown", "carrier=HA"];

/// A job whose events soon outgrow the room for them.
fn cramped(collector: &Collector) -> Job {
    Job::flights("seats", collector.shedding("all").with("buffer-kb", 64))
}

#[track_caller]
fn assert_ran_on(driver: &Driver, complaint: &str) {
    assert_unchanged("seats", &driver.printed());
    let logged = driver.logged();
    assert!(logged.len() == 1 && logged[0].contains(complaint), "{logged:?}");
}

fn wait_for_every_close(collector: &Collector) {
    let open = "SELECT countIf(kind = 'open') > 0 AND countIf(kind = 'open') = countIf(kind = 'close') FROM control";
    wait_for("the last events of the job", || (collector.count(open) == 1).then_some(()));
}

#[track_caller]
fn assert_gaps_are_exact(collector: &Collector) {
    let numbered = "SELECT sum(sequence) FROM control WHERE kind = 'close'";
    let stored = "SELECT (SELECT count() FROM events) + (SELECT count() FROM control WHERE operator_id != 0)";
    let shed = "SELECT sum(count) FROM control WHERE kind = 'gap'";
    let lost = format!("SELECT ({numbered}) - ({stored})");
    wait_for("the gaps to account for all that is missing", || {
        let shed = collector.count(shed);
        (shed > 0 && shed == collector.count(&lost)).then_some(())
    });
    assert_partial(&collector.ask(&["check"]).json(), "shed");
}

on_both_versions!(the_collector_is_absent);
fn the_collector_is_absent(version: &'static str) {
    let mut drivers = Drivers::of(version);
    let driver = drivers.with_agent(true);
    let mut collector = Collector::absent("absent", version);
    driver.run(&cramped(&collector));
    assert_ran_on(driver, "cannot reach the collector");

    collector.listen();
    wait_for_every_close(&collector);
    assert_gaps_are_exact(&collector);
}

on_both_versions!(the_collector_stalls);
fn the_collector_stalls(version: &'static str) {
    let mut drivers = Drivers::of(version);
    let driver = drivers.with_agent(true);
    let mut collector = Collector::start("stalled", version);
    driver.start(&Job { options: collector.shedding("all").with("buffer-kb", 512), ..cramped(&collector) });
    wait_for("the first events", || (collector.count("SELECT count() FROM events") > 0).then_some(()));
    collector.process.as_mut().unwrap().signal(libc::SIGSTOP);
    driver.ask("finish");
    assert_ran_on(driver, "not keeping up");

    collector.process.as_mut().unwrap().signal(libc::SIGCONT);
    wait_for_every_close(&collector);
    assert_gaps_are_exact(&collector);
}

on_both_versions!(the_collector_is_killed_and_nothing_that_fits_is_lost);
fn the_collector_is_killed_and_nothing_that_fits_is_lost(version: &'static str) {
    let mut drivers = Drivers::of(version);
    let driver = drivers.with_agent(true);
    let mut collector = Collector::start("killed", version);
    driver.start(&Job::flights("seats", collector.shedding("all")));
    wait_for("the first events", || (collector.count("SELECT count() FROM events") > 0).then_some(()));
    // Stopped first, so that it dies with deliveries that it has not acknowledged.
    collector.process.as_mut().unwrap().signal(libc::SIGSTOP);
    driver.pass_rows(20);
    collector.process = None;
    driver.ask("finish");
    assert_ran_on(driver, "cannot reach the collector");
    assert_eq!(collector.ask(&["check"]).json()["coverage"], "partial");

    collector.listen();
    wait_for_every_close(&collector);
    let why =
        wait_for("a whole trace", || Some(collector.ask(&WHY).json()).filter(|why| why["coverage"] == "complete"));
    assert_eq!(why["answers"][0]["record"]["fields"]["flights"], departures(&why).len());
}
