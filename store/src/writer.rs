//! Batches into the tables.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use dyetrace_trace::Kind;
use dyetrace_trace::wire::{Batch, Run};

use crate::record::{CONTROL_TABLE, RECORD_TABLE, RecordEncoder, Rows};
use crate::runs::run_key;
use crate::{Keeper, Reader, Result, Retention, Store, StoreConfig};

const INSERT_TIME: Duration = Duration::from_secs(120);
const RETENTION_INTERVAL: Duration = Duration::from_secs(300);
pub(crate) const DAY_MS: i64 = 86_400_000;

#[derive(Clone)]
pub struct Writer {
    store: Store,
    failed: Arc<AtomicBool>,
    pruned: Arc<Mutex<Option<Instant>>>,
}

impl Writer {
    pub(crate) fn new(store: Store) -> Self {
        Self { store, failed: Arc::default(), pruned: Arc::default() }
    }

    /// Stores batches of any runs; they can be queried when it returns. Events that are there already do no harm, so
    /// after an error, call it again: it then reconnects first.
    pub async fn write(&self, batches: &[Batch]) -> Result<()> {
        self.write_at(batches, SystemTime::now()).await
    }

    /// As `write`, with the time of arrival that retention goes by.
    pub async fn write_at(&self, batches: &[Batch], arrival: SystemTime) -> Result<()> {
        if self.failed.load(Ordering::Relaxed) {
            self.store.reconnect().await?;
        }
        let written = Inserts::of(batches, millis(arrival)).send(&self.store).await;
        self.failed.store(written.is_err(), Ordering::Relaxed);
        self.prune_if_due();
        written
    }

    fn prune_if_due(&self) {
        let mut pruned = self.pruned.lock().unwrap_or_else(PoisonError::into_inner);
        let config = self.store.config();
        if config.retention != Retention::default() && pruned.is_none_or(|at| at.elapsed() > RETENTION_INTERVAL) {
            *pruned = Some(Instant::now());
            let config = config.clone();
            std::thread::spawn(move || prune(config).inspect_err(|error| tracing::warn!("cannot prune: {error}")));
        }
    }
}

fn prune(config: StoreConfig) -> Result<()> {
    let retention = config.retention;
    let keeper = Keeper::new(&Reader::open(config)?);
    let pruning = keeper.plan(retention)?;
    for run in &pruning.runs {
        tracing::info!("retention removes the run {:?}", run.name);
    }
    keeper.prune(&pruning)
}

pub(crate) fn millis(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

#[derive(Default)]
struct Inserts {
    runs: Rows,
    records: Rows,
    control: Rows,
    edges: Rows,
}

impl Inserts {
    fn of(batches: &[Batch], now_ms: i64) -> Self {
        let day = (now_ms / DAY_MS) as u16;
        let nameless = Run::default();
        let mut inserts = Self::default();
        let mut encoder = RecordEncoder::default();
        let mut runs = BTreeMap::new();
        let mut edges = BTreeMap::<(u64, u64), i64>::new();
        for batch in batches.iter().filter(|batch| !batch.events.is_empty()) {
            let run = batch.run.as_ref().unwrap_or(&nameless);
            let key = run_key(&run.id);
            runs.insert((key, &run.name, &run.engine), &run.id);
            for event in &batch.events {
                if event.kind >= Kind::Graph.into() {
                    inserts.control.control(day, key, event);
                } else {
                    encoder.encode(&mut inserts.records, day, key, event);
                }
            }
            for span in batch.events.chunk_by(|before, after| before.id.checked_add(1) == Some(after.id)) {
                *edges.entry((key, span[0].id)).or_default() += 1;
                *edges.entry((key, span[span.len() - 1].id.saturating_add(1))).or_default() -= 1;
            }
        }
        for ((key, name, engine), id) in runs {
            let row = inserts.runs.fixed(key.to_le_bytes()).string(id).string(name).string(engine);
            row.fixed(now_ms.to_le_bytes()).fixed(now_ms.to_le_bytes());
        }
        for ((key, id), change) in edges.into_iter().filter(|&(_, change)| change != 0) {
            inserts.edges.start(day, key, id).fixed(change.to_le_bytes());
        }
        inserts
    }

    async fn send(self, store: &Store) -> Result<()> {
        tokio::try_join!(
            insert(store, "run_list (run, id, name, engine, started_ms, updated_ms)", self.runs),
            insert(store, RECORD_TABLE, self.records),
            insert(store, CONTROL_TABLE, self.control),
        )?;
        // Last, so that the spans never claim an event that is not there.
        insert(store, "span_edges (day, run, id, change)", self.edges).await
    }
}

async fn insert(store: &Store, table: &str, rows: Rows) -> Result<()> {
    if rows.0.is_empty() {
        return Ok(());
    }
    let connection = store.connection();
    let mut insert = connection
        .client
        .insert_formatted_with(format!("INSERT INTO {table} FORMAT RowBinary"))
        .with_setting("async_insert", "0")
        .with_setting("min_free_disk_bytes_to_perform_insert", store.config().keep_free.to_string())
        // A replicated table would otherwise ignore a run that is imported again after it was deleted.
        .with_setting("insert_deduplicate", "0")
        // One block is stored whole or not at all, which keeps the edges of spans in pairs.
        .with_setting("max_insert_block_size", "100000000");
    let request = async {
        insert.send(rows.0.into()).await?;
        insert.end().await
    };
    connection.within(INSERT_TIME, request).await
}
