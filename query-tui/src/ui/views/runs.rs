//! The run picker.

use std::sync::Arc;

use ratatui::Frame;
use ratatui::layout::Rect;

use super::{Action, View};
use crate::ui::data::Data;
use crate::ui::key::{Hint, Key};
use crate::ui::query::{RunList, Status};
use crate::ui::widgets::{self, Grid, awaited, panel};

#[derive(Default)]
pub struct RunsView {
    grid: Grid,
    runs: Option<Arc<RunList>>,
}

impl RunsView {
    fn chosen(&self) -> Option<String> {
        self.runs.as_ref()?.ids.get(self.grid.rows.selected).cloned()
    }
}

impl View for RunsView {
    fn title(&self) -> String {
        "Runs".into()
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, data: &mut Data, _: &Status) {
        self.draw_without_run(frame, area, data);
    }

    fn draw_without_run(&mut self, frame: &mut Frame, area: Rect, data: &mut Data) -> bool {
        let inner = panel(frame, area, "Runs, newest first", true);
        let chosen = self.chosen();
        self.runs = awaited(frame, inner, data.runs());
        match &self.runs {
            Some(runs) if runs.ids.is_empty() => {
                widgets::note(
                    frame,
                    inner,
                    "Nothing has been recorded yet. Try dyetrace demo, or dyetrace run JOB.sql.",
                );
            }
            Some(runs) => {
                // A new run must not slip under the cursor.
                self.grid.rows.selected = runs.ids.iter().position(|id| Some(id) == chosen.as_ref()).unwrap_or(0);
                self.grid.draw(frame, inner, &runs.table, true);
            }
            None => {}
        }
        true
    }

    fn keys(&self) -> Vec<Hint> {
        vec![("enter", "open")]
    }

    fn key(&mut self, key: Key, _: Option<&Status>) -> Option<Action> {
        self.grid.key(key);
        self.chosen().filter(|_| key == Key::Enter).map(Action::OpenRun)
    }

    fn search(&mut self, text: &str) {
        self.grid.rows.seek(text);
    }

    fn command(&self) -> Option<Vec<String>> {
        Some(vec!["runs".into()])
    }
}
