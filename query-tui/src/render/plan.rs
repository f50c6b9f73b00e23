//! What `plan` says beside the plan's file, as text and as JSON.

use dyetrace_lineage::describe;
use dyetrace_lineage::plan::{Evidence, Review, TaskLoad, TtlAdvice, Warning};
use dyetrace_trace::graph::{Graph, Operator};
use serde::Serialize;
use serde_json::json;

use super::json::Header;
use super::report::closed;
use super::{Document, Table, count, theme};

/// `reviews` are by job.
pub fn document(reviews: &[Review]) -> Document {
    let mut document = Document::default();
    match reviews.iter().map(|review| review.warnings.len()).sum() {
        0 => document.verdict(theme::GOOD, "No warnings."),
        warnings => document.verdict(theme::WARNING, &format!("{}.", count(warnings as u64, "warning"))),
    };
    for (job, review) in reviews.iter().enumerate() {
        let place = if reviews.len() > 1 { format!(" in job {}", job + 1) } else { String::new() };
        for Warning { risk, operator, message, fix } in &review.warnings {
            document.heading(theme::WARNING, &format!("{} at {operator}{place}", risk.name()));
            document.paragraph(message).field(theme::GOOD, "fix", fix);
        }
    }
    let Some(evidence) = reviews.iter().find_map(|review| review.evidence.as_ref()) else { return document };
    let Evidence { run, coverage, span_ms, ttls, tasks } = evidence;
    if !ttls.is_empty() {
        document.heading(theme::STRONG, &format!("State in {run}")).table(ttl_table(ttls));
    }
    if ttls.iter().any(|advice| advice.is_tentative) {
        let span = describe::duration(*span_ms);
        document.note(&format!("\"at least\": what this run recorded in {span} may not show the longest need."));
    }
    if !tasks.is_empty() {
        document.heading(theme::STRONG, &format!("Load in {run}")).table(load_table(tasks));
    }
    closed(document, run, coverage, false)
}

fn ttl_table(ttls: &[TtlAdvice]) -> Table {
    let mut table = Table::new(["operator", "key", "now", "longest gap", "suggested"]);
    for advice in ttls {
        let least = if advice.is_tentative { "at least " } else { "" };
        let unseen = if advice.suggested_ms.is_some() { "never needed" } else { "not recorded" };
        table.push([
            advice.operator.clone(),
            advice.key.into(),
            advice.ttl_ms.map_or("none".into(), |ttl| describe::setting(ttl.cast_signed())),
            advice.longest_gap_ms.map_or(unseen.into(), describe::duration),
            advice.suggested_ms.map(|ttl| format!("{least}{}", describe::setting(ttl))).unwrap_or_default(),
        ]);
    }
    table.pin(4);
    table
}

fn load_table(tasks: &[TaskLoad]) -> Table {
    let mut table = Table::new(["task", "operators", "busy %", "busiest %", "parallelism", "suggested"]);
    for task in tasks {
        table.push([
            task.operators[0].clone(),
            task.operators.len().to_string(),
            format!("{:.0}", task.busy * 100.0),
            format!("{:.0}", task.busiest * 100.0),
            task.parallelism.to_string(),
            task.suggested_parallelism.to_string(),
        ]);
    }
    table.pin(5);
    table
}

/// `plan` is the text of the plan's file.
pub fn json<'a>(engine: &'a str, plan: &'a str, jobs: &[Graph], reviews: &'a [Review]) -> impl Serialize + 'a {
    #[derive(Serialize)]
    struct Reply<'a> {
        engine: &'a str,
        operators: Vec<serde_json::Value>,
        warnings: Vec<serde_json::Value>,
        #[serde(flatten)]
        recorded: Option<Recorded<'a>>,
        plan: &'a str,
    }
    #[derive(Serialize)]
    struct Recorded<'a> {
        #[serde(flatten)]
        header: Header<'a>,
        job: usize,
        ttls: Vec<serde_json::Value>,
        tasks: Vec<serde_json::Value>,
    }
    let (mut operators, mut warnings, mut recorded) = (Vec::new(), Vec::new(), None);
    for ((job, graph), review) in (1..).zip(jobs).zip(reviews) {
        let ids = graph.plan_ids();
        operators.extend(graph.operators.iter().zip(&ids).map(|(it, id)| operator(job, graph, &ids, it, id)));
        warnings.extend(review.warnings.iter().map(|Warning { risk, operator, message, fix }| {
            json!({"job": job, "risk": risk.name(), "operator": operator, "message": message, "fix": fix})
        }));
        recorded = recorded.or(review.evidence.as_ref().map(|evidence| Recorded {
            header: Header::new(&evidence.run, &evidence.coverage),
            job,
            ttls: evidence.ttls.iter().map(ttl).collect(),
            tasks: evidence.tasks.iter().map(task).collect(),
        }));
    }
    Reply { engine, operators, warnings, recorded, plan }
}

fn operator(job: usize, graph: &Graph, ids: &[String], operator: &Operator, id: &str) -> serde_json::Value {
    let id_of = |from: &_| graph.operators.iter().position(|it| it.id == *from).map(|at| &ids[at]);
    let inputs = operator.inputs.iter().map(|input| Vec::from_iter(input.from.iter().filter_map(id_of)));
    let ttls =
        operator.ttl_keys().iter().zip(&operator.inputs).map(|(key, input)| ((*key).into(), json!(input.ttl_ms)));
    json!({
        "job": job, "id": id, "name": operator.name, "description": operator.description,
        "inputs": Vec::from_iter(inputs), "ttl_ms": serde_json::Map::from_iter(ttls),
        "parallelism": (operator.parallelism > 0).then_some(operator.parallelism), "chain": !operator.unchained,
        "slot_sharing_group": operator.slot_sharing_group,
    })
}

fn ttl(advice: &TtlAdvice) -> serde_json::Value {
    json!({
        "operator": advice.operator, "key": advice.key, "ttl_ms": advice.ttl_ms,
        "longest_gap_ms": advice.longest_gap_ms, "suggested_ms": advice.suggested_ms, "tentative": advice.is_tentative,
    })
}

fn task(task: &TaskLoad) -> serde_json::Value {
    json!({
        "operators": task.operators, "parallelism": task.parallelism, "busy": task.busy, "busiest": task.busiest,
        "suggested_parallelism": task.suggested_parallelism,
    })
}
