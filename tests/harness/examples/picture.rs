//! Drives the real UI through the demo and saves its screen as SVG, for the README. `make picture` runs it.

use std::fmt::Write;

use dyetrace_harness::{Home, Terminal, keys};
use vt100::{Cell, Color, Screen};

const COLUMNS: u16 = 132;
const ROWS: u16 = 34;
/// Of a cell, and around the screen, in pixels.
const WIDTH: u32 = 9;
const HEIGHT: u32 = 18;
const MARGIN: u32 = 12;
const PAPER: &str = "#15171e";
const INK: &str = "#d8dce6";
const PALETTE: [&str; 8] = [PAPER, "#f2707a", "#8fd18a", "#ecc368", "#6fa8f5", "#d48cf0", "#62cbd9", INK];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let file = std::env::args_os().nth(1).ok_or("give the file to write")?;
    let home = Home::private();
    let mut terminal = Terminal::spawn(&home.command(["demo"]), COLUMNS, ROWS);
    terminal.shows(["Findings:"]).press(":why hourly origin=EWR 'hour_start=2013-03-08 14:00'").press(keys::ENTER);
    terminal.shows(["Step at", "■ departures"]).lacks("Loading").press(keys::DOWN).press(keys::DOWN);
    terminal.shows(["window ends"]).lacks("Loading").lacks("cancels");
    Ok(std::fs::write(file, svg(&terminal.screen())?)?)
}

fn colour(cell: &Cell) -> &'static str {
    match cell.fgcolor() {
        Color::Idx(index) => PALETTE[usize::from(index) % PALETTE.len()],
        _ => INK,
    }
}

fn look(cell: &Cell) -> (&'static str, [bool; 4]) {
    (colour(cell), [cell.bold(), cell.dim(), cell.underline(), cell.inverse()])
}

fn svg(screen: &Screen) -> Result<String, std::fmt::Error> {
    let (width, height) = (u32::from(COLUMNS) * WIDTH + 2 * MARGIN, u32::from(ROWS) * HEIGHT + 2 * MARGIN);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' font-size='15' \
         font-family='DejaVu Sans Mono, Menlo, Consolas, monospace'>\n\
         <rect width='{width}' height='{height}' rx='8' fill='{PAPER}'/>\n"
    );
    for row in 0..ROWS {
        let cells =
            Vec::from_iter((0..COLUMNS).filter_map(|column| Some((u32::from(column), screen.cell(row, column)?))));
        for run in cells.chunk_by(|(_, a), (_, b)| look(a) == look(b)) {
            draw_run(&mut svg, MARGIN + u32::from(row) * HEIGHT, run)?;
        }
    }
    Ok(svg + "</svg>\n")
}

/// Each character gets its own position, so that the picture does not depend on the reader's font.
fn draw_run(svg: &mut String, top: u32, run: &[(u32, &Cell)]) -> std::fmt::Result {
    let left = |column: u32| MARGIN + column * WIDTH;
    let (mut fill, [bold, dim, underline, inverse]) = look(run[0].1);
    let (x, width) = (left(run[0].0), run.len() as u32 * WIDTH);
    if inverse {
        writeln!(svg, "<rect x='{x}' y='{top}' width='{width}' height='{HEIGHT}' fill='{fill}'/>")?;
        fill = PAPER;
    }
    if underline {
        writeln!(svg, "<rect x='{x}' y='{}' width='{width}' height='1' fill='{fill}'/>", top + HEIGHT - 2)?;
    }
    let inked = Vec::from_iter(run.iter().filter(|(_, cell)| !cell.contents().trim().is_empty()));
    if inked.is_empty() {
        return Ok(());
    }
    let places = Vec::from_iter(inked.iter().map(|(column, _)| left(*column).to_string())).join(" ");
    let text =
        String::from_iter(inked.iter().map(|(_, cell)| cell.contents())).replace('&', "&amp;").replace('<', "&lt;");
    let weight = if bold { " font-weight='bold'" } else { "" };
    let opacity = if dim { " opacity='.55'" } else { "" };
    writeln!(svg, "<text x='{places}' y='{}' fill='{fill}'{weight}{opacity}>{text}</text>", top + HEIGHT - 4)
}
