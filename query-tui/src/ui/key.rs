//! Keys by their meaning: arrows, vim's keys and the wheel all come out the same.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Home,
    End,
    Enter,
    Back,
    Next,
    Previous,
    Interrupt,
    Char(char),
}

/// A key as it is shown, and what it does.
pub type Hint = (&'static str, &'static str);

impl Key {
    pub fn of(event: KeyEvent) -> Option<Self> {
        if event.modifiers.contains(KeyModifiers::CONTROL) {
            return match event.code {
                KeyCode::Char('c') => Some(Self::Interrupt),
                KeyCode::Char('u' | 'b') => Some(Self::PageUp),
                KeyCode::Char('d' | 'f') => Some(Self::PageDown),
                _ => None,
            };
        }
        Some(match event.code {
            KeyCode::Up | KeyCode::Char('k') => Self::Up,
            KeyCode::Down | KeyCode::Char('j') => Self::Down,
            KeyCode::Left | KeyCode::Char('h') => Self::Left,
            KeyCode::Right | KeyCode::Char('l') => Self::Right,
            KeyCode::Home | KeyCode::Char('g') => Self::Home,
            KeyCode::End | KeyCode::Char('G') => Self::End,
            KeyCode::PageUp => Self::PageUp,
            KeyCode::PageDown => Self::PageDown,
            KeyCode::Enter => Self::Enter,
            KeyCode::Esc | KeyCode::Backspace => Self::Back,
            KeyCode::Tab => Self::Next,
            KeyCode::BackTab => Self::Previous,
            KeyCode::Char(c) => Self::Char(c),
            _ => return None,
        })
    }

    /// Where Tab or Shift-Tab leads among `count` places.
    pub fn cycle(self, current: usize, count: usize) -> usize {
        let count = count.max(1);
        (current + if self == Self::Previous { count - 1 } else { 1 }) % count
    }
}
