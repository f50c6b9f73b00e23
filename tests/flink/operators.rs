//! Exact lineage through every kind of streaming operator.

use dyetrace_harness::Home;
use dyetrace_harness::flights::{ids, items};
use dyetrace_harness::flink::TracedFlink;

use crate::cases::{self, Case};

crate::on_both_versions!(why_finds_exactly_the_source_rows);

fn why_finds_exactly_the_source_rows(version: &str) {
    let mut flink = TracedFlink::start(version, Home::shared());
    check_sources(version, |run, case| drop(flink.record(run, &case.request).unwrap()));
}

#[test]
fn the_embedded_engine_gives_the_same_source_rows() {
    let home = Home::shared();
    check_sources("embedded", |run, Case { request, .. }| {
        let paths = format!("'path' = '{}/", request.script.parent().unwrap().display());
        let script = home.write(&format!("{run}.sql"), request.text.as_ref().unwrap().replace("'path' = '", &paths));
        home.run(["run", script.to_str().unwrap()]).success();
    });
}

fn check_sources(engine: &str, mut record: impl FnMut(&str, &Case)) {
    crate::check_each(
        cases::all(),
        |case| case.name,
        |case| {
            let run = format!("{}-{engine}", case.name);
            record(&run, case);
            let why =
                Home::shared().run(["why", "--run", &run, "--json"].iter().chain(&case.question)).success().json();
            assert_eq!(why["coverage"], "complete", "{}", why["coverage_notes"]);
            let [answer] = items(&why["answers"]) else { panic!("not one answer: {why}") };
            assert_eq!(ids(items(&answer["sources"])), case.sources);
        },
    );
}
