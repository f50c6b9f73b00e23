//! A console for read-only SQL on the trace.

use std::sync::Arc;

use dyetrace_trace::graph::{Graph, Spec};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::{Action, View};
use crate::render::{Document, count, theme, visible};
use crate::ui::data::Data;
use crate::ui::key::{Hint, Key};
use crate::ui::query::{SqlResult, Status};
use crate::ui::widgets::{self, Grid, List, awaited, panel, panel_height};

const MOST_QUERY_ROWS: usize = 4;

#[derive(Default)]
pub struct SqlView {
    /// Without one, the view offers some to start from.
    query: Option<String>,
    /// Whether the view was opened for its query, so that Esc leaves it.
    is_given: bool,
    starters: List,
    grid: Grid,
    result: Option<Arc<SqlResult>>,
}

fn starters(graph: &Graph) -> Vec<(String, String)> {
    let general = [
        ("Your own query", ""),
        ("The views", "SHOW TABLES"),
        ("An event's columns", "DESCRIBE events"),
        ("Events by kind", "SELECT operator, kind, count() AS n FROM events GROUP BY ALL ORDER BY ALL"),
        (
            "Drops by reason",
            "SELECT operator, name, count() AS n FROM events WHERE kind = 'drop' GROUP BY ALL ORDER BY n DESC",
        ),
        (
            "The busiest keys",
            "SELECT operator, key, count() AS n FROM events WHERE kind = 'input' GROUP BY ALL ORDER BY n DESC LIMIT 20",
        ),
    ];
    let tables = graph.operators.iter().filter(|operator| matches!(operator.spec, Spec::Source(_) | Spec::Sink(_)));
    let tables = tables.map(|table| {
        let quoted = table.name.replace('\\', r"\\").replace('`', r"\`");
        (format!("Rows of {}", table.name), format!("SELECT * FROM `{quoted}` LIMIT 100"))
    });
    general.into_iter().map(|(about, query)| (about.into(), query.into())).chain(tables).collect()
}

impl SqlView {
    pub fn of(query: &str) -> Self {
        Self { query: Some(query.into()), is_given: true, ..Self::default() }
    }
}

impl View for SqlView {
    fn title(&self) -> String {
        "SQL".into()
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, data: &mut Data, status: &Status) {
        let Some(query) = &self.query else {
            let inner = panel(frame, area, "Read-only ClickHouse SQL on this run", true);
            let starters = starters(&status.graph);
            return self.starters.draw(frame, inner, starters.len(), true, |index| {
                let (about, query) = &starters[index];
                Line::from(vec![
                    crate::render::text::pad(&visible(about), 22, false).into(),
                    Span::styled(visible(query), theme::FAINT),
                ])
            });
        };
        let lines = Document::default().paragraph(query).lines(Some(widgets::inner_width(frame, area)));
        let areas = widgets::stack(area, &[panel_height(frame, lines.len().min(MOST_QUERY_ROWS)), 0], 1);
        let inner = panel(frame, areas[0], "Query", false);
        widgets::text(frame, inner, lines);
        let title = data.sql(query).ready().map_or("Result".into(), |result| {
            count(result.table.rows.len() as u64, "row") + if result.cut { ", and more" } else { "" }
        });
        let inner = panel(frame, areas[1], &title, true);
        self.result = awaited(frame, inner, data.sql(query));
        if let Some(result) = &self.result {
            self.grid.draw(frame, inner, &result.table, true);
        }
    }

    fn keys(&self) -> Vec<Hint> {
        match self.query {
            Some(_) => vec![("enter", "edit"), ("n", "new query"), ("r", "run again")],
            None => vec![("enter", "edit, then run")],
        }
    }

    fn key(&mut self, key: Key, status: Option<&Status>) -> Option<Action> {
        match (key, &self.query) {
            (Key::Char('n'), _) => return Some(Action::EditSql(String::new())),
            (Key::Enter, Some(query)) => return Some(Action::EditSql(query.clone())),
            (Key::Enter, None) => {
                return Some(Action::EditSql(starters(&status?.graph).into_iter().nth(self.starters.selected)?.1));
            }
            (_, Some(_)) => self.grid.key(key),
            (_, None) => self.starters.key(key),
        };
        None
    }

    fn back(&mut self) -> bool {
        !self.is_given && self.query.take().is_some()
    }

    fn search(&mut self, text: &str) {
        if self.query.is_some() { &mut self.grid.rows } else { &mut self.starters }.seek(text);
    }

    fn run_sql(&mut self, query: &str) {
        (self.query, self.grid) = (Some(query.trim().to_owned()).filter(|query| !query.is_empty()), Grid::default());
    }

    fn command(&self) -> Option<Vec<String>> {
        Some(vec!["sql".into(), self.query.clone()?])
    }

    fn report(&self, _: &Status) -> Option<Document> {
        let result = self.result.as_ref().filter(|_| self.query.is_some())?;
        let mut document = Document::default();
        document.table(result.table.clone());
        if result.cut {
            document.note("The query has more rows.");
        }
        Some(document)
    }
}
