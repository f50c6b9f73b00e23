//! One step of an operator: its input, key, watermark, state before and after, and output.

use dyetrace_lineage::describe::instant;
use dyetrace_lineage::{Record, StateChange, Step};
use dyetrace_trace::{RowKind, Value};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::render::{records, theme, visible};

const LABEL_WIDTH: usize = 10;

/// Long lines run on where the area has room for that, and are cut where it has not.
pub fn draw(frame: &mut Frame, area: Rect, step: &Step) {
    let lines = lines(step);
    let wrapped = Vec::from_iter(lines.iter().flat_map(|line| run_on(line, area.width.into())));
    super::text(frame, area, if wrapped.len() <= area.height.into() { wrapped } else { lines });
}

/// Breaks between fields, and continues under the label.
fn run_on(line: &Line<'static>, width: usize) -> Vec<Line<'static>> {
    let (mut lines, mut current) = (Vec::new(), Line::default());
    for piece in line.spans.split_inclusive(|span| [" ", ", ", " → "].contains(&&*span.content)) {
        let (gap, needed) =
            (piece.last().is_some_and(|span| span.content == " "), piece.iter().map(Span::width).sum::<usize>());
        if !current.spans.is_empty() && current.width() + needed > width + usize::from(gap) {
            current.spans.pop_if(|span| span.content == " ");
            lines.push(std::mem::replace(&mut current, " ".repeat(LABEL_WIDTH).into()));
        }
        current.extend(piece.iter().cloned());
    }
    lines.push(current);
    lines
}

pub fn title(step: &Step) -> String {
    format!("Step at {} · {} · {}", step.operator, step.trigger, instant(step.time_ms))
}

/// The row kind, unless it is a plain insert, then each field behind its name.
pub fn record_spans(record: &Record) -> Vec<Span<'static>> {
    let style = if record.kind.is_retraction() { theme::ERROR } else { theme::GOOD };
    let kind = (record.kind != RowKind::Insert).then(|| Span::styled(format!("{} ", record.kind.symbol()), style));
    let mut fields =
        Vec::from_iter(record.fields().map(|(name, value)| (name, value.to_string(), value.as_millis().is_some())));
    if let Some(watermark) = record.watermark {
        // What made the row late comes right after what names it, before the line is cut.
        fields.push(("watermark", records::watermark(watermark), true));
        fields[1..].sort_by_key(|(_, _, is_time)| !is_time);
    }
    let fields = fields.into_iter().flat_map(|(name, value, _)| {
        [" ".into(), Span::styled(format!("{}=", visible(name)), theme::FAINT), visible(&value).into()]
    });
    kind.into_iter().chain(fields.skip(1)).collect()
}

fn labelled(label: &str, style: Style, spans: Vec<Span<'static>>) -> Line<'static> {
    [Span::styled(format!("{label:LABEL_WIDTH$}"), style)].into_iter().chain(spans).collect()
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

fn lines(step: &Step) -> Vec<Line<'static>> {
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
