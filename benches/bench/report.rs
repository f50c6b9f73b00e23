//! Markdown tables, printed row by row as they are measured.

use std::fmt::Display;

pub const MEGABYTE: f64 = 1e6;

pub fn header(columns: &[&str]) {
    println!();
    row(columns);
    println!("|{}", "---|".repeat(columns.len()));
}

pub fn row(cells: impl IntoIterator<Item: Display>) {
    println!("|{}", String::from_iter(cells.into_iter().map(|cell| format!(" {cell} |"))));
}
