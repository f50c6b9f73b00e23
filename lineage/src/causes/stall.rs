//! `watermark-stalled`: one input's watermark stood still while the others ran on.

use std::collections::BTreeMap;

use dyetrace_store::Select;
use dyetrace_trace::graph::{JoinTiming, Operator, Spec};
use dyetrace_trace::{Event, Kind, OperatorId, StreamId, counter};
use hdrhistogram::Histogram;

use super::watermark;
use crate::keyed::window;
use crate::run::at;
use crate::{Cause, Finding, Result, Run, Severity, describe};

/// A stall is this many times the input's median pause.
const PACE_FACTOR: u64 = 10;
const PAUSES_FOR_A_PACE: u64 = 3;
const LONGEST_PAUSE_MS: u64 = 1 << 36;

/// An input of one subtask: its side, and the split or upstream subtask if it has several.
type Channel = (u32, String);

struct Progress {
    watermark: i64,
    idle: bool,
    since_ms: i64,
    pauses: Histogram<u64>,
}

struct Stall {
    channel: Channel,
    watermark: i64,
    since_ms: i64,
    lasted_ms: i64,
    /// The foremost watermark of the other inputs at its end.
    ahead: Option<i64>,
    ongoing: bool,
}

fn waits_for_watermark(operator: &Operator) -> bool {
    match &operator.spec {
        Spec::Join(join) => join.timing != JoinTiming::Regular,
        Spec::OverAggregate(over) => over.time_column.is_some(),
        Spec::Sort { .. } | Spec::Unknown => true,
        _ => {
            window::of(operator).is_some_and(|window| window.time != dyetrace_trace::graph::WindowTime::Processing)
                && operator.spec.is_stateful()
        }
    }
}

/// The stalls that made results wait, each named at the first operator that it held up. That of an only input is
/// `info`: the job may merely have had nothing to do.
pub(crate) fn findings(run: &Run, at_least_ms: i64, ongoing_only: bool) -> Result<Vec<Finding>> {
    let mut findings: Vec<(OperatorId, Finding)> = Vec::new();
    for operator in &run.graph().operators {
        let downstream = run.topology.downstream(operator.id);
        let Some(waiting) = downstream.into_iter().find(|operator| waits_for_watermark(operator)) else { continue };
        let upstream = run.topology.upstream(operator.id);
        if watermark::makers(run, operator).is_empty()
            || findings.iter().any(|(id, _)| upstream.iter().any(|earlier| earlier.id == *id))
        {
            continue;
        }
        let mut longest = BTreeMap::new();
        let counts =
            |stall: &Stall| (stall.ongoing || !ongoing_only) && (stall.ahead.is_some() || operator.id == waiting.id);
        for stall in stalls(run, operator, at_least_ms)?.into_iter().filter(counts) {
            let known: &mut Option<Stall> = longest.entry(input_name(run, operator, &stall.channel)).or_default();
            if known.as_ref().is_none_or(|known| (known.ongoing, known.lasted_ms) < (stall.ongoing, stall.lasted_ms)) {
                *known = Some(stall);
            }
        }
        findings.extend(
            longest
                .into_iter()
                .filter_map(|(input, stall)| Some((operator.id, finding(operator, waiting, input, &stall?)))),
        );
    }
    Ok(findings.into_iter().map(|(_, finding)| finding).collect())
}

fn stalls(run: &Run, operator: &Operator, at_least_ms: i64) -> Result<Vec<Stall>> {
    let mut subtasks = BTreeMap::<StreamId, BTreeMap<Channel, Progress>>::new();
    let mut candidates = Vec::new();
    let opened = |stream: StreamId| {
        run.streams.of(operator.id).find(|(id, _)| *id == stream).and_then(|(_, stream)| stream.control.first())
    };
    run.for_each(Select { without_rows: true, ..at(operator.id, &[Kind::WatermarkIn]) }, |event| {
        let stream = event.event_id().stream();
        let inputs = subtasks.entry(stream).or_default();
        let channel = (event.side, event.name.clone());
        if let Some(open) = opened(stream).filter(|_| !inputs.contains_key(&channel) && !operator.inputs.is_empty()) {
            advance(inputs, channel.clone(), &Event { time_ms: open.time_ms, ..Event::default() });
        }
        if event.event_time.is_some() || event.flag {
            candidates.extend(stall(inputs, &channel, event.time_ms, at_least_ms, false).map(|stall| (stream, stall)));
        }
        advance(inputs, channel, &event);
    })?;
    let has_run_out =
        |close: &Event| close.watermark == Some(i64::MAX) && run.as_of_ms.is_none_or(|as_of| close.time_ms <= as_of);
    for (stream, own) in run.streams.of(operator.id).filter(|(_, own)| !own.close().is_some_and(has_run_out)) {
        let inputs = subtasks.entry(stream).or_default();
        let Some((beat, open)) = own.heartbeat().zip(opened(stream)) else { continue };
        for channel in unheard_channels(run, operator, inputs) {
            advance(inputs, channel, &Event { time_ms: open.time_ms, ..Event::default() });
        }
        let now = run.last_time_ms().max(beat.time_ms.min(run.as_of_ms.unwrap_or(i64::MAX)));
        candidates.extend(
            inputs
                .keys()
                .filter_map(|channel| stall(inputs, channel, now, at_least_ms, true))
                .map(|stall| (stream, stall)),
        );
    }
    let rows_flow = || run.streams.count(operator.id, counter::IN) + run.streams.count(operator.id, counter::OUT) > 0;
    // An operator in backlog holds its watermark back on purpose, and so does whatever it feeds.
    let upstream = run.topology.upstream(operator.id).into_iter().map(|upstream| upstream.id);
    let backlogs: Vec<_> = upstream.chain([operator.id]).flat_map(|id| run.backlogs(id)).collect();
    let in_backlog = |stall: &Stall| {
        backlogs.iter().any(|&(from, until)| from <= stall.since_ms + stall.lasted_ms && stall.since_ms <= until)
    };
    candidates.retain(|(stream, stall)| {
        let pauses = &subtasks[stream][&stall.channel].pauses;
        // With one pause or none, the input has no usual pace to be judged by.
        let usual = if pauses.len() > 1 { pauses.value_at_quantile(0.5) } else { 0 };
        stall.lasted_ms as u64 >= usual.saturating_mul(PACE_FACTOR) && rows_flow() && !in_backlog(stall)
    });
    Ok(candidates.into_iter().map(|(_, stall)| stall).collect())
}

/// Inputs that the graph knows of and that never sent a watermark.
fn unheard_channels(run: &Run, operator: &Operator, heard: &BTreeMap<Channel, Progress>) -> Vec<Channel> {
    let feeders = (0..operator.inputs.len())
        .flat_map(|side| run.topology.feeders(operator, side).map(move |feeder| (side as u32, feeder)));
    let unheard = feeders.filter(|(side, feeder)| {
        let is_from = |name: &str| name.is_empty() || name.split('/').next() == Some(&feeder.id.to_string());
        !heard.keys().any(|(heard_side, name)| heard_side == side && is_from(name))
    });
    unheard.map(|(side, feeder)| (side, format!("{}/0", feeder.id))).collect()
}

fn advance(inputs: &mut BTreeMap<Channel, Progress>, channel: Channel, event: &Event) {
    let Ok(pauses) = Histogram::new_with_max(LONGEST_PAUSE_MS, 1) else { return };
    let progress =
        inputs.entry(channel).or_insert(Progress { watermark: i64::MIN, idle: false, since_ms: event.time_ms, pauses });
    if progress.watermark > i64::MIN {
        progress.pauses.saturating_record(event.time_ms.saturating_sub(progress.since_ms).max(0) as u64);
    }
    progress.watermark = progress.watermark.max(event.event_time.unwrap_or(i64::MIN));
    progress.idle = event.flag;
    progress.since_ms = event.time_ms;
}

/// The pause of this input up to `now`, if it was long and held back an input that had gone further.
fn stall(
    inputs: &BTreeMap<Channel, Progress>,
    channel: &Channel,
    now_ms: i64,
    at_least_ms: i64,
    ongoing: bool,
) -> Option<Stall> {
    let own = inputs.get(channel).filter(|own| !own.idle && own.watermark != i64::MAX)?;
    let lasted_ms = now_ms.saturating_sub(own.since_ms);
    if lasted_ms < at_least_ms {
        return None;
    }
    let others = || inputs.iter().filter(|(other, _)| *other != channel).map(|(_, other)| other);
    let held_back = others().any(|other| {
        other.watermark > own.watermark
            && (other.since_ms > own.since_ms || other.watermark == i64::MAX || own.watermark == i64::MIN)
    });
    let was_lowest = others().all(|other| other.idle || other.watermark >= own.watermark);
    let ahead = others().map(|other| other.watermark).max();
    // An only input that is silent now is just waiting for data; only its return shows that it had stalled.
    let broke_its_pace = inputs.len() == 1 && !ongoing && own.pauses.len() >= PAUSES_FOR_A_PACE;
    (held_back && was_lowest || broke_its_pace).then(|| Stall {
        channel: channel.clone(),
        watermark: own.watermark,
        since_ms: own.since_ms,
        lasted_ms,
        ahead,
        ongoing,
    })
}

fn input_name(run: &Run, operator: &Operator, (side, name): &Channel) -> String {
    if operator.inputs.is_empty() {
        let table = run.topology.table(operator.id);
        return match name.rsplit_once(':') {
            Some((topic, partition)) if partition.parse::<u32>().is_ok() => {
                format!("{table} (topic {topic}, partition {partition}, split {name})")
            }
            _ => format!("{table} (split {name})"),
        };
    }
    let named = name.split_once('/').and_then(|(id, subtask)| Some((OperatorId(id.parse().ok()?), subtask)));
    match named {
        Some((id, subtask)) if run.streams.of(id).any(|(stream, _)| stream.subtask > 0) => {
            format!("{} (subtask {subtask})", run.topology.source_tables(id))
        }
        Some((id, _)) => run.topology.source_tables(id),
        None => run.topology.input_tables(operator, *side as usize),
    }
}

fn finding(operator: &Operator, waiting: &Operator, input: String, stall: &Stall) -> Finding {
    let lasted = describe::duration(stall.lasted_ms);
    let stood = match (stall.watermark, stall.ongoing) {
        (i64::MIN, true) => format!("has sent no watermark in {lasted}"),
        (i64::MIN, false) => format!("sent no watermark for {lasted}"),
        (watermark, true) => format!("has held the watermark at {} for {lasted}", describe::instant(watermark)),
        (watermark, false) => format!("held the watermark at {} for {lasted}", describe::instant(watermark)),
    };
    let beside = stall.ahead.map_or("far beyond its usual pace".into(), |ahead| {
        format!("while another input ran on to {}", describe::instant(ahead))
    });
    let message = format!(
        "{input} {stood}, from {} on, {beside}. Results of {} {}.",
        describe::instant(stall.since_ms),
        waiting.name,
        if stall.ongoing { "wait for it" } else { "waited for it" },
    );
    let timeout = describe::setting(describe::round_up(stall.lasted_ms / 2).min(60_000));
    let fix = format!(
        "If that input can be silent, let it go idle: SET 'table.exec.source.idle-timeout' = '{timeout}'. Its rows may then come late. If it should not be silent, see to its producer."
    );
    let (severity, fix) = match stall.ahead {
        Some(_) => (Severity::Warning, fix),
        None => (
            Severity::Info,
            "Only a later row moves the watermark. See to the input's producer, or have it send heartbeat rows.".into(),
        ),
    };
    Finding { topic: input, ..Finding::new(Cause::WatermarkStalled, severity, operator.name.clone(), message, fix) }
}
