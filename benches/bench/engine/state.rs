//! State on RocksDB: the memory cap, backlog against streaming, and blob files under a join.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::process::Stdio;

use dyetrace_harness::Home;
use dyetrace_harness::deployment::Service;
use rand::distr::{Alphanumeric, SampleString};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Folded, into_sink, run_command};
use crate::measure::{self, Samples, Usage, interleave};
use crate::report::{self, MEGABYTE};
use crate::scale::Scale;

const CAP: &str = "state.backend.rocksdb.memory.fixed-per-tm";
const ON_ROCKSDB: (&str, &str) = ("state.backend.type", "rocksdb");
const STATE_PER_CAP: u64 = 5;
const TEXT_BYTES: u64 = 900;
const JOIN_ROW_BYTES: usize = 4000;

struct Bench {
    agent: Service,
    home: Home,
    scale: Scale,
}

pub fn run(scale: Scale) {
    let home = Home::private();
    let bench = Bench { agent: Service::agent(&home, |command| command), home, scale };
    bench.cap();
    bench.backlog();
    bench.blobs();
}

impl Bench {
    /// The declaration of a table of random CSV lines.
    fn table(&self, name: &str, columns: &str, rows: u64, mut line: impl FnMut(u64, &mut StdRng) -> String) -> String {
        let (path, mut random) = (self.home.path().join(name), StdRng::seed_from_u64(rows));
        let mut out = BufWriter::new(File::create(&path).expect("a file for the rows"));
        (0..rows)
            .try_for_each(|row| writeln!(out, "{}", line(row, &mut random)))
            .and_then(|()| out.flush())
            .expect("room");
        format!(
            "CREATE TABLE {name} ({columns}) WITH ('connector' = 'filesystem', 'path' = '{}', 'format' = 'csv');",
            path.display()
        )
    }

    fn cap(&self) {
        let cap = self.scale.size(100_000, 128 << 20);
        let (rows, cap_text) = (cap * STATE_PER_CAP / TEXT_BYTES, cap.to_string());
        let columns = "k BIGINT, text STRING, t TIMESTAMP(3), WATERMARK FOR t AS t";
        let table = self.table("texts", columns, rows, |_, random| {
            format!(
                "{},{},2024-01-01 00:00:00",
                random.random::<i64>(),
                Alphanumeric.sample_string(random, TEXT_BYTES as usize)
            )
        });
        let settings = [ON_ROCKSDB, (CAP, &cap_text), ("execution.checkpointing.interval", "2 s")];
        let saved = self.home.path().join("checkpoints");
        let job = |query: &str, option: &str| {
            let mut command = run_command(&self.home, &self.agent, &into_sink(&table, query, "blackhole"), &settings);
            measure::run(command.arg(option).arg(&saved).stdout(Stdio::null()), &[0])
        };
        let title = format!(
            "{:.0} MB of text in state, under a cap of {:.0} MB",
            (rows * TEXT_BYTES) as f64 / MEGABYTE,
            cap as f64 / MEGABYTE
        );
        report::header(&[&title, "Peak memory of the process, in caps", "CPU seconds"]);
        let show = |label: &str, used: Usage| {
            report::row([
                label.into(),
                format!("{:.2}×", used.peak_bytes / cap as f64),
                format!("{:.0}", used.cpu_seconds),
            ]);
        };
        let by_key = "SELECT k, MAX(text) FROM texts GROUP BY k";
        for (label, query) in [
            (
                "A window and a timer for each key",
                "SELECT k, MAX(text) FROM texts GROUP BY k, TUMBLE(t, INTERVAL '1' DAY)",
            ),
            ("One key with a map of it all", "SELECT COUNT(DISTINCT SUBSTRING(text, 1, 450)) FROM texts"),
            ("A value for each key", by_key),
        ] {
            _ = fs::remove_dir_all(&saved);
            show(label, job(query, "--checkpoints"));
        }
        show("Restoring that", job(by_key, "--restore"));
        let listed = self.home.path().join("listed");
        let mut listing = self.home.command(["state", "--json"]);
        show(
            "`dyetrace state` on that",
            measure::run(listing.arg(&saved).stdout(File::create(&listed).expect("a file")), &[0]),
        );
        let listed: serde_json::Value = serde_json::from_slice(&fs::read(listed).expect("the list")).expect("JSON");
        assert_eq!(listed["states"][0]["entries"], rows);
        assert!(listed["states"][0]["bytes"].as_u64() >= Some(cap * STATE_PER_CAP), "{listed}");
    }

    fn backlog(&self) {
        let rows = self.scale.size(2000, 1_000_000);
        let table = self.table("sales", "shop BIGINT, amount INT", rows, |_, random| {
            format!("{},{}", random.random_range(0..rows / 4), random.random_range(0..1000))
        });
        let query = "SELECT shop, COUNT(*), SUM(amount), MAX(amount) FROM sales GROUP BY shop";
        let title = format!("{rows} rows in {} groups", rows / 4);
        self.compare([&title, "Streaming", "Backlog"], &table, query, "execution.backlog.enabled");
    }

    fn blobs(&self) {
        let rows = self.scale.size(100, 50_000);
        let documents = self.table("documents", "id BIGINT, body STRING", rows, |row, random| {
            format!("{},{}", row * 7919 % rows, Alphanumeric.sample_string(random, JOIN_ROW_BYTES))
        });
        let visits = self.table("visits", "document BIGINT, visit BIGINT", rows, |row, random| {
            format!("{},{row}", random.random_range(0..rows))
        });
        let query = "SELECT visit, RIGHT(body, CAST(MOD(visit, 9) AS INT)) FROM visits JOIN documents ON document = id";
        let title = format!("A join with {rows} rows of {JOIN_ROW_BYTES} bytes");
        let labels = [&title, "Values in the tree", "Values in blob files"];
        self.compare(labels, &(documents + &visits), query, "state.backend.rocksdb.blob.enabled");
    }

    /// A job with an option off and on. `labels` are the title and those two.
    fn compare(&self, labels: [&str; 3], tables: &str, query: &str, option: &str) {
        let cap = self.scale.size(100_000, 32 << 20).to_string();
        let job = |sink, value| {
            run_command(
                &self.home,
                &self.agent,
                &into_sink(tables, query, sink),
                &[ON_ROCKSDB, (CAP, &cap), (option, value)],
            )
        };
        let values = ["false", "true"];
        let results = values.map(|value| Folded::printed_by(&mut job("print", value), self.home.path()));
        assert!(results[0] == results[1] && results[0].rows > 0, "{results:?}");
        let used = interleave(self.scale.rounds(), &values, |value| {
            measure::run(job("blackhole", value).stdout(Stdio::null()), &[0])
        });
        report::header(&[&labels[..], &["Gain"]].concat());
        let row = |label: &str, figure: fn(&Usage) -> f64| {
            let [off, on] = [0, 1].map(|variant| Samples::of(&used[variant], figure));
            report::row([
                label.into(),
                format!("{:.1}", off.median()),
                format!("{:.1}", on.median()),
                off.over(&on).show(1, "×"),
            ]);
        };
        row("Seconds", |run| run.seconds);
        row("CPU seconds", |run| run.cpu_seconds);
        row("MB written", |run| run.written_bytes / MEGABYTE);
    }
}
