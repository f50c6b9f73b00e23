//! Rows of text in aligned columns.

use dyetrace_lineage::SqlTable;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::text::{count, pad, visible};
use super::theme;

pub(crate) const GAP: &str = "  ";
/// A long cell is cut no shorter than this. After that, whole columns are left out.
const NARROWEST_CUT: usize = 24;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub(crate) columns: Vec<TableColumn>,
    pub(crate) rows: Vec<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TableColumn {
    pub title: String,
    /// Of its widest cell, or its title.
    pub width: usize,
    /// Holds only numbers, so it is aligned right.
    pub numeric: bool,
    /// Stays when others are left out for want of room.
    pub pinned: bool,
}

impl Table {
    pub fn new(titles: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let columns = titles.into_iter().map(|title| {
            let title = visible(title.as_ref());
            TableColumn { width: title.width(), title, numeric: true, pinned: false }
        });
        Self { columns: columns.collect(), rows: Vec::new() }
    }

    /// Missing cells are empty, and surplus ones are ignored.
    pub fn push(&mut self, cells: impl IntoIterator<Item: AsRef<str>>) {
        let mut row: Vec<_> = cells.into_iter().map(|cell| visible(cell.as_ref())).collect();
        row.resize(self.columns.len(), String::new());
        for (column, cell) in self.columns.iter_mut().zip(&row) {
            column.width = column.width.max(cell.width());
            column.numeric &= cell.is_empty() || cell == "null" || cell.replace(',', "").parse::<f64>().is_ok();
        }
        self.rows.push(row);
    }

    pub fn of_sql(found: &SqlTable) -> Self {
        let mut table = Self::new(&found.columns);
        for row in &found.rows {
            table.push(row.iter().map(|cell| cell.as_str().map_or_else(|| cell.to_string(), String::from)));
        }
        table
    }

    /// Keeps this column on a narrow screen.
    pub fn pin(&mut self, column: usize) {
        if let Some(column) = self.columns.get_mut(column) {
            column.pinned = true;
        }
    }

    /// The columns that fit, each with its width: long cells are cut first, then columns go from the right.
    fn fit(&self, width: usize) -> Vec<(usize, usize)> {
        let mut shown: Vec<usize> = (0..self.columns.len()).collect();
        let total = |shown: &[usize], cap: usize| {
            let cells: usize = shown.iter().map(|&index| self.columns[index].width.min(cap) + GAP.len()).sum();
            cells.saturating_sub(GAP.len())
        };
        while total(&shown, NARROWEST_CUT) > width {
            let Some(last) = shown.iter().rposition(|&index| index > 0 && !self.columns[index].pinned) else { break };
            shown.remove(last);
        }
        let widest = shown.iter().map(|&index| self.columns[index].width).max().unwrap_or(0).min(width);
        let cap = (1..=widest).rev().find(|&cap| total(&shown, cap) <= width).unwrap_or(1);
        shown.into_iter().map(|index| (index, self.columns[index].width.min(cap))).collect()
    }

    /// A header, the rows, and a note if columns were left out.
    pub(crate) fn lines(&self, width: usize) -> Vec<Line<'static>> {
        let shown = self.fit(width);
        let join = |cell: &dyn Fn(usize) -> String| {
            let cells = shown.iter().map(|&(index, width)| pad(&cell(index), width, self.columns[index].numeric));
            cells.collect::<Vec<_>>().join(GAP).trim_end().to_owned()
        };
        let mut lines = vec![Line::from(Span::styled(join(&|index| self.columns[index].title.clone()), theme::ACCENT))];
        lines.extend(self.rows.iter().map(|row| Line::raw(join(&|index| row[index].clone()))));
        if shown.len() < self.columns.len() {
            let hidden = count((self.columns.len() - shown.len()) as u64, "column");
            lines.push(Span::styled(format!("({hidden} did not fit; a pipe or --json gets all)"), theme::FAINT).into());
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(table: &Table, width: usize) -> Vec<String> {
        table.lines(width).iter().map(Line::to_string).collect()
    }

    #[test]
    fn a_narrow_screen_loses_unpinned_columns_and_says_so() {
        let mut table = Table::new(["n", "city", "note", "why"]);
        table.push(["7", "東京", "a\x1b", "late"]);
        table.push(["1200", "Oslo"]);
        table.pin(3);
        assert_eq!(shown(&table, usize::MAX), ["   n  city  note   why", r"   7  東京  a\x1b  late", "1200  Oslo"]);
        let narrow = shown(&table, 18);
        assert_eq!(narrow[..2], ["   n  city  why", "   7  東京  late"]);
        assert!(narrow[3].starts_with("(1 column did not fit"));
    }
}
