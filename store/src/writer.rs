//! Batches into the tables.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use dyetrace_trace::wire::Batch;

use crate::insert::{Insert, Part};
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

    /// Stores batches that arrive now.
    pub async fn write(&self, batches: &[Batch]) -> Result<()> {
        self.send(&Insert::of(batches, SystemTime::now())).await
    }

    /// The events can be queried when it returns. Those that are there already do no harm, so after an error, call it
    /// again: it then reconnects first.
    pub async fn send(&self, insert: &Insert) -> Result<()> {
        if self.failed.load(Ordering::Relaxed) {
            self.store.reconnect().await?;
        }
        let written = send(&self.store, insert).await;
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

async fn send(store: &Store, insert: &Insert) -> Result<()> {
    tokio::try_join!(
        send_part(store, &insert.runs),
        send_part(store, &insert.records),
        send_part(store, &insert.control)
    )?;
    // Last, so that the spans never claim an event that is not there.
    send_part(store, &insert.edges).await
}

async fn send_part(store: &Store, part: &Part) -> Result<()> {
    if part.rows.is_empty() {
        return Ok(());
    }
    let connection = store.connection();
    let mut insert = connection
        .client
        .insert_formatted_with(format!("INSERT INTO {}", part.target))
        .with_setting("async_insert", "0")
        .with_setting("min_free_disk_bytes_to_perform_insert", store.config().keep_free.to_string())
        // A replicated table would otherwise ignore a run that is imported again after it was deleted.
        .with_setting("insert_deduplicate", "0")
        // An insert has no event twice, so there is nothing to fold in it.
        .with_setting("optimize_on_insert", "0")
        // One block is stored whole or not at all, which keeps the edges of spans in pairs.
        .with_setting("max_insert_block_size", "100000000");
    let request = async {
        insert.send(part.rows.clone()).await?;
        insert.end().await
    };
    connection.within(INSERT_TIME, request).await
}
