//! The plan's file, and what it does to a graph.

use dyetrace_harness::{fold, repo};
use dyetrace_runtime::plan::{Engine, Plan};
use dyetrace_trace::graph::Graph;

use crate::support::Job;

fn edited(job: &Job, engine: Engine, sections: &str) -> Result<Graph, String> {
    let mut graph = job.graph.clone();
    let plan = Plan::read("p", &format!("version = 1\n{sections}"));
    plan.and_then(|plan| plan.apply([&mut graph], engine)).map(|()| graph).map_err(|error| error.to_string())
}

fn sales(query: &str) -> Job {
    Job::of(&[("sales", "shop STRING, `größe` INT", "a,1\nb,2\na,3\n")], query)
}

#[test]
fn the_sample_of_version_1_brings_the_lost_trip_back() {
    let text = std::fs::read_to_string(repo("examples/ttl-join/fixed.plan.toml")).unwrap();
    let mut job = Job::at(&repo("examples/ttl-join/job.sql"));
    assert!(!job.printed().contains("T2"));
    let plan = Plan::read("sample", &text).unwrap();
    assert_eq!(Plan::read("sample", &text.replace('\n', "\r\n").replace('"', "'")).unwrap(), plan);
    plan.apply([&mut job.graph], Engine::Embedded).unwrap();
    assert!(job.printed().contains("+I[T2, airport, 64]"));
}

#[test]
fn a_written_plan_reads_back_to_the_same_graphs_whatever_the_names() {
    let job = sales("SELECT `größe`, MAX(shop || '\n[x]') FROM sales GROUP BY `größe`;");
    let edits = "version = 1\n[job-2.'group-aggregate-by-größe']\nttl = '90 min'\nparallelism = 3\nchain = false";
    for (plan, ttl_ms) in [(Plan::default(), None), (Plan::read("p", edits).unwrap(), Some(5_400_000))] {
        let [mut first, mut second] = [(); 2].map(|()| [job.graph.clone(), job.graph.clone()]);
        plan.apply(&mut first, Engine::Embedded).unwrap();
        let text = plan.write("job.sql", &first, Engine::Embedded);
        Plan::read("p", &text).unwrap().apply(&mut second, Engine::Embedded).unwrap();
        assert_eq!(first, second, "{text}");
        assert_eq!((&second[0], second[1].operators[2].inputs[0].ttl_ms), (&job.graph, ttl_ms));
    }
}

#[test]
fn ids_outlast_a_change_elsewhere_and_a_namesake_does_not_inherit_one() {
    let ids = |query: &str| sales(query).graph.plan_ids();
    let totals = "SELECT shop, SUM(`größe`) AS n FROM sales GROUP BY shop";
    assert_eq!(ids(&format!("{totals};")), ["source-sales", "group-aggregate-by-shop", "sink-result"]);
    let filtered = ids(&format!("{};", totals.replace("GROUP", "WHERE shop > '' GROUP")));
    assert_eq!(filtered, ["source-sales", "calc-after-sales", "group-aggregate-by-shop", "sink-result"]);
    let twice = ids(&format!("SELECT shop, COUNT(n) FROM ({totals}) GROUP BY shop;"));
    assert_eq!(twice[1..3], ["group-aggregate-by-shop-1", "group-aggregate-by-shop-2"]);
}

#[test]
fn parallelism_and_a_group_reach_what_follows_and_change_no_result() {
    let mut job = sales("SELECT shop, SUM(`größe`) + 1 FROM sales GROUP BY shop;");
    let (expected, head) = (fold(&job.printed()), "[group-aggregate-by-shop]\nparallelism = 3");
    let on_flink = edited(&job, Engine::Flink, &format!("{head}\nslot-sharing-group = 'heavy'")).unwrap();
    let placed = on_flink.operators.iter().map(|it| (it.parallelism, it.slot_sharing_group.as_deref()));
    assert_eq!(Vec::from_iter(placed), [(0, None), (3, Some("heavy")), (3, Some("heavy")), (3, Some("heavy"))]);

    let uneven = format!("{head}\n[sink-result]\nparallelism = 2\nchain = false");
    assert!(edited(&job, Engine::Flink, &uneven).unwrap_err().starts_with("p, line 5: sink-result gets updates"));
    job.graph = edited(&job, Engine::Embedded, &uneven).unwrap();
    assert_eq!(fold(&job.printed()), expected);
}

#[test]
fn a_bad_edit_is_refused_with_its_line() {
    let job = sales("SELECT COUNT(*) FROM sales a JOIN sales b ON a.shop = b.shop;");
    for (sections, line, message) in [
        ("[join-on-shop]\nttl.left = 7 d", 3, "quoted"),
        ("[join-on-shop]\nttl.left = 3600", 3, "with a unit"),
        ("[join-on-shop]\nttl = '1.5 h'", 3, "whole number"),
        ("[join-on-shop]\n\nttl.rigth = '1 h'", 4, "did you mean `ttl.right`?"),
        ("[join-on-shop]\nparallelism = 0", 3, "from 1 to 2048"),
        ("[join-on-shop]\nchain = 'no'", 3, "true or false"),
        ("[join-on-shop]\nchain = true\nchain = false", 4, "duplicate"),
        ("[join-on-shop]\nslot-sharing-group = 'a'", 3, "no slots"),
        ("[join-on-shops]", 2, "the nearest is join-on-shop. If the script has changed"),
        ("engine = 'flink'\n[local-group-aggregate]", 3, "written for --engine flink"),
        ("[source-sales]\nttl = '1 h'", 3, "source-sales has no state"),
        ("[source-sales]\nchain = false", 3, "no input"),
        ("[group-aggregate]\nttl.left = '1 h'", 3, "one input"),
        ("[group-aggregate]\nparallelism = 2", 3, "one subtask"),
        ("ttl = '1 h'", 2, "under an operator's [section]"),
        ("[job-2.source-sales]", 2, "no job 2"),
    ] {
        let error = edited(&job, Engine::Embedded, sections).map(drop).unwrap_err();
        assert!(error.starts_with(&format!("p, line {line}: ")) && error.contains(message), "{sections}: {error}");
    }
    for (text, message) in [("", "begins with `version = 1`"), ("version = 2", "version 1, not 2"), ("{}", "JSON")] {
        assert!(Plan::read("p", text).unwrap_err().message.contains(message), "{text}");
    }
}
