//! What each recording level takes, and leaves.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use dyetrace_harness::{repo, wait_for};
use dyetrace_runtime::{JobError, RunOptions};
use dyetrace_trace::graph::Spec;
use dyetrace_trace::rules::{is_sampled, split_hash};
use dyetrace_trace::wire::Rule;
use dyetrace_trace::{Event, Kind, Selection};

use crate::support::{Collector, Job, recording, rule};

fn departures() -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(repo("examples/flights/departures.csv")).unwrap();
    text.lines().map(|line| line.split(',').map(String::from).collect()).collect()
}

fn chosen(events: Vec<&Event>, selection: Selection) -> Vec<String> {
    events.iter().filter(|event| event.selection() == selection).map(|event| event.row().to_string()).collect()
}

#[test]
fn all_records_every_step_and_agrees_with_the_counters() {
    let job = Job::flights("hourly");
    let ran = job.trace(&["all"]).succeeded();
    let window = job.operator(|spec| matches!(spec, Spec::WindowAggregate(_)));
    for (kind, counter, count) in
        [(Kind::Input, "in.0", 3229), (Kind::Drop, "drop.late", 286), (Kind::Output, "out", 215)]
    {
        assert_eq!((ran.of(window, kind).len() as u64, ran.counter(window, counter)), (count, count));
    }
    for input in ran.of(window, Kind::Input) {
        assert_eq!(ran.events[&input.parent].fields, input.fields);
        assert_eq!(ran.events[&input.head].row().get(6).as_millis(), input.event_time);
    }
    assert!(ran.of(window, Kind::Drop).iter().all(|drop| drop.watermark >= drop.window_end.map(|end| end - 1)));
}

#[test]
fn off_counts_every_late_row_and_keeps_the_worst_with_its_source_row() {
    let job = Job::flights("hourly");
    let window = job.operator(|spec| matches!(spec, Spec::WindowAggregate(_)));
    let (off, all) = (job.trace(&["off"]).succeeded(), job.trace(&["all"]).succeeded());
    let kept = off.of(window, Kind::Drop);
    assert_eq!(off.counter(window, "drop.late"), 286);
    assert!((20..100).contains(&kept.len()), "{}", kept.len());
    let worst = |drops: &[&Event]| drops.iter().map(|drop| drop.watermark.unwrap() - drop.window_end.unwrap()).max();
    assert_eq!(worst(&kept), worst(&all.of(window, Kind::Drop)));
    for drop in kept {
        assert_eq!((drop.selection(), off.events[&drop.step().0].kind()), (Selection::Anomaly, Kind::Input));
        assert_eq!(off.events[&drop.head].row().get(6).as_millis(), drop.event_time);
    }
    assert!(off.of(job.sink(), Kind::Input).is_empty());
}

#[test]
fn off_keeps_a_read_of_expired_state_and_the_row_that_threw_the_watermark() {
    let job = Job::incident("paid-orders-missing");
    let ran = job.trace(&["off"]).succeeded();
    let expired = ran.of(job.operator(|spec| matches!(spec, Spec::Join(_))), Kind::StateExpired)[0];
    assert!(expired.time_ms - expired.event_time.unwrap() >= 2000);
    assert_eq!(ran.events[&ran.events[&expired.step().0].head].row().get(2).to_string(), "A102");

    let job = Job::incident("freezer-report-stops");
    let ran = job.trace(&["off"]).succeeded();
    let outgoing = ran.of(job.operator(|spec| matches!(spec, Spec::Watermark(_))), Kind::WatermarkOut);
    let [.., jump, _final] = outgoing[..] else { panic!("too few watermarks") };
    assert_eq!(ran.events[&jump.head].row().get(3).as_millis(), jump.event_time.map(|time| time + 60_000));
}

#[test]
fn a_dye_reaches_the_sink_and_spreads_to_no_neighbour() {
    let job = Job::flights("seats");
    let flown = departures().iter().filter(|row| row[3] == "N114UW" && row[7] != "NA").count();
    for (rule, parallelism) in [("departures.tailnum=N114UW", 1), ("planes.tailnum=N114UW", 2)] {
        let ran = job.run(RunOptions { parallelism, ..recording(&[rule]) }).succeeded();
        let join = job.operator(|spec| matches!(spec, Spec::Join(_)));
        assert_eq!(chosen(ran.of(join, Kind::Output), Selection::Dyed).len(), flown, "{rule}");
        let results = ran.of(job.sink(), Kind::Input);
        assert!((flown..=2 * flown).contains(&results.len()) && flown > 0, "{rule}");
        let aggregate = job.operator(|spec| matches!(spec, Spec::GroupAggregate(_)));
        assert_eq!(chosen(ran.of(aggregate, Kind::Input), Selection::Neighbour).len(), 100, "{rule}");
        assert!(ran.counter(aggregate, "over-budget") > 0);
    }
}

#[test]
fn a_dye_follows_a_row_into_each_of_its_windows_and_through_a_mini_batch() {
    let columns = "id INT, k STRING, t TIMESTAMP(3), WATERMARK FOR t AS t";
    let rows = "1,a,2024-01-01 00:00:10\n2,a,2024-01-01 00:01:10\n3,b,2024-01-01 00:01:20\n4,a,2024-01-01 00:03:10\n";
    let hop = "SELECT k, MINUTE(window_end), COUNT(*) FROM TABLE(HOP(TABLE e, DESCRIPTOR(t), INTERVAL '1' MINUTE, \
               INTERVAL '2' MINUTE)) GROUP BY k, window_start, window_end;";
    let batched = "SET 'table.exec.mini-batch.enabled' = 'true'; SET 'table.exec.mini-batch.allow-latency' = '1 h';\
                   SET 'table.exec.mini-batch.size' = '3'; SELECT k, COUNT(*) FROM e GROUP BY k;";
    for (query, dyed) in [(hop, &["[a, 2, 2]", "[a, 3, 1]"][..]), (batched, &["[a, 2]"])] {
        let job = Job::of(&[("e", columns, rows)], query);
        assert_eq!(chosen(job.trace(&["e.id=2"]).of(job.sink(), Kind::Input), Selection::Dyed), dyed);
    }
}

#[test]
fn a_sample_takes_rows_by_position_and_records_them_only_at_the_named_operators() {
    let job = Job::flights("hourly");
    let window = job.operator(|spec| matches!(spec, Spec::WindowAggregate(_)));
    let rules = vec![Rule { operators: vec![window.name.clone()], ..rule("5%") }];
    let ran = job.run(RunOptions { rules, ..RunOptions::default() }).succeeded();
    let is_taken =
        |(row, line): &(&Vec<String>, u64)| row[7] != "NA" && is_sampled(split_hash("departures.csv"), *line, 50_000);
    let taken = departures().iter().zip(1..).filter(is_taken).count();
    assert_eq!(chosen(ran.of(window, Kind::Input), Selection::Sampled).len(), taken);
    assert!(ran.events.values().all(|event| event.selection() != Selection::Sampled || event.operator() == window.id));
}

#[test]
fn a_rule_that_names_nothing_is_refused_with_the_nearest_name() {
    for (rule, complaint) in
        [("departure.id=1", "departures"), ("departures.tail=x", "tailnum"), ("departures.id=x", "INT")]
    {
        match Job::flights("hourly").trace(&[rule]).outcome {
            Err(JobError::Input(message)) => assert!(message.contains(complaint), "{message}"),
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn live_rules_take_effect_and_expire_on_a_running_job() {
    let query = "CREATE TABLE g (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '500'); SELECT n FROM g;";
    let (job, collector, stop) = (Job::of(&[], query), Arc::<Collector>::default(), Arc::<AtomicBool>::default());
    let await_event = |what: &str, after: u64, is_wanted: &dyn Fn(&Event) -> bool| {
        let is_it = |event: &&Event| event.operator() == job.sink().id && event.id > after && is_wanted(event);
        wait_for(what, || collector.events.lock().unwrap().iter().find(is_it).map(|event| event.id))
    };
    let rules_are = |count| {
        move |event: &Event| {
            event.kind() == Kind::Rules && event.detail.as_ref().unwrap().rules.as_ref().unwrap().rules.len() == count
        }
    };
    let (ran, expired) = std::thread::scope(|scope| {
        let options = RunOptions { stop: stop.clone(), ..recording(&["all"]) };
        let running = scope.spawn(|| job.run_into(options, collector.clone()));
        await_event("a row", 0, &|event| event.kind() == Kind::Input);
        let tap = Rule { operators: vec![job.sink().name.clone()], per_second: 5, ..rule("tap") };
        collector.set_live_rules(vec![rule("off"), tap.clone()]);
        let tapped = await_event("a tapped row", 0, &|event| event.selection() == Selection::Tapped);
        let soon = jiff::Timestamp::now().as_millisecond() + 300;
        collector.set_live_rules(vec![rule("off"), Rule { expires_at_ms: soon, ..tap }]);
        let expired = await_event("the tap to expire", tapped, &rules_are(1));
        await_event("a heartbeat", expired, &|event| event.kind() == Kind::Stats);
        stop.store(true, Ordering::Relaxed);
        (running.join().unwrap().succeeded(), expired)
    });
    assert!(ran.of(job.sink(), Kind::Input).iter().all(|input| input.id < expired));
    assert_eq!(ran.counter(job.sink(), "in.0"), ran.printed.lines().count() as u64);
}
