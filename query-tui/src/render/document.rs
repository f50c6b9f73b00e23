//! An answer laid out once, for a terminal, the UI or Markdown.

use std::io::{self, IsTerminal, Write};

use ratatui::backend::IntoCrossterm;
use ratatui::crossterm::style::ContentStyle;
use ratatui::crossterm::terminal;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::table::Table;
use super::text::{pad, visible, wrap};
use super::theme;

const INDENT: &str = "  ";
const LABEL_WIDTH: usize = 8;
/// Longer lines of prose are hard to read.
const WIDEST_PROSE: usize = 120;

/// Where text goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Screen {
    /// `None` for a pipe or a file, where nothing is wrapped or cut.
    pub width: Option<usize>,
    pub colour: bool,
}

impl Screen {
    pub const PIPE: Self = Self { width: None, colour: false };

    pub fn stdout() -> Self {
        if !io::stdout().is_terminal() {
            return Self::PIPE;
        }
        let width = terminal::size().ok().map(|(columns, _)| usize::from(columns)).filter(|&columns| columns > 0);
        Self { width, colour: theme::colour_allowed() }
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Block {
    Verdict(Style, String),
    /// What follows is indented under it.
    Heading(Style, String),
    Paragraph(String),
    Field(Style, String, String),
    Table(Table),
    Command(String),
    Note(String),
    /// Ends what a heading began.
    Break,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Document {
    blocks: Vec<Block>,
}

impl Document {
    /// The answer in a sentence.
    pub fn verdict(&mut self, style: Style, text: &str) -> &mut Self {
        self.push(Block::Verdict(style, visible(text)))
    }

    pub fn heading(&mut self, style: Style, text: &str) -> &mut Self {
        self.push(Block::Heading(style, visible(text)))
    }

    pub fn paragraph(&mut self, text: &str) -> &mut Self {
        self.push(Block::Paragraph(visible(text)))
    }

    /// Text behind a one-word label, which alone takes the style.
    pub fn field(&mut self, style: Style, label: &str, text: &str) -> &mut Self {
        self.push(Block::Field(style, visible(label), visible(text)))
    }

    pub fn table(&mut self, table: Table) -> &mut Self {
        self.push(Block::Table(table))
    }

    /// A shell command, which is never wrapped, so that it can be copied.
    pub fn command(&mut self, command: &str) -> &mut Self {
        self.push(Block::Command(visible(command)))
    }

    pub fn note(&mut self, text: &str) -> &mut Self {
        self.push(Block::Note(visible(text)))
    }

    pub fn end_section(&mut self) -> &mut Self {
        self.push(Block::Break)
    }

    fn push(&mut self, block: Block) -> &mut Self {
        self.blocks.push(block);
        self
    }

    pub(crate) fn lines(&self, width: Option<usize>) -> Vec<Line<'static>> {
        let mut lines: Vec<Line<'static>> = Vec::new();
        let mut indent = "";
        for block in &self.blocks {
            if matches!(block, Block::Heading(..) | Block::Break) {
                indent = "";
                if lines.last().is_some_and(|line| !line.spans.is_empty()) {
                    lines.push(Line::default());
                }
            }
            for mut line in block.lines(width.map(|width| width.saturating_sub(indent.len()))) {
                line.spans.insert(0, indent.into());
                lines.push(line);
            }
            if matches!(block, Block::Heading(..)) {
                indent = INDENT;
            }
        }
        lines
    }

    pub fn write_text(&self, out: &mut impl Write, screen: Screen) -> io::Result<()> {
        for line in self.lines(screen.width) {
            for span in line.spans {
                if screen.colour {
                    let style: ContentStyle = span.style.into_crossterm();
                    write!(out, "{}", style.apply(span.content))?;
                } else {
                    out.write_all(span.content.as_bytes())?;
                }
            }
            writeln!(out)?;
        }
        out.flush()
    }

    pub fn markdown(&self, title: &str) -> String {
        let blocks = self.blocks.iter().filter_map(Block::markdown);
        let parts: Vec<_> = [format!("# {}", escape(&visible(title)))].into_iter().chain(blocks).collect();
        parts.join("\n\n") + "\n"
    }
}

impl Block {
    fn lines(&self, width: Option<usize>) -> Vec<Line<'static>> {
        let prose = width.map_or(usize::MAX, |width| width.min(WIDEST_PROSE));
        let wrapped = |text: &str, style: Style| -> Vec<Line<'static>> {
            wrap(text, prose).into_iter().map(|line| Span::styled(line, style).into()).collect()
        };
        match self {
            Self::Verdict(style, text) | Self::Heading(style, text) => wrapped(text, *style),
            Self::Paragraph(text) => wrapped(text, theme::PLAIN),
            Self::Note(text) => wrapped(text, theme::FAINT),
            Self::Field(style, label, text) => {
                let margin = LABEL_WIDTH.max(label.width() + 1);
                let lines = wrap(text, prose.saturating_sub(margin)).into_iter().enumerate().map(|(index, line)| {
                    let label = if index == 0 { label.as_str() } else { "" };
                    Line::from(vec![Span::styled(pad(label, margin, false), *style), line.into()])
                });
                lines.collect()
            }
            Self::Table(table) => table.lines(width.unwrap_or(usize::MAX)),
            Self::Command(command) => vec![vec![Span::styled("$ ", theme::FAINT), command.clone().into()].into()],
            Self::Break => Vec::new(),
        }
    }

    fn markdown(&self) -> Option<String> {
        Some(match self {
            Self::Verdict(_, text) => format!("**{}**", escape(text.trim())),
            Self::Heading(_, text) => format!("## {}", escape(text)),
            Self::Paragraph(text) => escape(text),
            Self::Note(text) => format!("*{}*", escape(text.trim())),
            Self::Field(_, label, text) => format!("**{}:** {}", escape(label), escape(text)),
            Self::Command(command) => format!("    {command}"),
            Self::Table(table) => {
                let row = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
                let rule = table.columns.iter().map(|column| if column.numeric { "--:" } else { "---" }.into());
                let mut lines = vec![row(table.columns.iter().map(|column| escape(&column.title)).collect())];
                lines.push(row(rule.collect()));
                lines.extend(table.rows.iter().map(|cells| row(cells.iter().map(|cell| escape(cell)).collect())));
                lines.join("\n")
            }
            Self::Break => return None,
        })
    }
}

/// Keeps text from being read as Markdown or HTML. An underscore inside a word means nothing, so it stays readable.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (index, c) in text.char_indices() {
        let inside_word =
            || text[..index].ends_with(char::is_alphanumeric) && text[index + 1..].starts_with(char::is_alphanumeric);
        if "\\`*[]<>|#&~$".contains(c) || (c == '_' && !inside_word()) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    fn document() -> Document {
        let mut table = Table::new(["hour_start", "n"]);
        table.push(["a|b <img>\n", "3"]);
        let mut document = Document::default();
        document.verdict(theme::STRONG, "Too low").heading(theme::WARNING, "late");
        document.field(theme::GOOD, "fix", "wait *longer* for \x1b[31mrows").table(table);
        document
    }

    fn text(screen: Screen) -> String {
        let mut out = Vec::new();
        document().write_text(&mut out, screen).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn text_wraps_under_its_label_and_has_escapes_only_with_colour() {
        let expected = "Too low\n\nlate\n  fix     wait *longer* for\n          \\x1b[31mrows\n  hour_start   n\n  a|b <img>\\n  3\n";
        assert_eq!(text(Screen { width: Some(30), colour: false }), expected);
        assert!(text(Screen { width: None, colour: true }).starts_with("\x1b[1mToo low"));
    }

    #[test]
    fn values_cannot_become_markup() {
        let markdown = document().markdown("_x_");
        assert!(
            markdown.starts_with("# \\_x\\_\n\n**Too low**\n\n## late\n\n**fix:** wait \\*longer\\*"),
            "{markdown}"
        );
        assert!(markdown.ends_with("| hour_start | n |\n| --- | --: |\n| a\\|b \\<img\\>\\\\n | 3 |\n"), "{markdown}");
    }
}
