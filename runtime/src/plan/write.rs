//! A plan as text.

use dyetrace_trace::graph::{Graph, Operator};

use super::{AUTO, CHAIN, Edit, Engine, JOB_PREFIX, NO_TTL, PARALLELISM, Plan, SLOT_SHARING_GROUP, VERSION};
use crate::sql::duration_text;

const COMMENT_CHARS: usize = 110;

impl Plan {
    /// The file for a script's jobs, which this plan has been applied to.
    pub fn write(&self, script: &str, jobs: &[Graph], engine: Engine) -> String {
        let mut lines = vec![
            comment(&format!("The plan of {script}. Edit it, and give it to `dyetrace run --plan`.")),
            comment("What is deleted or \"auto\" stays as the script and the options have it."),
            format!("version = {VERSION}"),
            format!("engine = \"{}\"", engine.name()),
        ];
        for (job, graph) in jobs.iter().enumerate() {
            let prefix = if job == 0 { String::new() } else { format!("{JOB_PREFIX}{}.", job + 1) };
            for (operator, id) in graph.operators.iter().zip(graph.plan_ids()) {
                let key = if id.is_ascii() { id.clone() } else { quoted(&id) };
                lines.extend([String::new(), comment(&format!("{}: {}", operator.name, operator.description))]);
                lines.push(format!("[{prefix}{key}]"));
                lines.extend(ttls(graph, operator));
                lines.extend(placement(operator, &Vec::from_iter(self.edits(job, &id).map(|(_, edit)| edit)), engine));
            }
        }
        lines.join("\n") + "\n"
    }
}

fn ttls<'a>(graph: &'a Graph, operator: &'a Operator) -> impl Iterator<Item = String> {
    operator.ttl_keys().iter().zip(&operator.inputs).enumerate().map(move |(side, (key, input))| {
        let ttl = input.ttl_ms.map_or(NO_TTL.into(), |millis| duration_text(millis.cast_signed()));
        match operator.inputs.len() {
            1 => format!("{key} = \"{ttl}\""),
            _ => format!("{key} = \"{ttl}\"  {}", comment(&graph.tables_behind(operator, side).join(", "))),
        }
    })
}

/// Only what the plan itself set is written as such, so that the rest still follows its input.
fn placement(operator: &Operator, edits: &[&Edit], engine: Engine) -> Vec<String> {
    let (mut parallelism, mut group) = (quoted(AUTO), quoted(AUTO));
    for edit in edits {
        match edit {
            Edit::Parallelism(count) => parallelism = count.to_string(),
            Edit::SlotSharingGroup(name) => group = quoted(name),
            Edit::Ttl { .. } | Edit::Chain(_) => {}
        }
    }
    let can_chain = match engine {
        Engine::Embedded => !operator.inputs.is_empty(),
        Engine::Flink => operator.direct_feeder().is_some(),
    };
    let lines = [
        (!operator.is_singular()).then(|| format!("{PARALLELISM} = {parallelism}")),
        can_chain.then(|| format!("{CHAIN} = {}", !operator.unchained)),
        (engine == Engine::Flink).then(|| format!("{SLOT_SHARING_GROUP} = {group}")),
    ];
    lines.into_iter().flatten().collect()
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// A line break in a user's name or literal must not end the comment.
fn comment(text: &str) -> String {
    let mut shown: String = text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(COMMENT_CHARS).collect();
    shown.extend(text.chars().nth(COMMENT_CHARS).map(|_| '…'));
    format!("# {}", shown.trim_end())
}
