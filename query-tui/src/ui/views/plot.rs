//! The drawings of the time screen.

use dyetrace_lineage::TimePoint;
use dyetrace_lineage::describe::{duration, instant};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Color;
use ratatui::symbols::Marker;
use ratatui::text::{Line, Span};
use ratatui::widgets::canvas::{self, Canvas, Points};

use crate::render::text::pad;
use crate::render::{number, records, theme};
use crate::ui::widgets::{self, nanoseconds};

const LABEL_WIDTH: u16 = 17;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Axis {
    #[default]
    EventTime,
    /// Lays the watermark flat, which shows disorder that is small against the run's length.
    AheadOfWatermark,
}

/// One that can be drawn: the first and last lie outside time.
fn watermark(point: &TimePoint) -> Option<i64> {
    point.watermark.filter(|millis| ![i64::MIN, i64::MAX].contains(millis))
}

impl Axis {
    fn place(self, point: &TimePoint, millis: i64) -> Option<(f64, f64)> {
        let origin = if self == Self::EventTime { 0 } else { watermark(point)? };
        Some((point.arrival as f64, millis.saturating_sub(origin) as f64))
    }

    fn label(self, millis: i64, span_ms: f64) -> String {
        match self {
            Self::EventTime if span_ms >= 600_000.0 => instant(millis - millis.rem_euclid(60_000)),
            Self::EventTime => records::time_of_day(millis),
            Self::AheadOfWatermark => format!("{}{}", if millis < 0 { "-" } else { "+" }, duration(millis)),
        }
    }
}

/// Rows as dots, the watermark as a line and late rows as crosses, above an axis of arrival.
pub fn timeline(
    frame: &mut Frame,
    area: Rect,
    points: &[TimePoint],
    backlog: &[(i64, i64)],
    cursor: &TimePoint,
    axis: Axis,
) {
    let (Some(first), Some(last)) = (points.first(), points.last()) else { return };
    if area.height < 3 || area.width < LABEL_WIDTH + 10 {
        return;
    }
    let rows = |late: bool| -> Vec<_> {
        points
            .iter()
            .filter(|point| point.late == late)
            .filter_map(|point| axis.place(point, point.event_time))
            .collect()
    };
    let (on_time, late) = (rows(false), rows(true));
    let line: Vec<_> = points.iter().filter_map(|point| axis.place(point, watermark(point)?)).collect();
    let heights = on_time.iter().chain(&late).chain(&line).map(|&(_, y)| y);
    let Some((low, high)) = heights.map(|y| (y, y)).reduce(|(low, high), (y, _)| (low.min(y), high.max(y))) else {
        return widgets::note(frame, area, "No watermark had arrived yet.");
    };
    let high = high.max(low + 1.0);
    let (left, right) = (first.arrival as f64, (last.arrival as f64).max(first.arrival as f64 + 1.0));

    let plot =
        Rect { x: area.x + LABEL_WIDTH + 1, width: area.width - LABEL_WIDTH - 1, height: area.height - 1, ..area };
    let canvas =
        Canvas::default().marker(Marker::Braille).x_bounds([left, right]).y_bounds([low, high]).paint(|context| {
            context.draw(&Points { coords: &on_time, color: Color::Reset });
            for pair in line.windows(2) {
                context.draw(&canvas::Line::new(pair[0].0, pair[0].1, pair[1].0, pair[1].1, Color::Cyan));
            }
            late.iter().for_each(|&(x, y)| context.print(x, y, Span::styled("×", theme::ERROR)));
            if let Some((x, y)) = axis.place(cursor, cursor.event_time) {
                context.print(x, y, Span::styled(if cursor.late { "×" } else { "•" }, theme::SELECTED));
            }
        });
    frame.render_widget(canvas, plot);

    for (index, row) in (0..plot.height).zip(area.rows()) {
        let from_bottom = plot.height - 1 - index;
        let step = (high - low) / f64::from(plot.height - 1);
        let millis = low + step * f64::from(from_bottom);
        let is_watermark = axis == Axis::AheadOfWatermark && (millis - step / 2.0..millis + step / 2.0).contains(&0.0);
        let is_labelled = is_watermark || index == 0 || (from_bottom.is_multiple_of(4) && index > 1);
        let label = match is_labelled {
            _ if is_watermark => "watermark".into(),
            true => axis.label(millis as i64, high - low),
            false => String::new(),
        };
        let label = pad(&label, usize::from(LABEL_WIDTH) - 1, true) + if is_labelled { " ┤" } else { " │" };
        frame.render_widget(Span::styled(label, theme::FAINT), row);
    }

    let mut rule = vec!['─'; plot.width.into()];
    let mut column = |point: &TimePoint| {
        let column = ((point.arrival as f64 - left) / (right - left) * f64::from(plot.width - 1)) as usize;
        rule.get_mut(column).into_iter().for_each(|cell| *cell = '▒');
    };
    points
        .iter()
        .filter(|point| backlog.iter().any(|&(from, to)| (from..=to).contains(&point.time_ms)))
        .for_each(&mut column);
    let bottom = Rect { y: plot.bottom(), height: 1, ..area };
    let start = pad(&format!("arrival {}", number(first.arrival)), usize::from(LABEL_WIDTH) - 1, true);
    frame.render_widget(Span::styled(format!("{start} ╰{}", String::from_iter(rule)), theme::FAINT), bottom);
    frame.render_widget(Line::styled(format!(" {}", number(last.arrival)), theme::FAINT).right_aligned(), bottom);
}

/// One bar for each row of the area, over ranges that grow by a constant factor.
pub fn histogram(frame: &mut Frame, area: Rect, buckets: &[(u64, u64)]) {
    let (Some(&(fastest, _)), Some(&(slowest, _))) = (buckets.first(), buckets.last()) else {
        return widgets::note(frame, area, "No step was timed.");
    };
    let bars = usize::from(area.height).min(buckets.len()).max(1);
    let (low, high) = ((fastest.max(1) as f64).ln(), (slowest.max(1) as f64).ln());
    let mut bins: Vec<_> =
        (1..=bars).map(|bar| ((low + (high - low) * bar as f64 / bars as f64).exp().round() as u64, 0)).collect();
    for &(nanos, steps) in buckets {
        let bin = bins.iter().position(|&(upto, _)| nanos <= upto).unwrap_or(bars - 1);
        bins[bin].1 += steps;
    }
    let most = bins.iter().map(|&(_, steps)| steps).max().unwrap_or(0).max(1);
    let room = usize::from(area.width).saturating_sub(12 + number(most).len());
    let lines = bins.into_iter().map(|(upto, steps)| {
        let length = (steps as f64 / most as f64 * room as f64).ceil() as usize;
        let label = Span::styled(format!("≤ {} ", pad(&nanoseconds(upto), 7, true)), theme::FAINT);
        Line::from(vec![label, Span::styled("▆".repeat(length), theme::ACCENT), format!(" {}", number(steps)).into()])
    });
    widgets::text(frame, area, lines.collect());
}
