//! Lines with a cursor.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Color;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Scrollbar, ScrollbarOrientation, ScrollbarState};

use super::clip;
use crate::render::theme;
use crate::ui::key::Key;

/// The cells before each line, where the cursor is marked.
pub const MARGIN: u16 = 2;

#[derive(Default)]
pub struct List {
    pub selected: usize,
    top: usize,
    height: usize,
    length: usize,
    /// In lower case: the text to move to when the lines are next at hand.
    sought: Option<String>,
}

impl List {
    /// Whether the key moved the cursor.
    pub fn key(&mut self, key: Key) -> bool {
        let target = match key {
            Key::Up => self.selected.saturating_sub(1),
            Key::Down => self.selected.saturating_add(1),
            Key::PageUp => self.selected.saturating_sub(self.height),
            Key::PageDown => self.selected.saturating_add(self.height),
            Key::Home => 0,
            Key::End => usize::MAX,
            _ => return false,
        };
        let target = target.min(self.length.saturating_sub(1));
        std::mem::replace(&mut self.selected, target) != target
    }

    /// Moves to the next line that contains this text.
    pub fn seek(&mut self, text: &str) {
        self.sought = Some(text.to_lowercase());
    }

    /// Puts the cursor on one of `length` lines. A view calls it before it draws what depends on the cursor.
    pub fn settle(&mut self, length: usize, text: impl Fn(usize) -> String) {
        self.length = length;
        self.selected = self.selected.min(length.saturating_sub(1));
        if let Some(sought) = self.sought.take() {
            let mut onward = (self.selected + 1..length).chain(0..self.selected);
            self.selected = onward.find(|&index| text(index).to_lowercase().contains(&sought)).unwrap_or(self.selected);
        }
    }

    pub fn draw(
        &mut self,
        frame: &mut Frame,
        area: Rect,
        length: usize,
        focused: bool,
        line: impl Fn(usize) -> Line<'static>,
    ) {
        self.settle(length, |index| line(index).to_string());
        self.height = area.height.into();
        let lowest_top = (self.selected + 1).saturating_sub(self.height);
        self.top = self.top.min(self.selected).min(length.saturating_sub(self.height)).max(lowest_top);
        for (row, index) in area.rows().zip(self.top..length) {
            let content = Rect { x: row.x + MARGIN, width: row.width.saturating_sub(MARGIN), ..row };
            frame.render_widget(clip(line(index), content.width), content);
            if index == self.selected {
                frame.render_widget(Span::styled("›", if focused { theme::STRONG } else { theme::FAINT }), row);
                if focused {
                    frame.buffer_mut().set_style(row, theme::SELECTED.fg(Color::Reset).not_dim());
                }
            }
        }
        if length > self.height && !area.is_empty() {
            let bar = Scrollbar::new(ScrollbarOrientation::VerticalRight).begin_symbol(None).end_symbol(None);
            let mut state = ScrollbarState::new(length - self.height + 1).position(self.top);
            let beside = Rect { width: area.width + 1, ..area }.intersection(frame.area());
            frame.render_stateful_widget(
                bar.track_symbol(None).thumb_symbol("▐").style(theme::FAINT),
                beside,
                &mut state,
            );
        }
    }
}
