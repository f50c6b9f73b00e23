//! Lists of records, one panel for each table, of which one has the focus.

use dyetrace_lineage::Record;
use ratatui::Frame;
use ratatui::layout::Rect;

use super::{Grid, panel, panel_height};
use crate::render::count;
use crate::render::records::{RecordTable, by_table, record_table};
use crate::ui::key::Key;
use crate::ui::views::Selection;

struct Pane {
    title: String,
    records: Vec<Record>,
    shown: RecordTable,
    grid: Grid,
}

#[derive(Default)]
pub struct RecordPanes {
    panes: Vec<Pane>,
    focus: usize,
}

impl RecordPanes {
    /// Adds panels with titles such as `3 source rows in orders`.
    pub fn add(&mut self, noun: &str, records: &[Record]) {
        for records in by_table(records) {
            let title = format!("{} in {}", count(records.len() as u64, noun), records[0].table);
            self.panes.push(Pane { title, shown: record_table(&records), records, grid: Grid::default() });
        }
    }

    pub fn len(&self) -> usize {
        self.panes.len()
    }

    pub fn heights(&self, frame: &Frame) -> Vec<usize> {
        self.panes.iter().map(|pane| panel_height(frame, pane.records.len() + 1)).collect()
    }

    pub fn draw(&mut self, frame: &mut Frame, areas: &[Rect], focused: bool) {
        for (index, (pane, area)) in self.panes.iter_mut().zip(areas).enumerate() {
            let inner = panel(frame, *area, &pane.title, focused && index == self.focus);
            pane.grid.draw(frame, inner, &pane.shown.table, focused && index == self.focus);
        }
    }

    /// The cursor runs on from one panel into the next.
    pub fn key(&mut self, key: Key) {
        if self.panes.get_mut(self.focus).is_some_and(|pane| pane.grid.key(key)) {
            return;
        }
        match key {
            Key::Next | Key::Previous => self.focus = key.cycle(self.focus, self.len()),
            Key::Down if self.focus + 1 < self.len() => self.focus += 1,
            Key::Up => self.focus = self.focus.saturating_sub(1),
            _ => {}
        }
    }

    pub fn seek(&mut self, text: &str) {
        if let Some(pane) = self.panes.get_mut(self.focus) {
            pane.grid.rows.seek(text);
        }
    }

    pub fn selection(&self) -> Option<Selection> {
        let pane = self.panes.get(self.focus)?;
        Selection::in_grid(&pane.records, &pane.grid, pane.shown.first_field)
    }
}
