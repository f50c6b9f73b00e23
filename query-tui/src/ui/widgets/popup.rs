//! A document that floats over the view.

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::text::{Line, Text};
use ratatui::widgets::{Block, BorderType, Clear, Padding};

use crate::render::{Document, theme, visible};
use crate::ui::key::Key;

const WIDEST: u16 = 110;

pub struct Popup {
    title: String,
    document: Document,
    top: usize,
    height: usize,
}

impl Popup {
    pub fn new(title: &str, document: Document) -> Self {
        Self { title: format!(" {} ", visible(title)), document, top: 0, height: 0 }
    }

    /// Whether it stays open: any key that does not scroll closes it.
    pub fn key(&mut self, key: Key) -> bool {
        self.top = match key {
            Key::Up => self.top.saturating_sub(1),
            Key::Down => self.top.saturating_add(1),
            Key::PageUp => self.top.saturating_sub(self.height),
            Key::PageDown | Key::Char(' ') => self.top.saturating_add(self.height),
            Key::Home => 0,
            Key::End => usize::MAX,
            _ => return false,
        };
        true
    }

    pub fn draw(&mut self, frame: &mut Frame, within: Rect) {
        let width = within.width.min(WIDEST);
        let lines = self.document.lines(Some(usize::from(width).saturating_sub(4)));
        let height = lines.len().saturating_add(2).min(within.height.into()) as u16;
        let area = within.centered(Constraint::Length(width), Constraint::Length(height));
        self.height = usize::from(height).saturating_sub(2);
        self.top = self.top.min(lines.len().saturating_sub(self.height));
        let mut block = Block::bordered().border_type(BorderType::Rounded).border_style(theme::ACCENT);
        block = block.padding(Padding::horizontal(1)).title(Line::styled(self.title.clone(), theme::TITLE));
        if self.top + self.height < lines.len() {
            block = block.title_bottom(Line::raw(" ↓ more ").right_aligned());
        }
        frame.render_widget(Clear, area);
        frame.render_widget(lines.into_iter().skip(self.top).take(self.height).collect::<Text>(), block.inner(area));
        frame.render_widget(block, area);
    }
}
