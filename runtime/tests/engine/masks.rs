//! What must never leave the job.

use dyetrace_runtime::{JobError, Masking, RunOptions};
use dyetrace_trace::graph::Spec;
use dyetrace_trace::rules::MaskKey;
use dyetrace_trace::{Kind, Value};
use prost::Message;

use crate::support::{Job, Ran, recording};

const KEY: MaskKey = MaskKey([7; 16]);
const COLUMNS: &str = "id INT, email STRING, t TIMESTAMP(3), WATERMARK FOR t AS t";
const ROWS: &str = "1,quokka@x,2024-01-01 00:00:01\n2,quokka@y,2024-01-01 00:09:00\n3,quokka@x,2024-01-01 00:00:02\n";

fn masked(job: &Job, column: &str, rules: &[&str]) -> Ran {
    job.run(RunOptions { masking: Some(Masking { columns: vec![column.into()], key: KEY }), ..recording(rules) })
}

fn holds(ran: &Ran, text: &str) -> bool {
    ran.events.values().any(|event| String::from_utf8_lossy(&event.encode_to_vec()).to_lowercase().contains(text))
}

#[test]
fn a_masked_value_appears_in_no_key_state_rule_or_message() {
    for query in [
        "SELECT UPPER(email), COUNT(*) FROM u GROUP BY UPPER(email)",
        "SELECT MAX(e), COUNT(DISTINCT e), LISTAGG(e), LAST_VALUE(e) FROM (SELECT MIN(email) e FROM u GROUP BY MOD(id, 2))",
        "SELECT * FROM u a LEFT JOIN (SELECT email, MAX(id) FROM u GROUP BY email) b ON a.email = b.email",
        "SELECT a.id FROM u a JOIN u b ON a.id = b.id AND a.email >= b.email AND a.t BETWEEN b.t AND b.t + INTERVAL '1' HOUR",
        "SELECT id FROM (SELECT *, ROW_NUMBER() OVER (ORDER BY email) AS n FROM u) WHERE n <= 2",
        "SELECT MIN(email) OVER (ORDER BY t ROWS 1 PRECEDING) FROM u",
        "SELECT ARRAY_AGG(email) FROM u GROUP BY SESSION(t, INTERVAL '1' MINUTE)",
        "SELECT part FROM u, UNNEST(ARRAY[email]) AS p(part) UNION ALL SELECT 'x' FROM u",
        "SELECT CAST(email AS INT) FROM u",
    ] {
        let job = Job::of(&[("u", COLUMNS, ROWS)], query);
        let plain = job.trace(&["all"]);
        assert!(holds(&plain, "quokka"), "{query}");
        for rules in [&["all"], &["u.email=quokka@x"], &["off"]] {
            let ran = masked(&job, "u.email", rules);
            assert!(!ran.events.is_empty() && !holds(&ran, "quokka"), "{query} under {rules:?}");
            assert_eq!(ran.printed, plain.printed);
        }
    }
}

#[test]
fn equal_masked_values_still_match_and_other_columns_stay() {
    let job = Job::of(&[("u", COLUMNS, ROWS)], "SELECT email, SUM(id) FROM u GROUP BY email;");
    let ran = masked(&job, "u.email", &["all"]).succeeded();
    let last = *ran.of(job.operator(|spec| matches!(spec, Spec::GroupAggregate(_))), Kind::Output).last().unwrap();
    let hash = KEY.mask(&Value::string("quokka@x"));
    assert_eq!((last.key_row().values(), last.row().values()), (vec![hash.clone()], vec![hash, Value::Int(4)]));
}

#[test]
fn a_mask_that_cannot_hold_is_refused() {
    let job = Job::of(&[("u", COLUMNS, ROWS)], "SELECT * FROM u;");
    for column in ["u.t", "u.mail", "email"] {
        assert!(matches!(masked(&job, column, &["all"]).outcome, Err(JobError::Input(_))), "{column}");
    }
}

#[test]
fn the_graph_is_recorded_without_secrets() {
    let mut job = Job::of(&[("u", COLUMNS, ROWS)], "-- 'properties.sasl.jaas.config' = 'wombat'\nSELECT id FROM u;");
    job.graph.settings.insert("s3.secret-key".into(), "wombat".into());
    let ran = job.trace(&["off"]).succeeded();
    assert!(holds(&ran, "s3.secret-key") && !holds(&ran, "wombat"));
}
