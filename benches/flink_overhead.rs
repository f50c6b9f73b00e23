//! The CPU that a Flink job takes at each recording level, as a ratio to the same job without the agent.
//!
//! `cargo bench --bench flink_overhead`. `DYETRACE_BENCH_ROWS` and `DYETRACE_BENCH_RUNS` set its size. Each level has a
//! JVM of its own; the figure is the least of its runs after a warm-up. The collector here only acknowledges.

use std::fmt::Write as _;
use std::fs;
use std::io::{self, Read, Write, pipe};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use dyetrace_harness::flink::{AgentOptions, VERSIONS, jvm};
use dyetrace_harness::{Process, sweep_size, wait_for};
use dyetrace_trace::frame;
use dyetrace_trace::wire::{Ack, CollectorFrame, SenderFrame, Welcome, collector_frame, sender_frame};
use prost::Message;

const RULES: [&str; 4] = ["off", "orders.id=4712", "1%", "all"];
const REGIONS: [&str; 4] = ["north", "south", "east", "west"];
const MAX_FRAME_BYTES: u32 = 8 << 20;
/// Linux counts a process's time in hundredths of a second.
const TICKS_PER_SECOND: f64 = 100.0;

fn main() -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    let script = folder.path().join("job.sql");
    fs::write(&script, include_str!("flink_overhead.sql"))?;
    fs::write(folder.path().join("orders.csv"), orders(sweep_size("DYETRACE_BENCH_ROWS", 5_000_000)))?;

    let listener = TcpListener::bind("127.0.0.1:0")?;
    let options = AgentOptions::new(listener.local_addr()?).with("on-pressure", "block");
    // A connection ends in an error when its job does.
    std::thread::spawn(move || listener.incoming().flatten().for_each(|socket| _ = acknowledge(socket)));

    let untraced = cpu_seconds(&script, None)?;
    println!("{:16}{untraced:6.2} s", "no agent");
    for rule in RULES {
        let traced = cpu_seconds(&script, Some(&options.clone().with("trace", rule)))?;
        println!("{rule:16}{traced:6.2} s  {:.2}×", traced / untraced);
    }
    Ok(())
}

fn orders(rows: u64) -> String {
    (0..rows).fold(String::new(), |mut csv, id| {
        let (customer, region) = (id * 7919 % 10_007, REGIONS[(id % 5 % 4) as usize]);
        _ = writeln!(csv, "{id},customer-{customer},{region},{},2024-05-01 10:{:02}:00", id % 97, id % 60);
        csv
    })
}

fn cpu_seconds(script: &Path, agent: Option<&AgentOptions>) -> io::Result<f64> {
    let mut java = jvm(VERSIONS[0]).command(agent);
    // A cluster has the optimizing compiler.
    java.args(["-XX:TieredStopAtLevel=4", "io.dyetrace.launch.Launcher"]);
    let (input, mut requests) = pipe()?;
    let flink = Process::spawn_with_input(&mut java, input);
    let mut seconds = Vec::new();
    for run in 1..=1 + sweep_size("DYETRACE_BENCH_RUNS", 5) as usize {
        let before = process_seconds(flink.pid())?;
        writeln!(requests, "{}", serde_json::json!({ "script": script }))?;
        let events =
            wait_for("the job", || Some(flink.stdout()).filter(|events| events.matches("\"done\"").count() == run));
        assert!(!events.contains("\"message\"") && !flink.stderr().contains("dyetrace:"), "{events}");
        seconds.push(process_seconds(flink.pid())? - before);
    }
    Ok(seconds.into_iter().skip(1).fold(f64::INFINITY, f64::min))
}

/// User and system time, of all its threads.
fn process_seconds(pid: u32) -> io::Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    Ok(stat.split(' ').skip(13).take(2).flat_map(str::parse::<f64>).sum::<f64>() / TICKS_PER_SECOND)
}

fn acknowledge(mut socket: TcpStream) -> io::Result<()> {
    loop {
        let mut length = [0; 4];
        socket.read_exact(&mut length)?;
        let mut body = vec![0; u32::from_be_bytes(length) as usize];
        socket.read_exact(&mut body)?;
        let answer = match SenderFrame::decode(&body[..])?.body {
            Some(sender_frame::Body::Delivery(delivery)) => {
                collector_frame::Body::Ack(Ack { number: delivery.number, credits: 1 })
            }
            _ => collector_frame::Body::Welcome(Welcome { version: 1, credits: 64, max_frame_bytes: MAX_FRAME_BYTES }),
        };
        socket.write_all(&frame::encode(&CollectorFrame { body: Some(answer) }))?;
    }
}
