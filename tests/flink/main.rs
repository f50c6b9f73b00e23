//! dyetrace on real Flink.

mod cases;
mod flights;
mod graph;
mod incidents;
mod kafka;
mod launcher;
mod long_files;
mod operators;
mod plan;
mod sources;

use std::panic::{AssertUnwindSafe, catch_unwind};

use dyetrace_harness::on_both_versions;

/// Goes on after a case that fails, since cases share a test only to share its JVM. `CASE=NAME` runs one.
fn check_each<T>(cases: Vec<T>, name: impl Fn(&T) -> &str, mut check: impl FnMut(&T)) {
    let only = std::env::var("CASE").ok();
    let chosen = Vec::from_iter(cases.iter().filter(|case| only.as_ref().is_none_or(|only| only == name(case))));
    assert!(!chosen.is_empty(), "no such case");
    let fails = |case: &&T| {
        let failed = catch_unwind(AssertUnwindSafe(|| check(case))).is_err();
        if failed {
            eprintln!("in the case {}", name(case));
        }
        failed
    };
    let failed = Vec::from_iter(chosen.into_iter().filter(fails).map(&name));
    assert!(failed.is_empty(), "these cases failed: {failed:?}");
}
