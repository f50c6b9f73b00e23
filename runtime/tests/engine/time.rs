//! Processing time on the virtual clock.

use dyetrace_trace::Kind;
use dyetrace_trace::graph::Spec;

use crate::support::Job;

#[test]
fn pause_holds_up_its_own_scan_and_the_earliest_goes_first() {
    let tables = [("a", "n INT, ms INT", "1,3600000\n2,7200000\n"), ("b", "n INT, ms INT", "10,5000000\n20,0\n")];
    let job = Job::of(&tables, "SELECT n FROM a WHERE PAUSE(ms) UNION ALL SELECT n FROM b WHERE PAUSE(ms);");
    let ran = job.trace(&["all"]).succeeded();
    let start = ran.of(job.sink(), Kind::Open)[0].time_ms;
    let arrivals =
        ran.of(job.sink(), Kind::Input).into_iter().map(|row| format!("{} {}", row.row(), row.time_ms - start));
    assert_eq!(Vec::from_iter(arrivals), ["[1] 3600000", "[10] 5000000", "[20] 5000000", "[2] 10800000"]);
}

#[test]
fn state_lives_for_its_ttl_after_its_last_write() {
    let query = "SET 'table.exec.state.ttl' = '2 s'; SELECT k, COUNT(*) FROM t WHERE PAUSE(ms) GROUP BY k;";
    let job = Job::of(&[("t", "k STRING, ms INT", "a,0\na,1999\na,1999\na,2000\n")], query);
    assert_eq!(job.printed(), "+I[a, 1]\n-U[a, 1]\n+U[a, 2]\n-U[a, 2]\n+U[a, 3]\n+I[a, 1]\n");
}

#[test]
fn expired_state_that_nobody_reads_is_swept() {
    let rows: String = (0..40_000).map(|key| format!("{key},{}\n", if key % 1000 == 0 { 5000 } else { 0 })).collect();
    let query = "SET 'table.exec.state.ttl' = '2 s'; SELECT k, COUNT(*) FROM t WHERE PAUSE(ms) GROUP BY k;";
    let job = Job::of(&[("t", "k INT, ms INT", &rows)], query);
    let (ran, aggregate) = (job.trace(&[]), job.operator(|spec| matches!(spec, Spec::GroupAggregate(_))));
    let (held, swept) = (ran.counter(aggregate, "state.entries"), ran.counter(aggregate, "state.swept"));
    assert!(held < 17_000 && held + swept == 40_000, "{held} held, {swept} swept");
}

#[test]
fn processing_time_windows_fire_as_the_clock_passes_them() {
    let query = "SELECT COUNT(*) FROM (SELECT PROCTIME() AS p FROM t WHERE PAUSE(ms)) GROUP BY SESSION(p, INTERVAL '1' MINUTE);";
    let job = Job::of(&[("t", "ms INT", "0\n30000\n90000\n1\n2\n70000\n")], query);
    assert_eq!(job.printed(), "+I[2]\n+I[3]\n");
}
