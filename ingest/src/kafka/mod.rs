//! Batches from the events topic: as one of a group of ingestors, or on behalf of a single command.

mod lookout;
mod positions;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use rdkafka::consumer::{CommitMode, Consumer, StreamConsumer};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, Message};
use tokio::task::block_in_place;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

pub use self::lookout::Lookout;
use self::positions::{Positions, assign_at_end, ends, offsets};
use crate::loader::{Inserts, Load};
use crate::{IngestError, Loader};

/// Defaults for the consumer, which a user's properties may override.
pub const SETTINGS: &[(&str, &str)] = &[
    ("auto.offset.reset", "earliest"),
    ("session.timeout.ms", "10000"),
    ("heartbeat.interval.ms", "1000"),
    ("fetch.wait.max.ms", "100"),
    ("fetch.queue.backoff.ms", "10"),
    ("queued.max.messages.kbytes", "32768"),
    ("fetch.max.bytes", "8388608"),
];

const LINGER: Duration = Duration::from_millis(400);

impl From<KafkaError> for IngestError {
    fn from(error: KafkaError) -> Self {
        Self::Kafka(match error {
            // The error's own text has the value, which may be a password.
            KafkaError::ClientConfig(_, reason, key, _) => format!("{key}: {reason}"),
            error => error.to_string(),
        })
    }
}

/// Needs a multi-threaded runtime.
pub struct Subscriber {
    consumer: Arc<StreamConsumer>,
    topic: String,
    loader: Loader,
    inserts: Inserts,
}

impl Subscriber {
    pub fn new(mut config: ClientConfig, topic: String, loader: Loader) -> Result<Self, IngestError> {
        let consumer = Arc::new(config.set("enable.auto.commit", "false").create()?);
        Ok(Self { consumer, topic, loader, inserts: Inserts::default() })
    }

    /// Shares the topic with the rest of its group until `stop`, and then finishes the insert in hand.
    pub async fn consume(mut self, stop: CancellationToken) -> Result<(), IngestError> {
        self.consumer.subscribe(&[&self.topic])?;
        while !stop.is_cancelled() {
            let (load, read) = self.gather(|_| true).await?;
            let (consumer, offsets) = (self.consumer.clone(), offsets(&self.topic, &read.positions)?);
            // After a rebalance the partition's new owner reads these messages again, which does no harm.
            let commit = move || {
                if offsets.count() > 0
                    && let Err(error) = block_in_place(|| consumer.commit(&offsets, CommitMode::Sync))
                {
                    tracing::warn!("cannot commit offsets: {error}");
                }
            };
            self.store(load, &read, commit).await?;
        }
        self.inserts.finish().await
    }

    /// Starts at the topic's present end, outside any group.
    pub fn follow(self) -> Result<Follower, IngestError> {
        let positions = assign_at_end(&*self.consumer, &self.topic)?;
        Ok(Follower { subscriber: self, positions })
    }

    /// The wanted ones among the messages of one linger.
    async fn gather(&self, wanted: impl Fn(&[u8]) -> bool) -> Result<(Load, Read), IngestError> {
        let deadline = Instant::now() + LINGER;
        let (mut load, mut positions, mut oldest_ms) = (Load::default(), Positions::new(), None);
        let mut complaint = None;
        while !load.is_full() && Instant::now() < deadline {
            match timeout_at(deadline, self.consumer.recv()).await {
                Ok(Ok(message)) => {
                    let (partition, offset) = (message.partition(), message.offset());
                    positions.insert(partition, offset + 1);
                    if wanted(message.key().unwrap_or_default()) {
                        oldest_ms = oldest_ms.or(message.timestamp().to_millis());
                        let payload = Bytes::copy_from_slice(message.payload().unwrap_or_default());
                        self.loader.add(&mut load, payload, || format!("{}-{partition}-{offset}", self.topic));
                    }
                }
                Ok(Err(error @ KafkaError::MessageConsumptionFatal(_))) => return Err(error.into()),
                // An outage queues hundreds of these, ahead of the messages that follow it.
                Ok(Err(error)) => complaint = Some(error),
                Err(_elapsed) => {}
            }
        }
        if let Some(error) = complaint {
            tracing::warn!("reading {}: {error}", self.topic);
        }
        Ok((load, Read { positions, oldest_ms }))
    }

    async fn store(
        &mut self,
        load: Load,
        read: &Read,
        then: impl FnOnce() + Send + 'static,
    ) -> Result<(), IngestError> {
        let (metrics, oldest_ms) = (self.loader.metrics.clone(), read.oldest_ms);
        let stored = move || {
            let now_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
            metrics.delay_ms.store(oldest_ms.map_or(0, |ms| now_ms.saturating_sub(ms as u64)), Relaxed);
            then();
        };
        self.inserts.start(&self.loader, load, stored).await
    }

    /// Returns how far it has read.
    async fn store_some(&mut self, wanted: impl Fn(&[u8]) -> bool) -> Result<Positions, IngestError> {
        let (load, read) = self.gather(wanted).await?;
        self.store(load, &read, || ()).await?;
        Ok(read.positions)
    }
}

struct Read {
    positions: Positions,
    /// When the first wanted message was produced.
    oldest_ms: Option<i64>,
}

pub struct Follower {
    subscriber: Subscriber,
    positions: Positions,
}

impl Follower {
    /// Stores the messages whose key is wanted, up to where the topic ends when `produced` is cancelled.
    pub async fn consume(
        mut self,
        wanted: impl Fn(&[u8]) -> bool,
        produced: CancellationToken,
    ) -> Result<(), IngestError> {
        while !produced.is_cancelled() {
            self.positions.extend(self.subscriber.store_some(&wanted).await?);
        }
        let ends = ends(&*self.subscriber.consumer, &self.subscriber.topic)?;
        let mut progressed = Instant::now();
        while self.positions.iter().any(|(partition, position)| Some(position) < ends.get(partition)) {
            let stored = self.subscriber.store_some(&wanted).await?;
            if !stored.is_empty() {
                progressed = Instant::now();
            } else if self.subscriber.loader.patience.is_some_and(|patience| progressed.elapsed() > patience) {
                return Err(IngestError::Kafka("the rest of the trace does not arrive".into()));
            }
            self.positions.extend(stored);
        }
        self.subscriber.inserts.finish().await
    }
}
