//! Takes the terminal, runs the event loop, and gives the terminal back however the program ends.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, Event, KeyCode, KeyModifiers};
use ratatui::crossterm::style::Print;
use ratatui::crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};
use ratatui::crossterm::{cursor, execute};
use ratatui::style::Color;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::app::App;
use super::backend::Store;
use super::{Host, Options};
use crate::render::theme;

/// Buttons and the wheel, in SGR form. Crossterm's own switch would also report every movement.
const WHEEL_ON: &str = "\x1b[?1000h\x1b[?1006h";
const WHEEL_OFF: &str = "\x1b[?1006l\x1b[?1000l";
/// How often finished queries are looked for, and how often the screen is drawn when nothing happens.
const BUSY_POLL: Duration = Duration::from_millis(10);
const BUSY_FRAME: Duration = Duration::from_millis(100);
const IDLE_FRAME: Duration = Duration::from_millis(250);

/// Shows the UI until the user leaves it or the process is told to end.
pub fn run(host: Arc<dyn Host>, options: &Options) -> io::Result<()> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    let app = App::new(Arc::new(Store::new(host, options)), options);
    let _taken = TakenTerminal::take()?;
    let outcome = event_loop(app, &read_events(Arc::clone(&stop)), &stop);
    stop.store(true, Ordering::Relaxed);
    outcome
}

fn event_loop(mut app: App, events: &Receiver<Event>, stop: &AtomicBool) -> io::Result<()> {
    let mut terminal = Terminal::new(CrosstermBackend::new(io::BufWriter::new(io::stdout())))?;
    let colour = theme::colour_allowed();
    while !app.is_done && !stop.load(Ordering::Relaxed) {
        terminal.draw(|frame| {
            app.draw(frame);
            if !colour {
                frame
                    .buffer_mut()
                    .content
                    .iter_mut()
                    .for_each(|cell| (cell.fg, cell.bg) = (Color::Reset, Color::Reset));
            }
        })?;
        let (poll, frame) = if app.is_busy() { (BUSY_POLL, BUSY_FRAME) } else { (IDLE_FRAME, IDLE_FRAME) };
        let drawn = Instant::now();
        while !app.collect() && drawn.elapsed() < frame {
            match events.recv_timeout(poll) {
                Ok(Event::Key(key)) if (key.code, key.modifiers) == (KeyCode::Char('l'), KeyModifiers::CONTROL) => {
                    let area = terminal.get_frame().area();
                    terminal.resize(area)?;
                }
                Ok(event) => app.handle(event),
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
            break;
        }
        if let Some(text) = app.copied.take() {
            write!(terminal.backend_mut(), "\x1b]52;c;{}\x07", STANDARD.encode(text))?;
        }
    }
    Ok(())
}

/// On a thread of its own, because a read of a terminal that has gone away need not return.
fn read_events(stop: Arc<AtomicBool>) -> Receiver<Event> {
    let (sender, events) = sync_channel(256);
    thread::spawn(move || -> io::Result<()> {
        while !stop.load(Ordering::Relaxed) {
            if event::poll(IDLE_FRAME)? && sender.send(event::read()?).is_err() {
                break;
            }
        }
        Ok(())
    });
    events
}

struct TakenTerminal;

impl TakenTerminal {
    fn take() -> io::Result<Self> {
        let (ui_thread, report) = (thread::current().id(), std::panic::take_hook());
        // A panic in a query is shown on its screen. One here must be readable after the UI has gone.
        std::panic::set_hook(Box::new(move |panic| {
            if thread::current().id() == ui_thread {
                restore();
                report(panic);
            }
        }));
        enable_raw_mode()?;
        let taken = Self;
        execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste, Print(WHEEL_ON))?;
        Ok(taken)
    }
}

impl Drop for TakenTerminal {
    fn drop(&mut self) {
        if !thread::panicking() {
            restore();
        }
    }
}

/// A terminal that refuses has gone away, and needs nothing.
fn restore() {
    let _ = execute!(io::stdout(), Print(WHEEL_OFF), DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
    let _ = disable_raw_mode();
}
