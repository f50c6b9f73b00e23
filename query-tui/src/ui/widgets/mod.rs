//! The parts that views are made of.

mod grid;
mod job_graph;
mod list;
mod popup;
mod record_panes;
pub mod step;

use std::sync::Arc;

use dyetrace_lineage::Finding;
pub use grid::Grid;
pub use job_graph::drawn_operators;
pub use list::List;
pub use popup::Popup;
use ratatui::Frame;
use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Block, BorderType, Borders, Padding};
pub use record_panes::RecordPanes;

use super::data::Fetched;
use super::query::Failure;
use crate::render::text::truncate;
use crate::render::{Document, report, theme, visible};

/// On a shorter terminal a panel has only its top line, to leave room for what is in it.
const BOXED_FROM_HEIGHT: u16 = 32;
/// From this width on, panels stand side by side.
pub const WIDE: u16 = 120;

fn is_boxed(frame: &Frame) -> bool {
    frame.area().height >= BOXED_FROM_HEIGHT
}

/// The height of a panel that holds this many rows.
pub fn panel_height(frame: &Frame, rows: usize) -> usize {
    rows + if is_boxed(frame) { 2 } else { 1 }
}

/// The width inside a panel.
pub fn inner_width(frame: &Frame, area: Rect) -> usize {
    usize::from(area.width).saturating_sub(if is_boxed(frame) { 4 } else { 2 })
}

/// Lines up text outside a panel with the text inside one.
pub fn inset(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}

/// Draws a titled frame and returns its inside.
pub fn panel(frame: &mut Frame, area: Rect, title: &str, focused: bool) -> Rect {
    let (border, text) =
        if focused { (theme::ACCENT, theme::TITLE.not_dim()) } else { (theme::FAINT, theme::STRONG.not_dim()) };
    let title = truncate(&visible(title), usize::from(area.width).saturating_sub(6));
    let block = Block::new()
        .borders(if is_boxed(frame) { Borders::ALL } else { Borders::TOP })
        .border_type(BorderType::Rounded)
        .border_style(border)
        .padding(Padding::horizontal(1))
        .title(vec![Span::styled("─", border), Span::styled(format!(" {title} "), text)]);
    let inner = block.inner(area);
    frame.render_widget(block, area);
    inner
}

/// Stacks panels. Each gets the height that it wants or a fair share, and the one at `filler` gets what is left.
pub fn stack(area: Rect, wants: &[usize], filler: usize) -> Vec<Rect> {
    let mut heights = vec![0; wants.len()];
    let mut left = usize::from(area.height);
    let mut modest_first: Vec<_> = (0..wants.len()).collect();
    modest_first.sort_by_key(|&index| wants[index]);
    for (served, &index) in modest_first.iter().enumerate() {
        heights[index] = wants[index].min(left / (wants.len() - served));
        left -= heights[index];
    }
    if let Some(height) = heights.get_mut(filler) {
        *height += left;
    }
    let mut y = area.y;
    let place = |height: usize| {
        y += height as u16;
        Rect { y: y - height as u16, height: height as u16, ..area }
    };
    heights.into_iter().map(place).collect()
}

/// Ends the line with an ellipsis where it is too long.
pub fn clip(line: Line<'static>, width: u16) -> Line<'static> {
    if line.width() <= usize::from(width) {
        return line;
    }
    let mut room = usize::from(width);
    let mut spans = Vec::new();
    for span in line.spans {
        if span.width() >= room {
            spans.push(Span::styled(truncate(&format!("{}…", span.content), room), span.style));
            break;
        }
        room -= span.width();
        spans.push(span);
    }
    Line::from(spans).style(line.style)
}

/// Draws lines, and says so if some do not fit.
pub fn text(frame: &mut Frame, area: Rect, mut lines: Vec<Line<'static>>) {
    let height = usize::from(area.height);
    if lines.len() > height && height > 1 {
        let hidden = lines.len() - height + 1;
        lines[height - 1] = Line::styled(format!("… {hidden} more lines"), theme::FAINT);
    }
    frame.render_widget(lines.into_iter().map(|line| clip(line, area.width)).collect::<Text>(), area);
}

/// A finding's panel. Where room is short the message gives way, so that the fix stays in view. Returns the
/// room that is left.
pub fn explanation(frame: &mut Frame, area: Rect, finding: &Finding) -> Rect {
    let inner = panel(frame, area, &report::finding_title(finding), false);
    let (mut message, advice) = explanation_lines(finding, inner.width.into());
    let room = usize::from(inner.height).saturating_sub(advice.len()).max(2);
    if message.len() > room {
        message.truncate(room);
        message[room - 1] = truncate(&format!("{} …", message[room - 1]), inner.width.into()).into();
    }
    let rest = stack(inner, &[message.len() + advice.len() + 1, 0], 1)[1];
    text(frame, inner, [message, advice].concat());
    rest
}

/// The message, and the fix with the impact.
pub fn explanation_lines(finding: &Finding, width: usize) -> (Vec<Line<'static>>, Vec<Line<'static>>) {
    let mut advice = Document::default();
    report::advise(&mut advice, finding);
    (Document::default().paragraph(&finding.message).lines(Some(width)), advice.lines(Some(width)))
}

pub fn note(frame: &mut Frame, area: Rect, message: &str) {
    text(frame, area, Document::default().note(message).lines(Some(area.width.into())));
}

pub fn failure_text(failure: &Failure) -> &str {
    match failure {
        Failure::Unreachable(_) => "Waiting for the store…",
        Failure::Cancelled => "Cancelled; r asks again.",
        Failure::Other(message) => message,
    }
}

/// Gives the reply, or else draws why there is none.
pub fn awaited<T>(frame: &mut Frame, area: Rect, fetched: Fetched<T>) -> Option<Arc<T>> {
    match fetched {
        Fetched::Ready(reply) => return Some(reply),
        Fetched::Waiting => note(frame, area, "Loading…"),
        Fetched::Failed(failure) => {
            text(
                frame,
                area,
                Document::default().verdict(theme::WARNING, failure_text(&failure)).lines(Some(area.width.into())),
            );
        }
    }
    None
}

/// Two or three digits, in the unit that suits.
pub fn nanoseconds(nanos: u64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    match units.into_iter().find(|(size, _)| nanos as f64 >= *size) {
        Some((size, unit)) => {
            let value = nanos as f64 / size;
            format!("{value:.0$} {unit}", usize::from(value < 9.95))
        }
        None => format!("{nanos} ns"),
    }
}
