//! The binary in a pseudo-terminal, with an emulator that shows what a user would see.

use std::io::{Read, Write};
use std::num::NonZero;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use crate::wait_for;

/// What a terminal sends for the keys that are not text.
pub mod keys {
    pub const ENTER: &str = "\r";
    pub const TAB: &str = "\t";
    /// In the form that cannot be taken for the start of another key.
    pub const ESCAPE: &str = "\x1b[27u";
    pub const UP: &str = "\x1b[A";
    pub const DOWN: &str = "\x1b[B";
    pub const RIGHT: &str = "\x1b[C";
    pub const CONTROL_C: &str = "\x03";
    pub const WHEEL_DOWN: &str = "\x1b[<65;10;10M";
}

struct Emulator {
    parser: vt100::Parser,
    bytes: Vec<u8>,
}

/// The program is killed when this is dropped.
pub struct Terminal {
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    emulator: Arc<Mutex<Emulator>>,
    reading: JoinHandle<()>,
    /// The line discipline before the program started.
    first_modes: String,
}

fn size(columns: u16, rows: u16) -> PtySize {
    PtySize { rows, cols: columns, ..PtySize::default() }
}

fn cells(count: u16) -> NonZero<u16> {
    NonZero::new(count).expect("a terminal with a size")
}

impl Terminal {
    /// Takes the program, arguments, environment and folder of `command`.
    pub fn spawn(command: &Command, columns: u16, rows: u16) -> Self {
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env("TERM", "xterm-256color");
        builder.env_remove("NO_COLOR");
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => builder.env(name, value),
                None => builder.env_remove(name),
            }
        }
        command.get_current_dir().into_iter().for_each(|folder| builder.cwd(folder));

        let pair = native_pty_system().openpty(size(columns, rows)).expect("a pseudo-terminal");
        let first_modes = format!("{:?}", pair.master.get_termios());
        let child = pair.slave.spawn_command(builder).expect("a started program");
        let emulator = Arc::new(Mutex::new(Emulator {
            parser: vt100::Parser::new(cells(rows), cells(columns), 0),
            bytes: Vec::new(),
        }));
        let (mut output, shared) = (pair.master.try_clone_reader().expect("the terminal's output"), emulator.clone());
        let reading = std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                let mut emulator = shared.lock().expect("the emulator");
                emulator.parser.process(&buffer[..length]);
                emulator.bytes.extend(&buffer[..length]);
            }
        });
        let keyboard = pair.master.take_writer().expect("the terminal's input");
        Self { master: pair.master, keyboard, child, emulator, reading, first_modes }
    }

    fn emulator(&self) -> MutexGuard<'_, Emulator> {
        self.emulator.lock().expect("the emulator")
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().expect("a process id")
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard
            .write_all(keys.as_bytes())
            .and_then(|()| self.keyboard.flush())
            .expect("a terminal that takes keys");
        self
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.emulator().parser.screen_mut().set_size(cells(rows), cells(columns));
        self.master.resize(size(columns, rows)).expect("a resized terminal");
        self
    }

    pub fn screen(&self) -> vt100::Screen {
        self.emulator().parser.screen().clone()
    }

    pub fn text(&self) -> String {
        let screen = self.screen();
        Vec::from_iter(screen.rows(0, screen.size().1.get())).join("\n")
    }

    /// All that the program has written, with its escape sequences.
    pub fn raw_output(&self) -> String {
        String::from_utf8_lossy(&self.emulator().bytes).into()
    }

    /// Waits until the screen's text satisfies `test`, and fails if the program ends first.
    #[track_caller]
    pub fn until(&mut self, what: &str, test: impl Fn(&str) -> bool) -> &mut Self {
        wait_for(what, || {
            let (has_ended, found) = (self.reading.is_finished(), test(&self.text()));
            assert!(found || !has_ended, "the program ended before {what}");
            found.then_some(())
        });
        self
    }

    /// Waits until all of these are on the screen at once.
    #[track_caller]
    pub fn shows<const N: usize>(&mut self, texts: [&str; N]) -> &mut Self {
        self.until(&format!("{texts:?} on the screen"), |screen| texts.iter().all(|text| screen.contains(text)))
    }

    #[track_caller]
    pub fn lacks(&mut self, text: &str) -> &mut Self {
        self.until(&format!("{text:?} to leave the screen"), |screen| !screen.contains(text))
    }

    /// Waits for the program's end, asserts that it left the terminal as it found it, and gives its exit code.
    #[track_caller]
    pub fn ends(&mut self) -> u32 {
        let status = wait_for("the program's end", || self.child.try_wait().expect("a status"));
        wait_for("the last output", || self.reading.is_finished().then_some(()));
        let screen = self.screen();
        assert!(
            !screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste(),
            "the screen was not restored"
        );
        assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
        assert_eq!(format!("{:?}", self.master.get_termios()), self.first_modes);
        status.exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the screen was:\n{}", self.text());
        }
        if matches!(self.child.try_wait(), Ok(None)) {
            crate::signal(self.pid(), libc::SIGKILL);
            _ = self.child.wait();
        }
    }
}
