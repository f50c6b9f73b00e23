//! Exact lineage through every kind of streaming operator.

use dyetrace_harness::Home;
use dyetrace_harness::flights::{ids, items};
use dyetrace_harness::flink::TracedFlink;

use crate::cases;

crate::on_both_versions!(why_finds_exactly_the_source_rows);

fn why_finds_exactly_the_source_rows(version: &str) {
    let mut flink = TracedFlink::start(version, Home::shared());
    crate::check_each(
        cases::all(),
        |case| case.name,
        |case| {
            let run = format!("{}-{version}", case.name);
            flink.record(&run, &case.request).unwrap();
            let why =
                Home::shared().run(["why", "--run", &run, "--json"].iter().chain(&case.question)).success().json();
            assert_eq!(why["coverage"], "complete", "{}", why["coverage_notes"]);
            let [answer] = items(&why["answers"]) else { panic!("not one answer: {why}") };
            assert_eq!(ids(items(&answer["sources"])), case.sources);
        },
    );
}
