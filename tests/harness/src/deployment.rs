//! Agents, ingestors and jobs as processes.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use crate::{Home, Kafka, Process, free_port, wait_for};

pub fn loopback() -> String {
    format!("127.0.0.1:{}", free_port())
}

/// An agent or ingestor, which can be started again with the same command.
pub struct Service {
    pub process: Process,
    /// Where an agent listens.
    pub address: String,
    monitor: String,
    command: Command,
}

impl Service {
    /// An agent with a spool of its own. `customise` adds options and settings.
    pub fn agent(home: &Home, customise: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let address = loopback();
        let mut command = home.command(["agent", "--listen", &address, "--spool"]);
        customise(command.arg(spool_folder(home, &address)));
        let mut agent = Self::start(command, address);
        agent.process.wait_for_output("listening on");
        agent
    }

    pub fn ingest(home: &Home, customise: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let mut command = home.command(["ingest"]);
        customise(&mut command);
        let mut ingest = Self::start(command, String::new());
        ingest.process.wait_for_output("reading ");
        ingest
    }

    fn start(mut command: Command, address: String) -> Self {
        let monitor = loopback();
        Self { process: Process::spawn(command.args(["--metrics", &monitor])), address, monitor, command }
    }

    /// Ends it with this signal, starts it again, and returns the exit code.
    pub fn restart(&mut self, signal: i32) -> i32 {
        self.process.signal(signal);
        wait_for("the service's end", || (!self.process.is_running()).then_some(()));
        let ended = std::mem::replace(&mut self.process, Process::spawn(&mut self.command)).wait();
        assert!(!ended.stderr.contains("panicked"), "{}", ended.stderr);
        self.process.wait_for_output("metrics and health");
        ended.code
    }

    /// The whole response, with its status line.
    pub fn get(&self, path: &str) -> String {
        let (mut socket, mut response) = (TcpStream::connect(&self.monitor).unwrap(), String::new());
        write!(socket, "GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        socket.read_to_string(&mut response).unwrap();
        response
    }

    pub fn metric(&self, name: &str) -> u64 {
        let (metrics, prefix) = (self.get("/metrics"), format!("dyetrace_{name} "));
        metrics.lines().find_map(|line| line.strip_prefix(&prefix)).expect(name).parse().unwrap()
    }

    pub fn wait_for_metric(&self, name: &str, at_least: u64) {
        wait_for(name, || (self.metric(name) >= at_least).then_some(()));
    }
}

pub fn spool_folder(home: &Home, agent_address: &str) -> PathBuf {
    home.path().join("spools").join(agent_address)
}

/// A topic, and an ingestors' group, that belong to one test.
pub struct Topic<'a> {
    pub kafka: &'a Kafka,
    pub name: String,
}

impl<'a> Topic<'a> {
    pub fn on(kafka: &'a Kafka) -> Self {
        Self { kafka, name: kafka.unique_topic() }
    }

    pub fn configure<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.args(["--kafka", &self.kafka.brokers(), "--topic", &self.name]).env("DYETRACE_INGEST_GROUP", &self.name)
    }
}

/// A job that counts the ids from 1 on by their last digit, and prints each count. The same `rows` give the same
/// events. Each row is `padding` bytes wide on its way, and leaves at least three times that in the trace.
pub fn counting_job(home: &Home, name: &str, rows: u64, per_second: u64, padding: usize) -> Command {
    let script = format!(
        "CREATE TABLE numbers (id BIGINT) WITH (
           'connector' = 'datagen', 'rows-per-second' = '{per_second}',
           'fields.id.kind' = 'sequence', 'fields.id.start' = '1', 'fields.id.end' = '{rows}');
         CREATE TABLE counts (digit BIGINT, total BIGINT, width INT) WITH ('connector' = 'print');
         INSERT INTO counts
         SELECT digit, COUNT(*), CHAR_LENGTH(MAX(padded))
         FROM (SELECT MOD(id, 10) AS digit, LPAD(CAST(id AS STRING), {padding}, '0') AS padded FROM numbers)
         GROUP BY digit;"
    );
    let mut command = home.command(["run"]);
    command.arg(home.write(&format!("{name}.sql"), script));
    command
}

/// As good as endless.
pub const MANY: u64 = 1_000_000_000;

/// How many rows the counting job has printed a count for.
pub fn counted(stdout: &str) -> u64 {
    stdout.lines().filter(|line| line.starts_with('+')).count() as u64
}
