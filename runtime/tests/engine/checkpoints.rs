//! Jobs that are stopped and carried on.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use dyetrace_harness::{fold, repo, wait_for};
use dyetrace_runtime::RunOptions;
use dyetrace_runtime::checkpoint::{CheckpointError, Checkpointing, Recovery, Snapshot};
use dyetrace_runtime::migration::Migration;
use dyetrace_trace::Kind;
use dyetrace_trace::graph::Spec;

use crate::support::Job;

pub const COLUMNS: &str = "id INT, k INT, v INT, t TIMESTAMP(3), WATERMARK FOR t AS t - INTERVAL '1' MINUTE";
const ROWS: u64 = 2400;

/// Between them they keep every kind of state.
pub const QUERIES: [&str; 7] = [
    "SELECT c, COUNT(DISTINCT k), MIN(s) FROM (SELECT k, COUNT(*) c, SUM(v) s FROM e GROUP BY k) GROUP BY c",
    "SELECT a.id, b.id FROM e a LEFT JOIN e b ON a.id = b.id + 900",
    "SELECT a.id, b.id FROM e a LEFT JOIN e b ON a.v = b.k AND a.t BETWEEN b.t AND b.t + INTERVAL '9' SECOND",
    "SELECT k, SUM(v) FROM e GROUP BY k, HOP(t, INTERVAL '2' MINUTE, INTERVAL '6' MINUTE)",
    "SELECT k, COUNT(DISTINCT v) FROM e GROUP BY k, SESSION(t, INTERVAL '20' SECOND)",
    "SELECT id, SUM(v) OVER (PARTITION BY k ORDER BY t RANGE INTERVAL '5' MINUTE PRECEDING) FROM e",
    "SELECT k, id FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY v, id) n FROM e) WHERE n <= 3",
];

/// A little out of order, and never late.
pub fn rows() -> String {
    let row = |id: u64| {
        let second = id + id * 7 % 20;
        format!("{id},{},{},2024-01-01 00:{:02}:{:02}\n", id * id % 37, id * 31 % 101, second / 60, second % 60)
    };
    (0..ROWS).map(row).collect()
}

/// Runs a job in three parts, each at its own parallelism and the second on RocksDB, and gives all that they printed.
fn in_parts(job: &Job, [first, second, third]: [usize; 3]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let (one, two) = (folder.path().join("one"), folder.path().join("two"));
    let parts = [
        job.run_briefly(None, &one, first),
        job.on_rocksdb("40 kb").run_briefly(Some(&one), &two, second),
        job.run_from(&two, third),
    ];
    let source = job.operator(|spec| matches!(spec, Spec::Source(_)));
    assert!(parts[1].counter(source, "out") > 0, "the first part read all of the input");
    assert_eq!(parts[2].of(source, Kind::Open)[0].detail.as_ref().unwrap().restored_checkpoint, Some(2));
    parts.map(|part| part.printed).concat()
}

#[test]
fn a_restored_job_drops_the_same_late_rows_and_prints_the_same_lines() {
    let many_timers = "SELECT id, SUM(v) FROM e GROUP BY id, TUMBLE(t, INTERVAL '1' HOUR)";
    for job in [Job::flights("hourly"), Job::of(&[("e", COLUMNS, &rows())], many_timers)] {
        assert_eq!(in_parts(&job, [1, 1, 1]), job.printed());
    }
}

#[test]
fn every_kind_of_state_restores_at_another_parallelism() {
    let rows = rows();
    for query in QUERIES {
        let job = Job::of(&[("e", COLUMNS, &rows)], query);
        assert_eq!(fold(&in_parts(&job, [1, 3, 2])), fold(&job.printed()), "{query}");
    }
}

fn segment_sizes(folder: &Path) -> impl Iterator<Item = (u64, u64)> {
    fs::read_dir(folder).unwrap().map(Result::unwrap).filter_map(|file| {
        Some((file.file_name().to_str()?.strip_prefix("segment-")?.parse().ok()?, file.metadata().ok()?.len()))
    })
}

#[test]
fn checkpoints_under_load_are_exact_and_small_and_a_torn_one_is_passed_over() {
    ["hashmap", "rocksdb"].into_iter().for_each(checkpoint_under_load);
}

fn checkpoint_under_load(backend: &str) {
    const KEYS: usize = 10_000;
    let script = format!(
        "SET 'state.backend.type' = '{backend}'; SET 'taskmanager.memory.managed.size' = '40 kb';
         SET 'execution.checkpointing.interval' = '30 ms'; SET 'table.exec.mini-batch.enabled' = 'true';
         SET 'table.exec.mini-batch.allow-latency' = '1 h'; SET 'table.exec.mini-batch.size' = '77';
         CREATE TABLE g (n BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '20000',
           'fields.n.kind' = 'sequence', 'fields.n.start' = '0', 'fields.n.end' = '1000000000');
         SELECT k, COUNT(*) FROM (SELECT IF(n < {KEYS}, n, MOD(n, {KEYS} / 100)) AS k FROM g) GROUP BY k;"
    );
    let (job, folder, stop) = (Job::of(&[], &script), tempfile::tempdir().unwrap(), Arc::<AtomicBool>::default());
    let checkpointing = Checkpointing { checkpoints: Some(folder.path().into()), ..Checkpointing::default() };
    let counts = |snapshot: &Snapshot| Vec::from_iter(snapshot.entries().map(Result::unwrap).map(|entry| entry.row));
    let latest = |is_wanted: &dyn Fn(&Snapshot) -> bool| {
        wait_for("a checkpoint", || Snapshot::read(folder.path()).ok().filter(is_wanted))
    };
    let (ran, filled) = std::thread::scope(|scope| {
        let options =
            job.saving(&checkpointing, RunOptions { parallelism: 2, stop: stop.clone(), ..RunOptions::default() });
        let running = scope.spawn(|| job.run(options));
        let filled = latest(&|snapshot| counts(snapshot).len() == KEYS);
        let second = Recovery::prepare(&checkpointing, &job.graph, "other".into());
        latest(&|snapshot| snapshot.id > filled.id + 2);
        stop.store(true, Ordering::Relaxed);
        assert!(matches!(second, Err(CheckpointError::InUse(_))));
        (running.join().unwrap().succeeded(), filled)
    });
    let (full, same) = (tempfile::tempdir().unwrap(), Migration::plan(&job.graph, &job.graph).unwrap());
    same.write(&filled, full.path()).unwrap();
    let full_bytes: u64 = segment_sizes(full.path()).map(|(_, bytes)| bytes).sum();
    let smallest = segment_sizes(folder.path()).filter(|(id, _)| *id > filled.id).map(|(_, bytes)| bytes).min();
    assert!(smallest.unwrap() * 10 < full_bytes, "{smallest:?} of {full_bytes}");

    let last = Snapshot::read(folder.path()).unwrap();
    let counted =
        |snapshot: &Snapshot| counts(snapshot).iter().filter_map(|row| row.get(1).as_i64()).sum::<i64>() as u64;
    let source = job.operator(|spec| matches!(spec, Spec::Source(_)));
    assert_eq!(counted(&last), ran.counter(source, "out"));

    let manifest = folder.path().join(format!("checkpoint-{:06}", last.id));
    fs::File::options().write(true).open(&manifest).unwrap().set_len(200).unwrap();
    assert!(matches!(Snapshot::read(&manifest), Err(CheckpointError::Damaged(_))));
    assert_eq!(Snapshot::read(folder.path()).unwrap().id, last.id - 1);
}

const SAMPLE: &str = "runtime/tests/samples/checkpoint-1";

/// The sample is a savepoint of this job in another folder, stopped after the file `first` with its window open.
#[test]
fn the_sample_of_version_1_restores() {
    let job = Job::at(&repo("runtime/tests/samples/checkpoint-1.sql"));
    assert_eq!(fold(&job.run_from(&repo(SAMPLE), 2).printed), ["[a, 2, 17]", "[b, 1, 1]"]);
}

#[test]
fn any_damaged_byte_is_noticed_and_only_the_owner_may_read() {
    let (sample, folder) = (Snapshot::read(&repo(SAMPLE)).unwrap(), tempfile::tempdir().unwrap());
    let copy = folder.path().join("copy");
    Migration::plan(&sample.graph, &sample.graph).unwrap().write(&sample, &copy).unwrap();
    let files = fs::read_dir(&copy).unwrap().map(|file| file.unwrap().path());
    for path in files.chain([copy.clone()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    let segment = copy.join("segment-000001");
    let whole = fs::read(&segment).unwrap();
    for at in 0..whole.len() {
        for damaged in [whole[..at].to_vec(), [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat()] {
            fs::write(&segment, damaged).unwrap();
            assert!(matches!(Snapshot::read(&copy), Err(CheckpointError::Damaged(_))), "{at}");
        }
    }
}
