//! Styles. They use only the terminal's own palette and never set a background, so they suit light and dark themes,
//! and no meaning rests on colour alone.

use ratatui::style::{Color, Modifier, Style};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = PLAIN.add_modifier(Modifier::BOLD);
pub const FAINT: Style = PLAIN.add_modifier(Modifier::DIM);
pub const SELECTED: Style = PLAIN.add_modifier(Modifier::REVERSED);
pub const ACCENT: Style = PLAIN.fg(Color::Cyan);
pub const TITLE: Style = STRONG.fg(Color::Cyan);
pub const GOOD: Style = PLAIN.fg(Color::Green);
pub const WARNING: Style = STRONG.fg(Color::Yellow);
pub const ERROR: Style = STRONG.fg(Color::Red);
pub const CHANGED: Style = STRONG.fg(Color::Magenta).add_modifier(Modifier::UNDERLINED);

/// False under `NO_COLOR`, and on a terminal that says it has no colours.
pub fn colour_allowed() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}
