//! Time at one operator: event time against arrival, its latency, and its backlog.

use std::sync::Arc;

use dyetrace_lineage::describe::{duration, instant};
use dyetrace_lineage::{Record, TimePoint, Timeline};
use dyetrace_trace::graph::{Operator, Spec};
use dyetrace_trace::{OperatorId, drop_reason};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::plot::{self, Axis};
use super::{Action, LineageView, Selection, View};
use crate::render::report::Direction;
use crate::render::{number, records, theme};
use crate::ui::data::Data;
use crate::ui::key::{Hint, Key};
use crate::ui::query::{Status, Subject};
use crate::ui::widgets::{self, awaited, nanoseconds, panel, panel_height, step};

/// Zooming stops at this many points.
const FEWEST_POINTS: usize = 16;

#[derive(Default)]
pub struct TimeView {
    operator: Option<OperatorId>,
    timeline: Option<Arc<Timeline>>,
    /// Into the points; it starts on the first late one.
    cursor: Option<usize>,
    /// Each step halves the points in view.
    zoom: u32,
    axis: Axis,
    /// The row under the cursor.
    record: Option<Record>,
}

/// Where rows are late, or else where they could be.
fn most_telling(status: &Status) -> Option<&Operator> {
    status.graph.operators.iter().rev().max_by_key(|operator| {
        let dropped = status.summary(operator.id).into_iter().flat_map(|summary| &summary.dropped);
        let is_late = |why: &str| why == drop_reason::LATE || why == drop_reason::PARTLY_LATE;
        let late: u64 = dropped.filter(|(why, _)| is_late(why)).map(|(_, rows)| rows).sum();
        (late, matches!(operator.spec, Spec::WindowAggregate(_)), operator.spec.is_stateful())
    })
}

fn position(point: &TimePoint) -> Line<'static> {
    let watermark = point.watermark.map_or_else(|| "none yet".into(), records::watermark);
    let mut spans =
        vec![format!("#{}  {}  watermark {watermark}", number(point.arrival), instant(point.event_time)).into()];
    if point.late {
        let behind = point
            .watermark
            .map(|watermark| format!(", {} behind", duration(watermark.saturating_sub(point.event_time))));
        spans.push(Span::styled(format!("  late{}", behind.unwrap_or_default()), theme::ERROR));
    }
    spans.into()
}

impl TimeView {
    pub fn at(operator: OperatorId) -> Self {
        Self { operator: Some(operator), ..Self::default() }
    }

    fn draw_plot(&mut self, frame: &mut Frame, area: Rect, timeline: &Timeline, data: &mut Data) {
        let points = &timeline.points;
        let Some(last) = points.len().checked_sub(1) else {
            return widgets::note(
                frame,
                area,
                "No row with an event time was recorded here. Tab shows the next operator.",
            );
        };
        let cursor = self.cursor.or_else(|| points.iter().position(|point| point.late)).unwrap_or(0).min(last);
        self.cursor = Some(cursor);
        let in_view = points.len() >> self.zoom;
        let first = cursor.saturating_sub(in_view / 2).min(points.len() - in_view);
        let [drawing, caption] = Layout::vertical([Constraint::Fill(1), Constraint::Length(2)]).areas(area);
        plot::timeline(frame, drawing, &points[first..first + in_view], &timeline.backlog, &points[cursor], self.axis);
        self.record =
            data.step(points[cursor].id).ready().and_then(|step| step.input.as_ref().or(step.outputs.first()).cloned());
        let row = self.record.as_ref().map(step::record_spans).unwrap_or_default();
        widgets::text(frame, caption, vec![position(&points[cursor]), row.into()]);
    }

    fn draw_backlog(&self, frame: &mut Frame, area: Rect) {
        let inner = panel(frame, area, "Backlog ▒", false);
        let Some(timeline) = &self.timeline else { return };
        let periods = timeline.backlog.iter().map(|&(from, to)| {
            let length = if to == i64::MAX { "still".into() } else { duration(to.saturating_sub(from)) };
            Line::raw(format!("{}, {length}", instant(from - from.rem_euclid(1000))))
        });
        if timeline.backlog.is_empty() {
            widgets::note(frame, inner, "None was reported.")
        } else {
            widgets::text(frame, inner, periods.collect())
        }
    }
}

impl View for TimeView {
    fn title(&self) -> String {
        "Time".into()
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, data: &mut Data, status: &Status) {
        let Some(operator) = self.operator.and_then(|id| status.graph.operator(id)).or_else(|| most_telling(status))
        else {
            return widgets::note(frame, area, "The job has not described itself yet.");
        };
        self.operator = Some(operator.id);
        let bars = (usize::from(area.height) / 5).clamp(2, 8);
        let areas = widgets::stack(area, &[0, panel_height(frame, bars)], 0);
        let measure = if self.axis == Axis::EventTime { "Event time" } else { "Lead on the watermark" };
        let inner = panel(frame, areas[0], &format!("{measure} at {}", operator.name), true);
        let legend = vec![
            " ⠂ row ".into(),
            Span::styled(" ⠔ watermark ", theme::ACCENT),
            Span::styled(" × late ", theme::ERROR),
        ];
        frame.render_widget(
            Line::from(legend).right_aligned(),
            Rect { y: areas[0].y, height: 1, ..inner }.intersection(area),
        );
        self.timeline = awaited(frame, inner, data.timeline(operator.id));
        if let Some(timeline) = self.timeline.clone() {
            self.zoom = self.zoom.min((timeline.points.len() / FEWEST_POINTS).max(1).ilog2());
            self.draw_plot(frame, inner, &timeline, data);
        }

        let [latency, backlog] = Layout::horizontal([Constraint::Fill(3), Constraint::Fill(2)]).areas(areas[1]);
        let summary = status.summary(operator.id);
        let percentiles = summary.and_then(|summary| summary.latency_p50_ns.zip(summary.latency_p99_ns));
        let percentiles =
            percentiles.map(|(p50, p99)| format!(" · p50 {} · p99 {}", nanoseconds(p50), nanoseconds(p99)));
        let inner = panel(frame, latency, &format!("Time per step{}", percentiles.unwrap_or_default()), false);
        plot::histogram(frame, inner, summary.map_or(&[], |summary| &summary.latency));
        self.draw_backlog(frame, backlog);
    }

    fn keys(&self) -> Vec<Hint> {
        vec![
            ("n p", "late rows"),
            ("enter", "trace"),
            ("+ -", "zoom"),
            ("m", "axis"),
            ("tab", "operator"),
            ("←→", "move"),
        ]
    }

    fn key(&mut self, key: Key, status: Option<&Status>) -> Option<Action> {
        let points = self.timeline.as_ref().map_or(&[][..], |timeline| &timeline.points);
        let (cursor, stride) = (self.cursor.unwrap_or(0), ((points.len() >> self.zoom) / 20).max(1));
        match key {
            Key::Left => self.cursor = Some(cursor.saturating_sub(1)),
            Key::Right => self.cursor = Some(cursor + 1),
            Key::Up | Key::PageUp => self.cursor = Some(cursor.saturating_sub(stride)),
            Key::Down | Key::PageDown => self.cursor = Some(cursor + stride),
            Key::Home => self.cursor = Some(0),
            Key::End => self.cursor = Some(points.len()),
            Key::Char('n') => self.cursor = Some((cursor + 1..points.len()).find(|&index| points[index].late)?),
            Key::Char('p') => self.cursor = Some(points.iter().take(cursor).rposition(|point| point.late)?),
            Key::Char('+' | '=') => self.zoom += 1,
            Key::Char('-') => self.zoom = self.zoom.saturating_sub(1),
            Key::Char('m') => {
                self.axis = if self.axis == Axis::EventTime { Axis::AheadOfWatermark } else { Axis::EventTime }
            }
            Key::Enter => {
                return Some(Action::push(LineageView::new(
                    Direction::Forward,
                    Subject::of(self.record.as_ref()?, &status?.graph),
                )));
            }
            Key::Next | Key::Previous => {
                let operators = &status?.graph.operators;
                let current = operators.iter().position(|operator| Some(operator.id) == self.operator)?;
                *self = Self { axis: self.axis, ..Self::at(operators[key.cycle(current, operators.len())].id) };
            }
            _ => {}
        }
        None
    }

    /// Moves to the next row whose event time, as it is shown, contains the text.
    fn search(&mut self, text: &str) {
        let Some((timeline, cursor)) = self.timeline.as_ref().zip(self.cursor) else { return };
        let (text, mut onward) = (text.trim().replace(' ', "T"), (cursor + 1..timeline.points.len()).chain(0..cursor));
        self.cursor = onward.find(|&index| instant(timeline.points[index].event_time).contains(&text)).or(self.cursor);
    }

    fn selection(&self) -> Option<Selection> {
        self.record.as_ref().map(Selection::of)
    }

    fn command(&self) -> Option<Vec<String>> {
        let rows = format!("operator_id = {} AND kind IN ('input', 'drop')", self.operator?);
        Some(vec![
            "sql".into(),
            format!("SELECT id, kind, event_time, watermark FROM events WHERE {rows} ORDER BY time, sequence"),
        ])
    }
}
