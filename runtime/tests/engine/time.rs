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
fn a_window_fires_early_at_its_interval_if_it_has_changed_and_late_until_its_lateness_is_over() {
    let rows = "00:10,0\n00:20,400\n00:30,1000\n00:40,5000\n01:05,0\n00:50,0\n01:30,0\n00:55,0\n";
    let rows = String::from_iter(rows.lines().map(|row| format!("2024-01-01 00:{row}\n")));
    let options = ["early-fire.enabled' = 'true", "early-fire.delay' = '1 s", "late-fire.enabled' = 'true"];
    let options = [&options[..], &["late-fire.delay' = '0 s", "allow-lateness' = '20 s"]].concat();
    let settings = String::from_iter(options.iter().map(|option| format!("SET 'table.exec.emit.{option}';")));
    let query = format!("{settings} SELECT COUNT(*) FROM t WHERE PAUSE(ms) GROUP BY TUMBLE(ts, INTERVAL '1' MINUTE);");
    let job = Job::of(&[("t", "ts TIMESTAMP(3), ms INT, WATERMARK FOR ts AS ts", &rows)], &query);
    let results = Vec::from_iter(job.printed().lines().filter(|line| !line.starts_with('-')).map(String::from));
    assert_eq!(results, ["+I[2]", "+U[3]", "+U[4]", "+U[5]", "+I[2]"]);
}

#[test]
fn a_mini_batch_emits_only_the_net_effect_of_its_rows() {
    let batched = |query: &str| {
        let options = ["enabled' = 'true", "allow-latency' = '1 s", "size' = '100"];
        let settings = options.map(|option| format!("SET 'table.exec.mini-batch.{option}';")).concat();
        let tables = [("t", "k STRING, n INT, ms INT, p AS PROCTIME()", "a,1,0\na,2,0\nb,3,0\na,4,5000\na,5,0\n")];
        Job::of(&tables, &format!("{settings} CREATE VIEW v AS SELECT * FROM t WHERE PAUSE(ms); {query};")).printed()
    };
    let ranked = "SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY p DESC) AS place FROM v";
    assert_eq!(
        batched(&format!("SELECT k, n FROM ({ranked}) WHERE place = 1")),
        "+I[a, 2]\n+I[b, 3]\n-U[a, 2]\n+U[a, 5]\n"
    );
    assert_eq!(
        batched("SELECT l.n, r.n FROM v l LEFT JOIN v r ON l.n + 1 = r.n WHERE l.n < 3"),
        "+I[1, 2]\n+I[2, 3]\n"
    );
}

#[test]
fn processing_time_windows_fire_as_the_clock_passes_them() {
    let query = "SELECT COUNT(*) FROM (SELECT PROCTIME() AS p FROM t WHERE PAUSE(ms)) GROUP BY SESSION(p, INTERVAL '1' MINUTE);";
    let job = Job::of(&[("t", "ms INT", "0\n30000\n90000\n1\n2\n70000\n")], query);
    assert_eq!(job.printed(), "+I[2]\n+I[3]\n");
}
