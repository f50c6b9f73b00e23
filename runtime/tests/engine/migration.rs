//! State carried over to changed SQL.

use dyetrace_harness::fold_by_key;
use dyetrace_runtime::checkpoint::{Checkpointing, Recovery, Snapshot};
use dyetrace_runtime::migration::Compatibility::{AfterMigration, AfterRename, AsIs, Incompatible};
use dyetrace_runtime::migration::Migration;

use crate::checkpoints::{COLUMNS, rows};
use crate::support::Job;

const SUMS: &str = "SELECT k, COUNT(*) AS n, SUM(v) AS s FROM e GROUP BY k";
const JOIN: &str = "SELECT a.id, b.v FROM e a JOIN e b ON a.id = b.id + 900";

#[test]
fn changes_fall_into_their_classes() {
    let nested = |calls: &str| format!("SELECT n, {calls} FROM ({SUMS}) GROUP BY n");
    let hop = |call: &str| format!("SELECT SUM(v){call} FROM e GROUP BY HOP(t, INTERVAL '1' HOUR, INTERVAL '2' HOUR)");
    for (old, new, class, reason) in [
        (SUMS, SUMS, AsIs, ""),
        (SUMS, &*format!("SET 'table.exec.state.ttl' = '1 d'; {SUMS}"), AsIs, ""),
        (SUMS, &SUMS.replace("AS s", "AS total"), AfterRename, "total for s"),
        (SUMS, "SELECT k, SUM(v) AS s, COUNT(*) AS n FROM e GROUP BY k", AfterMigration, "another order"),
        (SUMS, &SUMS.replace("SUM(v) AS s", "MAX(v) AS top"), AfterMigration, "starts empty in top, and drops s"),
        (SUMS, &SUMS.replace("SUM(v)", "SUM(id)"), AfterMigration, "starts empty in s"),
        (SUMS, "SELECT v, COUNT(*) FROM e GROUP BY v", Incompatible, "key"),
        (JOIN, &JOIN.replace("JOIN", "LEFT JOIN"), Incompatible, "type of join"),
        (&nested("SUM(s)"), &nested("SUM(s), MIN(s)"), Incompatible, "retract"),
        (&hop(""), &hop(", COUNT(DISTINCT k)"), Incompatible, "another form"),
    ] {
        let [old, changed] = [old, new].map(|query| Job::of(&[("e", COLUMNS, "")], query));
        let migration = Migration::plan(&old.graph, &changed.graph).unwrap();
        let worst = migration.worst().unwrap();
        assert!(worst.compatibility == class && worst.reason.contains(reason), "{new}: {:?}", migration.verdicts);
    }
}

#[test]
fn a_migrated_jobs_old_columns_equal_those_of_an_unbroken_run() {
    let latest =
        "SELECT k, id FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY t DESC) n FROM e) WHERE n = 1";
    for (old, new, kept) in [
        (
            "SELECT k, MIN(v), COUNT(DISTINCT v), AVG(id) FROM e GROUP BY k",
            "SELECT k, AVG(id), COUNT(DISTINCT v), SUM(DISTINCT id) FROM e GROUP BY k",
            3,
        ),
        (
            "SELECT k, COUNT(DISTINCT v) FILTER (WHERE v > 2), SUM(DISTINCT v) FROM e GROUP BY k",
            "SELECT k, COUNT(DISTINCT v) FILTER (WHERE v > 2), COUNT(DISTINCT v) FROM e GROUP BY k",
            2,
        ),
        (JOIN, &*JOIN.replace("b.v", "b.v, b.k"), 2),
        (latest, &latest.replace("k, id", "k, id, v"), 2),
    ] {
        let (folder, rows) = (tempfile::tempdir().unwrap(), rows());
        let (saved, migrated) = (folder.path().join("saved"), folder.path().join("migrated"));
        let old = Job::of(&[("e", COLUMNS, &rows)], old);
        let changed = old.with_query(new);
        let before = old.run_briefly(None, &saved, 1).printed;
        let unmigrated = Checkpointing { restore: Some(saved.clone()), ..Checkpointing::default() };
        let refusal = Recovery::prepare(&unmigrated, &changed.graph, "run".into()).err().unwrap();
        assert!(refusal.to_string().contains("migrate"), "{refusal}");

        let migration = Migration::plan(&old.graph, &changed.graph).unwrap();
        assert!(!migration.worst().unwrap().starts_empty.is_empty());
        migration.write(&Snapshot::read(&saved).unwrap(), &migrated).unwrap();
        let [carried_on, unbroken] =
            [before + &changed.run_from(&migrated, 2).printed, changed.printed()].map(|printed| {
                let old_columns =
                    |row: &String| Vec::from_iter(row.trim_end_matches(']').split(", ").take(kept)).join(", ");
                Vec::from_iter(fold_by_key(&printed, &[0]).iter().map(old_columns))
            });
        assert_eq!(carried_on, unbroken, "{new}");
    }
}
