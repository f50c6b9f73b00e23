//! The jobs in `operators/cases.txt`.

use dyetrace_harness::flink::Request;
use dyetrace_harness::repo;

pub struct Case {
    pub name: &'static str,
    pub kinds: Vec<&'static str>,
    pub question: Vec<&'static str>,
    pub sources: Vec<i64>,
    pub request: Request,
}

pub fn all() -> Vec<Case> {
    include_str!("operators/cases.txt").split("\n== ").skip(1).map(parse).collect()
}

/// A job over the tables of `operators/tables.sql`.
pub fn job(sql: &str) -> Request {
    let text = format!("{}\n{sql}", include_str!("operators/tables.sql"));
    Request { text: Some(text), ..Request::new(repo("tests/flink/operators/job.sql")) }
}

fn parse(text: &'static str) -> Case {
    let parts: Vec<_> = text.splitn(5, '\n').collect();
    let words = |line: usize, label: &str| parts[line].strip_prefix(label).expect(label).split_whitespace();
    Case {
        name: parts[0],
        kinds: words(1, "has:").collect(),
        question: words(2, "why:").collect(),
        sources: words(3, "sources:").map(|id| id.parse().unwrap()).collect(),
        request: job(parts[4]),
    }
}
