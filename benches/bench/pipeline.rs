//! The way from a job to the store through Kafka: its speed, what each part costs, and how soon a record is there.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use dyetrace_harness::deployment::{Service, Topic, counting_job};
use dyetrace_harness::{Home, Kafka, Process, wait_for};
use dyetrace_store::{Keeper, Reader, Select};
use dyetrace_trace::{EventId, StreamId};

use crate::measure::{self, Samples, cpu_seconds, interleave, peak_bytes};
use crate::recorded::wait_for_merges;
use crate::report::{self, MEGABYTE};
use crate::scale::Scale;
use crate::shop::Shop;

const PARTS: [&str; 4] = ["Agent, with its spool", "Kafka, with LZ4", "Ingest", "ClickHouse"];
const ROWS_PER_SECOND: u64 = 5000;
const POLL: Duration = Duration::from_millis(50);

/// One run of the shop through services of its own.
struct Carried<'k> {
    topic: Topic<'k>,
    events: u64,
    /// For each of `PARTS`.
    cpu_seconds: [f64; 4],
    /// Of the agent and of ingest.
    peak_bytes: [f64; 2],
    wire_bytes: u64,
}

pub fn run(scale: Scale) {
    let (home, kafka) = (Home::private(), Kafka::start());
    let reader = home.reader();
    let shop = Shop::with_events(scale.size(100_000, 5_000_000));
    let carried = Vec::from_iter((0..scale.rounds()).map(|_| carry(&home, &reader, &kafka, shop)));
    report::header(&["Part", "CPU seconds per million events"]);
    for (part, name) in PARTS.into_iter().enumerate() {
        let seconds = Samples::of(&carried, |run| run.cpu_seconds[part] * 1e6 / run.events as f64);
        report::row([name.into(), seconds.show(2, "")]);
    }
    let last = carried.last().expect("a round");
    storage(&home, &reader, &kafka, last);
    speed(scale, &home, &reader, last);
    latency(scale, &home, &reader, &kafka);
}

/// The shorter run is long enough to fill the services' buffers.
pub fn memory(scale: Scale) {
    let (home, kafka) = (Home::private(), Kafka::start());
    let (reader, events) = (home.reader(), scale.size(20_000, 20_000_000));
    let sizes = [events / 10, events].map(Shop::with_events);
    let carried = interleave(scale.rounds(), &sizes, |shop| carry(&home, &reader, &kafka, *shop));
    let [small, large] = [0, 1].map(|size| format!("{} events", carried[size][0].events));
    report::header(&["Peak memory", &small, &large, "Ratio"]);
    for (part, name) in ["Agent", "Ingest"].into_iter().enumerate() {
        let [small, large] = [0, 1].map(|size| Samples::of(&carried[size], |run| run.peak_bytes[part] / MEGABYTE));
        report::row([name.into(), small.show(0, " MB"), large.show(0, " MB"), large.over(&small).show(2, "×")]);
    }
}

fn clear(reader: &Reader) {
    Keeper::new(reader).clear().expect("an emptied store");
}

fn carry<'k>(home: &Home, reader: &Reader, kafka: &'k Kafka, shop: Shop) -> Carried<'k> {
    clear(reader);
    let (topic, script) = (Topic::on(kafka), shop.write(home.path()));
    let agent = Service::agent(home, |command| topic.configure(command));
    let ingest = Service::ingest(home, |command| topic.configure(command));
    let pids = [agent.process.pid(), kafka.pid(), ingest.process.pid(), home.store_pid().expect("a running store")];
    let before = pids.map(cpu_seconds);
    measure::run(home.command(["run", "--agent", &agent.address]).arg(script).stdout(Stdio::null()), &[0]);
    wait_for_merges(home);
    Carried {
        topic,
        events: reader.run(None).expect("the run").events,
        cpu_seconds: std::array::from_fn(|part| cpu_seconds(pids[part]) - before[part]),
        peak_bytes: [&agent, &ingest].map(|service| peak_bytes(service.process.pid())),
        wire_bytes: agent.metric("agent_received_bytes_total"),
    }
}

fn storage(home: &Home, reader: &Reader, kafka: &Kafka, carried: &Carried<'_>) {
    // One object for each record event, with the columns of the view `events` that are not empty.
    let columns = "id operator kind time watermark step parent head side row_kind fields key entry window_end \
        event_time name split offset count";
    let member = |column: &str| {
        let json = format!("ifNull(toJSONString(`{column}`), 'null')");
        format!("if({json} IN ('null', '\"\"', '[]', '0', '\"0\"'), 0, {} + length({json}))", column.len() + 4)
    };
    let members = Vec::from_iter(columns.split_whitespace().map(member)).join(" + ");
    let run = reader.run(None).expect("the run");
    let lines = reader.sql(Some(&run), &format!("SELECT toFloat64(sum(2 + {members})) FROM events"), 1);
    let lines = lines.expect("the size as JSON lines").rows[0][0].as_f64().expect("a number");
    wait_for_merges(home);
    report::header(&["Form", "Bytes an event", "Share of JSON lines"]);
    for (form, bytes) in [
        ("JSON lines", lines),
        ("On the socket", carried.wire_bytes as f64),
        ("In Kafka", kafka.bytes_of(&carried.topic.name) as f64),
        ("In the store, with indexes", Keeper::new(reader).size().expect("the store's size") as f64),
    ] {
        report::row([form.into(), format!("{:.1}", bytes / run.events as f64), format!("1/{:.1}", lines / bytes)]);
    }
}

fn speed(scale: Scale, home: &Home, reader: &Reader, carried: &Carried<'_>) {
    let file = home.path().join("rows.bin");
    measure::run(request(home, "SELECT * FROM record_events FORMAT RowBinary").arg("--output").arg(&file), &[0]);
    let contents = "SELECT count(), sum(cityHash64(toString(tuple(* EXCEPT day)))) FROM record_events";
    let (expected, mut groups) = (home.administer(contents), 0);
    let seconds = interleave(scale.rounds(), &[false, true], |&through_kafka| {
        clear(reader);
        groups += 1;
        let seconds = match through_kafka {
            true => ingest(home, carried, &format!("again-{groups}")),
            false => {
                let mut insert = request(home, "INSERT INTO record_events FORMAT RowBinary");
                measure::run(insert.args(["--request", "POST", "--upload-file"]).arg(&file), &[0]).seconds
            }
        };
        assert_eq!(home.administer(contents), expected);
        seconds
    });
    let [baseline, ours] = [0, 1].map(|way| Samples::of(&seconds[way], |seconds| carried.events as f64 / seconds));
    report::header(&["Events a second from a RowBinary file", "By ingest, from Kafka", "Ratio"]);
    report::row([baseline.show(0, ""), ours.show(0, ""), ours.over(&baseline).show(2, "×")]);
}

/// A statement to the embedded server, by curl.
fn request(home: &Home, statement: &str) -> Command {
    let (port, password) = home.store_login();
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--show-error", "--fail", "--noproxy", "*", "--header", "X-ClickHouse-User: writer"]);
    curl.args(["--header", &format!("X-ClickHouse-Key: {password}")]);
    curl.arg(format!(
        "http://127.0.0.1:{port}/?database=dyetrace&async_insert=0&query={}",
        statement.replace(' ', "+")
    ));
    curl
}

/// The seconds that a new ingestor takes for the whole topic, from its first message on.
fn ingest(home: &Home, carried: &Carried<'_>, group: &str) -> f64 {
    let ingest = Service::ingest(home, |command| carried.topic.configure(command).args(["--group", group]));
    let reach = |metric: &str, count: u64| {
        while ingest.metric(metric) < count {
            std::thread::sleep(Duration::from_millis(10));
        }
        Instant::now()
    };
    let start = reach("ingest_received_messages_total", 1);
    (reach("ingest_stored_events_total", carried.events) - start).as_secs_f64()
}

fn latency(scale: Scale, home: &Home, reader: &Reader, kafka: &Kafka) {
    let topic = Topic::on(kafka);
    let agent = Service::agent(home, |command| topic.configure(command));
    let _ingest = Service::ingest(home, |command| topic.configure(command));
    let rows = scale.size(1, 10) * ROWS_PER_SECOND;
    // The first job only waits for the ingestor to join its group.
    let delays = Vec::from_iter((0..=scale.rounds()).map(|round| {
        let name = format!("paced-{round}");
        let mut job = counting_job(home, &name, if round == 0 { 1 } else { rows }, ROWS_PER_SECOND, 10);
        delays_ms(reader, &name, Process::spawn(job.args(["--agent", &agent.address])))
    }));
    report::header(&[&format!("Record to answerable at {ROWS_PER_SECOND} rows a second: median"), "p99"]);
    report::row([0.5, 0.99].map(|share| Samples::of(&delays[1..], |delays| delays.quantile(share)).show(0, " ms")));
}

/// For each record event, how long after its step the store was first seen to have it.
fn delays_ms(reader: &Reader, name: &str, mut job: Process) -> Samples {
    let run = wait_for("the run", || reader.run(Some(name)).ok());
    let mut reached = BTreeMap::<StreamId, Vec<(EventId, f64)>>::new();
    let mut is_running = true;
    while is_running {
        is_running = job.is_running();
        let spans = reader.spans(&run).expect("the stored ranges");
        let now_ms = SystemTime::UNIX_EPOCH.elapsed().expect("a clock").as_secs_f64() * 1000.0;
        for (first, last) in spans.into_iter().filter(|(first, _)| first.sequence() == 1) {
            reached.entry(first.stream()).or_default().push((last, now_ms));
        }
        std::thread::sleep(POLL);
    }
    job.wait().success();
    let mut delays = Vec::new();
    let mut note = |event: dyetrace_trace::Event| {
        let looks = &reached[&event.event_id().stream()];
        delays.push(looks[looks.partition_point(|(last, _)| *last < event.event_id())].1 - event.time_ms as f64);
        ControlFlow::Continue(())
    };
    reader.scan(&run, &Select::default(), &mut note).expect("the run's events");
    Samples::from_iter(delays)
}
