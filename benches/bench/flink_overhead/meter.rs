//! A JVM that runs a job a turn at a time: the other end of `java/Meter.java`.

use std::ffi::OsString;
use std::fs;
use std::io::{PipeWriter, Write, pipe};
use std::path::Path;
use std::process::Command;

use dyetrace_harness::flink::{AgentOptions, VERSIONS, jvm};
use dyetrace_harness::{Outcome, Process, repo, wait_for};

use crate::measure::cpu_seconds;

const VERSION: &str = VERSIONS[1];
const SOURCES: &str = "benches/bench/flink_overhead/java";

/// What a JVM has used in one turn, per source row.
#[derive(Clone, Copy)]
pub struct Usage {
    pub process_seconds: f64,
    /// Without the garbage collector and the compiler.
    pub thread_seconds: f64,
    pub allocated_bytes: f64,
}

pub struct Meter {
    process: Process,
    commands: PipeWriter,
    answers: usize,
}

impl Meter {
    pub fn compile(classes: &Path) {
        let sources = fs::read_dir(repo(SOURCES)).expect("the sources").flatten().map(|entry| entry.path());
        let mut javac = Command::new("javac");
        javac.args(["-J-XX:TieredStopAtLevel=1", "-proc:none", "-Xlint:all,-classfile,-path", "-Werror", "-d"]);
        javac.arg(classes).arg("-cp").arg(jvm(VERSION).distribution.home.join("lib/*"));
        Outcome::of(javac.args(sources.filter(|path| path.is_file()))).success();
    }

    pub fn launch(classes: &Path, flags: &[&str], agent: Option<&AgentOptions>) -> Self {
        let jvm = jvm(VERSION);
        let class_path = [classes.into(), repo(SOURCES), jvm.distribution.home.join("lib/*")].map(OsString::from);
        let mut java = jvm.command(agent);
        java.args(flags).arg("-cp").arg(class_path.join(":".as_ref())).arg("Meter");
        let (input, commands) = pipe().expect("a pipe");
        Self { process: Process::spawn_with_input(&mut java, input), commands, answers: 0 }
    }

    /// The job pauses before it has read anything.
    pub fn start(&mut self, script: &Path, turn_bytes: u64) {
        writeln!(self.commands, "{turn_bytes}\t{}", script.display()).expect("a running JVM");
    }

    pub fn resume(&mut self) {
        writeln!(self.commands).expect("a running JVM");
    }

    /// Gives the CPU nanoseconds and allocated bytes of its Java threads since it resumed.
    pub fn wait_for_pause(&mut self) -> [f64; 2] {
        let answer = self.answer("paused");
        let (nanos, bytes) = answer.split_once(' ').expect("two figures");
        [nanos, bytes].map(|figure| figure.parse().expect("a number"))
    }

    /// Lets a job that has paused run until it does again, which is after so many rows.
    pub fn turn(&mut self, rows: f64) -> Usage {
        let before = cpu_seconds(self.process.pid());
        self.resume();
        let [nanos, bytes] = self.wait_for_pause();
        Usage {
            process_seconds: (cpu_seconds(self.process.pid()) - before) / rows,
            thread_seconds: nanos / 1e9 / rows,
            allocated_bytes: bytes / rows,
        }
    }

    /// Gives the number of rows in the job's result, and their hash.
    pub fn wait_for_end(&mut self) -> String {
        let digest = self.answer("done");
        // An agent that has given up on something would look cheap. A full dye table is at its dearest, though.
        let log = self.process.stderr();
        let mut complaints = log.lines().filter(|line| line.starts_with("dyetrace:"));
        assert!(complaints.all(|line| line.contains("more chosen rows wait")), "{log}");
        digest
    }

    fn answer(&mut self, word: &str) -> String {
        let line = wait_for("the JVM's answer", || {
            assert!(self.process.is_running(), "the JVM has ended");
            self.process.stdout().split_inclusive('\n').nth(self.answers)?.strip_suffix('\n').map(str::to_owned)
        });
        self.answers += 1;
        line.strip_prefix(word).unwrap_or_else(|| panic!("expected {word}, got {line}")).trim().into()
    }
}
