//! The line at the bottom where the user types, with completion and history.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use dyetrace_trace::graph::Graph;
use ratatui::Frame;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::question;
use crate::render::{theme, visible};

const LONGEST_LINE: usize = 16 * 1024;
const REMEMBERED_LINES: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Question,
    Search,
    Sql,
}

impl Purpose {
    fn label(self) -> &'static str {
        match self {
            Self::Question => ": ",
            Self::Search => "/ ",
            Self::Sql => "sql> ",
        }
    }
}

/// What was entered before, oldest first, each line behind its purpose's label.
#[derive(Default)]
pub struct PromptHistory {
    lines: Vec<String>,
    file: Option<PathBuf>,
}

impl PromptHistory {
    pub fn load(file: Option<PathBuf>) -> Self {
        let text = file.as_ref().and_then(|file| fs::read_to_string(file).ok()).unwrap_or_default();
        Self { lines: text.lines().map(String::from).collect(), file }
    }

    pub fn add(&mut self, purpose: Purpose, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        let line = format!("{}{text}", purpose.label());
        self.lines.retain(|earlier| *earlier != line);
        self.lines.push(line);
        self.lines.drain(..self.lines.len().saturating_sub(REMEMBERED_LINES));
        if let Some(file) = &self.file {
            // Questions hold record values, so the file is private. Losing it is not worth an error.
            let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(file);
            let _ = file.and_then(|mut file| writeln!(file, "{}", self.lines.join("\n")));
        }
    }

    fn newest_first(&self, purpose: Purpose) -> impl Iterator<Item = &str> {
        self.lines.iter().rev().filter_map(move |line| line.strip_prefix(purpose.label()))
    }
}

pub enum Outcome {
    Editing,
    Entered(String),
    Dismissed,
}

pub struct Prompt {
    pub purpose: Purpose,
    before_cursor: String,
    after_cursor: String,
    /// How far back in the history the line is, and what was typed before going there.
    recalled: Option<(usize, String)>,
    /// While Tab is pressed repeatedly: the line as typed, and the candidate that is in place.
    completing: Option<(String, usize)>,
    /// Why the line was refused.
    pub error: Option<String>,
}

impl Prompt {
    pub fn new(purpose: Purpose, text: &str) -> Self {
        let (before_cursor, after_cursor) = (text.to_owned(), String::new());
        Self { purpose, before_cursor, after_cursor, recalled: None, completing: None, error: None }
    }

    fn text(&self) -> String {
        format!("{}{}", self.before_cursor, self.after_cursor)
    }

    pub fn insert(&mut self, text: &str) {
        if self.before_cursor.len() + self.after_cursor.len() + text.len() <= LONGEST_LINE {
            self.before_cursor.push_str(&text.replace(['\n', '\r', '\t'], " "));
        }
    }

    pub fn key(&mut self, key: KeyEvent, history: &PromptHistory, graph: &Graph) -> Outcome {
        self.error = None;
        let completing = self.completing.take();
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Enter, _) => return Outcome::Entered(self.text()),
            (KeyCode::Esc, _) | (KeyCode::Char('c'), true) => return Outcome::Dismissed,
            (KeyCode::Tab, _) => self.complete(completing, graph),
            (KeyCode::Up, _) | (KeyCode::Char('p'), true) => self.recall(history, 1),
            (KeyCode::Down, _) | (KeyCode::Char('n'), true) => self.recall(history, -1),
            (KeyCode::Left, _) => self.after_cursor.insert_str(0, &String::from_iter(self.before_cursor.pop())),
            (KeyCode::Right, _) => {
                let next = self.take_next();
                self.before_cursor.extend(next);
            }
            (KeyCode::Home, _) | (KeyCode::Char('a'), true) => {
                self.after_cursor.insert_str(0, &std::mem::take(&mut self.before_cursor));
            }
            (KeyCode::End, _) | (KeyCode::Char('e'), true) => {
                self.before_cursor += &std::mem::take(&mut self.after_cursor)
            }
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => drop(self.before_cursor.pop()),
            (KeyCode::Delete, _) => drop(self.take_next()),
            (KeyCode::Char('u'), true) => self.before_cursor.clear(),
            (KeyCode::Char('k'), true) => self.after_cursor.clear(),
            (KeyCode::Char('w'), true) => self.before_cursor.truncate(last_word_start(self.before_cursor.trim_end())),
            (KeyCode::Char(c), false) => self.insert(c.encode_utf8(&mut [0; 4])),
            _ => {}
        }
        Outcome::Editing
    }

    fn take_next(&mut self) -> Option<char> {
        (!self.after_cursor.is_empty()).then(|| self.after_cursor.remove(0))
    }

    fn recall(&mut self, history: &PromptHistory, by: isize) {
        let (depth, typed) = self.recalled.take().unwrap_or_else(|| (0, self.text()));
        let lines: Vec<_> = [typed.as_str()].into_iter().chain(history.newest_first(self.purpose)).collect();
        let depth = depth.saturating_add_signed(by).min(lines.len() - 1);
        (self.before_cursor, self.after_cursor) = (lines[depth].into(), String::new());
        self.recalled = (depth > 0).then_some((depth, typed));
    }

    fn candidates(&self, typed: &str, graph: &Graph) -> Vec<String> {
        if self.purpose == Purpose::Question { question::completions(typed, graph) } else { Vec::new() }
    }

    fn complete(&mut self, completing: Option<(String, usize)>, graph: &Graph) {
        let (typed, index) =
            completing.map_or_else(|| (self.before_cursor.clone(), 0), |(typed, index)| (typed, index + 1));
        let candidates = self.candidates(&typed, graph);
        if let Some(index) = index.checked_rem(candidates.len()) {
            self.before_cursor = format!("{}{}", &typed[..last_word_start(&typed)], candidates[index]);
            self.completing = (candidates.len() > 1).then_some((typed, index));
        }
    }

    /// Takes two rows: an error, candidates or keys, then the line.
    pub fn draw(&self, frame: &mut Frame, area: Rect, graph: &Graph) {
        let (typed, chosen) = match &self.completing {
            Some((typed, index)) => (typed, Some(*index)),
            None => (&self.before_cursor, None),
        };
        let candidates = self.candidates(typed, graph);
        let aid = if let Some(error) = &self.error {
            Line::styled(visible(error), theme::ERROR)
        } else if candidates.is_empty() {
            super::chrome::hints(&[("enter", "go"), ("↑↓", "history"), ("esc", "close")], area.width)
        } else {
            let shown = candidates.iter().enumerate().skip(chosen.map_or(0, |chosen| chosen.saturating_sub(3)));
            let words = shown.flat_map(|(index, candidate)| {
                let style = if Some(index) == chosen { theme::SELECTED } else { theme::FAINT };
                ["  ".into(), Span::styled(visible(candidate.trim_end()), style)]
            });
            [Span::styled(" tab", theme::TITLE)].into_iter().chain(words).collect()
        };
        frame.render_widget(aid, Rect { height: 1, ..area });

        let label = format!(" {}", self.purpose.label());
        let before = visible(&self.before_cursor);
        let room = usize::from(area.width).saturating_sub(label.len() + 1);
        let starts = before.char_indices().map(|(index, _)| index).rev();
        let start = starts.take_while(|&index| before[index..].width() <= room).last().unwrap_or(before.len());
        let row = Rect { y: area.y + 1, height: 1, ..area };
        frame.set_cursor_position((row.x + (label.len() + before[start..].width()) as u16, row.y));
        let text = format!("{}{}", &before[start..], visible(&self.after_cursor));
        frame.render_widget(Line::from(vec![Span::styled(label, theme::TITLE), text.into()]), row);
    }
}

fn last_word_start(text: &str) -> usize {
    text.rfind(' ').map_or(0, |space| space + 1)
}
