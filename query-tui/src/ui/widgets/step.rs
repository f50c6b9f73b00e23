//! One step of an operator: its input, key, watermark, state before and after, and output.

use dyetrace_lineage::describe::instant;
use dyetrace_lineage::{Record, StateChange, Step};
use dyetrace_trace::Value;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::render::{records, theme, visible};

pub fn title(step: &Step) -> String {
    format!("Step at {} · {} · {}", step.operator, step.trigger, instant(step.time_ms))
}

/// The row kind, then each field behind its name.
pub fn record_spans(record: &Record) -> Vec<Span<'static>> {
    let kind = Span::styled(record.kind.symbol(), if record.kind.is_retraction() { theme::ERROR } else { theme::GOOD });
    let fields = record.fields().flat_map(|(name, value)| {
        [Span::styled(format!(" {}=", visible(name)), theme::FAINT), visible(&value.to_string()).into()]
    });
    [kind].into_iter().chain(fields).collect()
}

fn labelled(label: &str, style: Style, spans: Vec<Span<'static>>) -> Line<'static> {
    [Span::styled(format!("{label:10}"), style)].into_iter().chain(spans).collect()
}

/// The values, with those marked that differ from `other`.
fn marked(values: &[Value], other: Option<&[Value]>) -> Vec<Span<'static>> {
    let spans = values.iter().enumerate().flat_map(|(index, value)| {
        let style = if other.and_then(|other| other.get(index)) == Some(value) { theme::PLAIN } else { theme::CHANGED };
        [", ".into(), Span::styled(visible(&value.to_string()), style)]
    });
    ["[".into()].into_iter().chain(spans.skip(1)).chain(["]".into()]).collect()
}

pub fn state_spans(change: &StateChange) -> Vec<Span<'static>> {
    let (before, after) = (change.before.as_deref(), change.after.as_deref());
    let mut spans = vec![Span::styled(visible(&records::state_name(change)) + " ", theme::FAINT)];
    if before.is_none() || before != after {
        spans.extend(before.map_or_else(|| vec!["none".into()], |before| marked(before, after.or(Some(before)))));
        spans.push(" → ".into());
    }
    match after {
        _ if change.expired => spans.push(Span::styled("expired", theme::ERROR)),
        Some(after) => spans.extend(marked(after, before)),
        None => spans.push(Span::styled("removed", theme::CHANGED)),
    }
    spans
}

pub fn lines(step: &Step) -> Vec<Line<'static>> {
    let mut lines =
        Vec::from_iter(step.input.as_ref().map(|input| labelled("input", theme::ACCENT, record_spans(input))));
    let key = records::fields(step.key.iter().map(|(name, value)| (name.as_str(), value)));
    let window = step.window_end.map(|end| format!("  window ends {}", instant(end))).unwrap_or_default();
    if !key.is_empty() || !window.is_empty() {
        lines.push(labelled("key", theme::ACCENT, vec![visible((key + &window).trim_start()).into()]));
    }
    lines.extend(
        step.watermark.map(|millis| labelled("watermark", theme::ACCENT, vec![records::watermark(millis).into()])),
    );
    lines.extend(step.dropped.iter().map(|reason| labelled("dropped", theme::ERROR, vec![visible(reason).into()])));
    lines.extend(step.state.iter().map(|change| labelled("state", theme::ACCENT, state_spans(change))));
    lines.extend(step.outputs.iter().map(|output| labelled("output", theme::ACCENT, record_spans(output))));
    lines
}
