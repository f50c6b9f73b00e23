//! A table with a cursor on one cell, scrolled in both directions.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::list::{List, MARGIN};
use crate::render::table::GAP;
use crate::render::text::pad;
use crate::render::{Table, theme};
use crate::ui::key::Key;

/// A long cell is cut no shorter than this. After that, the table scrolls.
const NARROWEST_CUT: usize = 36;

#[derive(Default)]
pub struct Grid {
    pub rows: List,
    pub column: usize,
    leftmost: usize,
}

impl Grid {
    /// Whether the key was used.
    pub fn key(&mut self, key: Key) -> bool {
        match key {
            Key::Left => self.column = self.column.saturating_sub(1),
            Key::Right => self.column += 1,
            _ => return self.rows.key(key),
        }
        true
    }

    /// The columns in view, each with its width. Pinned columns further right are kept in view if there is room.
    fn scroll(&mut self, table: &Table, room: usize) -> Vec<(usize, usize)> {
        let needed = |cap: usize| table.columns.iter().map(|column| column.width.min(cap) + GAP.len()).sum::<usize>();
        let cap = (NARROWEST_CUT..=room).rfind(|&cap| needed(cap) <= room + GAP.len()).unwrap_or(NARROWEST_CUT);
        let width = |index: usize| table.columns[index].width.min(cap).min(room);
        let total = |columns: &[usize]| columns.iter().map(|&index| width(index) + GAP.len()).sum::<usize>();
        let fits = |columns: &[usize]| total(columns) <= room + GAP.len();
        let count = table.columns.len();
        self.column = self.column.min(count - 1);
        self.leftmost = self.leftmost.min(self.column);
        let pinned = (self.column + 1..count).filter(|&index| table.columns[index].pinned);
        let mut shown: Vec<_> = [self.column].into_iter().chain(pinned).collect();
        while !fits(&shown) {
            shown.pop();
        }
        for side in [(self.leftmost..self.column).rev().collect(), Vec::from_iter(self.column + 1..count)] {
            for index in side {
                if shown.contains(&index) {
                    continue;
                }
                shown.push(index);
                if !fits(&shown) {
                    shown.pop();
                    break;
                }
            }
        }
        shown.sort_unstable();
        self.leftmost = shown[0];
        shown.into_iter().map(|index| (index, width(index))).collect()
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, table: &Table, focused: bool) {
        if area.is_empty() || table.columns.is_empty() {
            return;
        }
        // One cell at the right is for the sign that more columns follow.
        let shown = self.scroll(table, area.width.saturating_sub(MARGIN + 1).into());
        let column = self.column;
        let line = |cell: &dyn Fn(usize) -> String, style, chosen| -> Line<'static> {
            let spans = shown.iter().flat_map(|&(index, width)| {
                let text = pad(&cell(index), width, table.columns[index].numeric);
                [GAP.into(), Span::styled(text, if index == column && focused { chosen } else { style })]
            });
            spans.skip(1).collect()
        };
        let mut header = line(&|index| table.columns[index].title.clone(), theme::ACCENT, theme::TITLE.underlined());
        header.spans.insert(0, Span::styled(if self.leftmost > 0 { "‹ " } else { "  " }, theme::TITLE));
        let header_row = Rect { height: 1, ..area };
        frame.render_widget(header, header_row);
        if self.leftmost + shown.len() < table.columns.len() {
            frame.render_widget(Span::styled("›", theme::TITLE).into_right_aligned_line(), header_row);
        }
        self.rows.settle(table.rows.len(), |row| table.rows[row].join(GAP));
        let selected = self.rows.selected;
        self.rows.draw(
            frame,
            Rect { y: area.y + 1, height: area.height - 1, ..area },
            table.rows.len(),
            focused,
            |row| {
                let chosen = if row == selected { theme::STRONG.underlined() } else { theme::PLAIN };
                line(&|index| table.rows[row][index].clone(), theme::PLAIN, chosen)
            },
        );
    }
}
