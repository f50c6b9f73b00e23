//! Decodes messages and inserts them, whatever they came through.

use std::fmt::Display;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use dyetrace_store::{StoreError, Writer};
use dyetrace_trace::batch;
use dyetrace_trace::wire::Batch;
use prost::Message;

use crate::{IngestError, Metrics};

/// An insert starts as soon as its messages add up to this.
const INSERT_BYTES: usize = 8 << 20;
/// Later rejects are only counted and logged.
const MAX_KEPT_REJECTS: usize = 100;
const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(2);

pub struct Loader {
    pub writer: Writer,
    /// The folder for messages that cannot be decoded.
    pub rejects: PathBuf,
    /// How long to keep trying a service that is away; `None` is for ever.
    pub patience: Option<Duration>,
    pub metrics: Arc<Metrics>,
}

/// The messages of one insert.
#[derive(Default)]
pub(crate) struct Load {
    batches: Vec<Batch>,
    bytes: usize,
}

impl Load {
    pub fn is_full(&self) -> bool {
        self.bytes >= INSERT_BYTES
    }
}

impl Loader {
    /// `place` names the message, in the log and as a file, if it has to be set aside.
    pub(crate) fn add(&self, load: &mut Load, message: Bytes, place: impl FnOnce() -> String) {
        load.bytes += message.len();
        match batch::decode(message.clone()) {
            Ok(batch) => load.batches.push(batch),
            Err(error) => self.set_aside(&place(), &message, &error),
        }
    }

    fn set_aside(&self, place: &str, message: &[u8], reason: &dyn Display) {
        self.metrics.rejected_messages.fetch_add(1, Relaxed);
        tracing::warn!("set aside message {place}: {reason}");
        if let Err(error) = self.keep(place, message) {
            tracing::warn!("cannot keep it in {}: {error}", self.rejects.display());
        }
    }

    fn keep(&self, name: &str, message: &[u8]) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.rejects)?;
        if fs::read_dir(&self.rejects)?.count() >= MAX_KEPT_REJECTS {
            return Err(io::Error::other("the folder is full"));
        }
        fs::write(self.rejects.join(name), message)
    }

    pub(crate) async fn insert(&self, load: Load) -> Result<(), IngestError> {
        if load.batches.is_empty() {
            return Ok(());
        }
        match self.write(&load.batches).await {
            // One batch that the store cannot take must not hold up the others.
            Err(error) if !error.is_retryable() => {
                for batch in &load.batches {
                    match self.write(std::slice::from_ref(batch)).await {
                        Err(error) if !error.is_retryable() => {
                            let message = batch.encode_to_vec();
                            self.set_aside(&name_by_content(&message), &message, &error);
                        }
                        outcome => outcome?,
                    }
                }
            }
            outcome => outcome?,
        }
        self.metrics.stored_bytes.fetch_add(load.bytes as u64, Relaxed);
        Ok(())
    }

    async fn write(&self, batches: &[Batch]) -> Result<(), StoreError> {
        let (started, mut pause) = (Instant::now(), FIRST_RETRY_PAUSE);
        while let Err(error) = self.writer.write(batches).await {
            self.metrics.failed_inserts.fetch_add(1, Relaxed);
            if !error.is_retryable() || self.patience.is_some_and(|patience| started.elapsed() > patience) {
                return Err(error);
            }
            if pause == FIRST_RETRY_PAUSE {
                tracing::warn!("{error}; trying again");
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_RETRY_PAUSE.min(pause * 2);
        }
        if pause != FIRST_RETRY_PAUSE {
            tracing::info!("the store takes events again");
        }
        let events: usize = batches.iter().map(|batch| batch.events.len()).sum();
        self.metrics.stored_events.fetch_add(events as u64, Relaxed);
        self.metrics.inserts.fetch_add(1, Relaxed);
        Ok(())
    }
}

pub(crate) fn name_by_content(message: &[u8]) -> String {
    format!("batch-{:016x}", xxhash_rust::xxh3::xxh3_64(message))
}
