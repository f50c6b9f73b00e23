//! The jobs that are measured, and their input.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::nexmark::{self, Events};

/// Without copies between operators a job does less, so that the hooks weigh more.
const SETTINGS: &str = "SET 'parallelism.default' = '1'; SET 'pipeline.object-reuse' = 'true';";
const REGIONS: [&str; 4] = ["north", "south", "east", "west"];
/// An order takes a fraction of an event's time, so there are more of them.
const ORDERS_PER_EVENT: u64 = 3;

/// Each reads a table `events`, whose `id` is the number of a row and is used by no query.
pub struct Job {
    pub name: String,
    pub file: PathBuf,
    pub rows: u64,
    pub script: String,
}

impl Job {
    /// A Nexmark query of each kind, and then the lightest job that still has a pruned column, a shuffle and state.
    pub fn all(folder: &Path, events: u64) -> Vec<Self> {
        let numbered = number(&Events::write(folder, events));
        let tables = numbered.tables().replace("event_type INT", "id BIGINT, event_type INT");
        let of_nexmark = nexmark::KINDS.map(|(kind, name)| {
            let case = nexmark::case(name);
            let query = case.split_once("INSERT INTO converted").map_or(&*case, |(_, query)| query);
            Self::new(format!("{kind} ({name})"), &numbered.file, events, &tables, query)
        });
        of_nexmark.into_iter().chain([Self::orders(folder, events * ORDERS_PER_EVENT)]).collect()
    }

    fn orders(folder: &Path, rows: u64) -> Self {
        let file = folder.join(format!("orders-{rows}.csv"));
        write_lines(
            &file,
            (0..rows).map(|id| {
                let (customer, region) = (id * 7919 % 10_007, REGIONS[(id % 5 % 4) as usize]);
                format!("{id},customer-{customer},{region},{},2024-05-01 10:{:02}:00", id % 97, id % 60)
            }),
        );
        let table = format!(
            "CREATE TABLE events (id BIGINT, customer STRING, region STRING, amount BIGINT, placed TIMESTAMP(3))
             WITH ('connector' = 'filesystem', 'path' = '{}', 'format' = 'csv');",
            file.display()
        );
        let query = "SELECT customer, COUNT(*) AS orders, SUM(amount) AS amount
            FROM events WHERE region <> 'north' GROUP BY customer;";
        Self::new("aggregate (CSV)".into(), &file, rows, &table, query)
    }

    fn new(name: String, file: &Path, rows: u64, tables: &str, query: &str) -> Self {
        let tables = tables.replace("'path' = '", "'path' = 'paced://");
        let script = format!("{SETTINGS}\n{tables}\nCREATE TABLE digested WITH ('connector' = 'digest') AS {query}");
        Self { name, file: file.into(), rows, script }
    }
}

/// Nexmark has no column that picks one row, as a dye's does.
fn number(events: &Events) -> Events {
    let file = events.file.with_extension("numbered.json");
    let lines = BufReader::new(File::open(&events.file).expect("the events")).lines().enumerate();
    write_lines(&file, lines.map(|(id, line)| format!("{{\"id\":{id},{}", &line.expect("an event")[1..])));
    Events { file, count: events.count }
}

fn write_lines(file: &Path, mut lines: impl Iterator<Item = String>) {
    let mut writer = BufWriter::new(File::create(file).expect("a file for the input"));
    lines.try_for_each(|line| writeln!(writer, "{line}")).and_then(|()| writer.flush()).expect("room for the input");
}
