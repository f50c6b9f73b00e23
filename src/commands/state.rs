//! `dyetrace state`

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use dyetrace_lineage::{Comparison, Condition};
use dyetrace_query_tui::render::json::{self, Fields};
use dyetrace_query_tui::render::{Document, Screen, Table, number};
use dyetrace_runtime::checkpoint::{SavedEntry, SavedState, Snapshot};
use dyetrace_trace::graph::Operator;
use dyetrace_trace::{Column, Timestamp, Value};
use serde::Serialize;

use crate::exit::Exit;
use crate::{ask, units};

const DEFAULT_LIMIT: usize = 20;

/// List the states in a checkpoint or savepoint, or look keys up in it
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  dyetrace state saved\n  dyetrace state saved join-5 tailnum=N114UW")]
pub struct Args {
    /// A savepoint, or a folder of checkpoints, of which the latest is read
    #[arg(value_name = "DIR")]
    folder: PathBuf,

    /// Show the entries of this operator, by name or id
    operator: Option<String>,

    /// Columns of the operator's key
    #[arg(value_name = "FIELD=VALUE")]
    key: Vec<Condition>,

    /// How many entries to show per state, or 0 for all [default: 20, and all in JSON]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Summary<'a> {
    operator: &'a str,
    state: &'a str,
    entries: u64,
    bytes: u64,
    ttl_ms: Option<i64>,
}

/// The matching entries of one state. Each is its key, its window, when it was written, and what it holds.
struct Found<'a> {
    state: &'a str,
    names: Vec<&'a str>,
    key_width: usize,
    rows: Vec<Vec<Value>>,
    total: usize,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let snapshot = Snapshot::read(&args.folder)?;
    let Some(name) = &args.operator else { return list(&snapshot, args.json) };
    let is_named = |operator: &&Operator| operator.name == *name || operator.id.to_string() == *name;
    let Some(operator) = snapshot.graph.operators.iter().filter(|operator| operator.spec.is_stateful()).find(is_named)
    else {
        bail!("{name} is no operator with state in this checkpoint; leave it out to list them");
    };
    let key_of = |side: usize| {
        let columns = snapshot.graph.input_columns(operator, side);
        Vec::from_iter(operator.inputs[side].key.iter().flatten().filter_map(|&at| columns.get(at).cloned()))
    };
    let keys: Vec<_> = (0..operator.inputs.len()).map(key_of).collect();
    let wanted = args.key.iter().map(|condition| bind(condition, &keys)).collect::<anyhow::Result<Vec<_>>>()?;
    let limit = args.limit.or((!args.json).then_some(DEFAULT_LIMIT)).filter(|&limit| limit > 0).unwrap_or(usize::MAX);
    let states: Vec<_> = snapshot.states().filter(|state| state.operator == operator.id).collect();
    let key = keys.first().map_or(&[][..], Vec::as_slice);
    let found: Vec<_> = states.iter().map(|state| look_up(state, key, &wanted, limit)).collect();
    show(&snapshot, &found, args.json)?;
    Ok(ask::exit(found.iter().any(|found| found.total > 0)))
}

fn list(snapshot: &Snapshot, as_json: bool) -> anyhow::Result<Exit> {
    let summaries = Vec::from_iter(snapshot.states().map(|state| {
        let (entries, bytes) =
            state.entries().fold((0, 0), |(count, bytes), entry| (count + 1, bytes + entry.bytes as u64));
        let operator = snapshot.graph.operator(state.operator).map_or("", |operator| &operator.name);
        Summary { operator, state: &state.spec.name, entries, bytes, ttl_ms: state.spec.ttl_ms }
    }));
    let mut out = std::io::stdout().lock();
    if as_json {
        json::write(
            &mut out,
            &serde_json::json!({"checkpoint": snapshot.id, "run": snapshot.run, "states": summaries}),
        )?;
        return Ok(Exit::Success);
    }
    let (mut document, mut table) = (Document::default(), Table::new(["operator", "state", "entries", "size", "ttl"]));
    for Summary { operator, state, entries, bytes, ttl_ms } in summaries {
        let ttl = ttl_ms.map_or("none".into(), |millis| format!("{:#}", jiff::SignedDuration::from_millis(millis)));
        table.push([operator, state, &number(entries), &units::show_bytes(bytes), &ttl]);
    }
    document.paragraph(&format!("Checkpoint {}, taken at {}.", snapshot.id, instant(snapshot.time_ms))).table(table);
    document.write_text(&mut out, Screen::stdout())?;
    Ok(Exit::Success)
}

/// The place in the key that a condition names, on either side of a join, and its value.
fn bind(condition: &Condition, keys: &[Vec<Column>]) -> anyhow::Result<(usize, Value)> {
    ensure!(condition.comparison == Comparison::Equal, "{condition}: a key is looked up by FIELD=VALUE");
    let columns = || keys.iter().flat_map(|key| key.iter().enumerate());
    let (part, column) = columns().find(|(_, column)| column.name == condition.field).with_context(|| {
        let names = Vec::from_iter(columns().map(|(_, column)| column.name.as_str()));
        format!("{} is not in the operator's key, which is ({})", condition.field, names.join(", "))
    })?;
    Ok((part, if condition.value == "null" { Value::Null } else { Value::parse(&condition.value, &column.data_type)? }))
}

fn look_up<'a>(state: &'a SavedState<'a>, key: &'a [Column], wanted: &[(usize, Value)], limit: usize) -> Found<'a> {
    let mut matching =
        state.entries().filter(|entry| wanted.iter().all(|(part, value)| entry.key.get(*part) == *value));
    let values = |entry: SavedEntry| {
        let window_end = entry.window_end.map(|end| Value::Timestamp(Timestamp::from_millis(end)));
        entry
            .key
            .iter()
            .chain([window_end.unwrap_or_default(), instant(entry.written_ms)])
            .chain(entry.row.iter())
            .collect()
    };
    let rows: Vec<_> = matching.by_ref().take(limit).map(values).collect();
    let names = key.iter().map(|column| column.name.as_str()).chain(["window", "written"]);
    let names = names.chain(state.fields().map(|field| field.column.name.as_str())).collect();
    Found { state: &state.spec.name, names, key_width: key.len(), total: rows.len() + matching.count(), rows }
}

fn show(snapshot: &Snapshot, found: &[Found<'_>], as_json: bool) -> anyhow::Result<()> {
    let mut out = std::io::stdout().lock();
    if as_json {
        let entries = found.iter().flat_map(|found| found.rows.iter().map(|row| found.entry(row))).collect();
        let cut = found.iter().any(|found| found.rows.len() < found.total);
        return Ok(json::write(&mut out, &Entries { checkpoint: snapshot.id, cut, entries })?);
    }
    let mut document = Document::default();
    for found in found {
        document.paragraph(&format!("{}: {} of {} entries", found.state, found.rows.len(), found.total));
        if !found.rows.is_empty() {
            let mut table = Table::new(&found.names);
            found.rows.iter().for_each(|row| table.push(row.iter().map(Value::to_string)));
            document.table(table);
        }
    }
    Ok(document.write_text(&mut out, Screen::stdout())?)
}

#[derive(Serialize)]
struct Entries<'a> {
    checkpoint: u64,
    cut: bool,
    entries: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    state: &'a str,
    key: Fields<'a>,
    #[serde(flatten)]
    times: Fields<'a>,
    fields: Fields<'a>,
}

impl Found<'_> {
    fn entry<'a>(&'a self, row: &'a [Value]) -> Entry<'a> {
        let mut fields = self.names.iter().copied().zip(row);
        let key = fields.by_ref().take(self.key_width).collect();
        Entry { state: self.state, key, times: fields.by_ref().take(2).collect(), fields: fields.collect() }
    }
}

fn instant(millis: i64) -> Value {
    Value::TimestampLtz(Timestamp::from_millis(millis))
}
