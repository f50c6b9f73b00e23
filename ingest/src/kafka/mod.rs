//! Batches from the events topic: as one of a group of ingestors, or on behalf of a single command.

mod lookout;
mod positions;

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
use crate::loader::Load;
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
    consumer: StreamConsumer,
    topic: String,
    loader: Loader,
}

impl Subscriber {
    pub fn new(mut config: ClientConfig, topic: String, loader: Loader) -> Result<Self, IngestError> {
        Ok(Self { consumer: config.set("enable.auto.commit", "false").create()?, topic, loader })
    }

    /// Shares the topic with the rest of its group until `stop`, and then finishes the insert in hand.
    pub async fn consume(self, stop: CancellationToken) -> Result<(), IngestError> {
        self.consumer.subscribe(&[&self.topic])?;
        while !stop.is_cancelled() {
            let stored = self.store_some(|_| true).await?;
            if stored.is_empty() {
                continue;
            }
            let offsets = offsets(&self.topic, &stored)?;
            // After a rebalance the partition's new owner reads these messages again, which does no harm.
            if let Err(error) = block_in_place(|| self.consumer.commit(&offsets, CommitMode::Sync)) {
                tracing::warn!("cannot commit offsets: {error}");
            }
        }
        Ok(())
    }

    /// Starts at the topic's present end, outside any group.
    pub fn follow(self) -> Result<Follower, IngestError> {
        let positions = assign_at_end(&self.consumer, &self.topic)?;
        Ok(Follower { subscriber: self, positions })
    }

    /// Stores the wanted ones among the messages of one linger. Returns how far it has read.
    async fn store_some(&self, wanted: impl Fn(&[u8]) -> bool) -> Result<Positions, IngestError> {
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
        self.loader.insert(load).await?;
        let now_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        self.loader.metrics.delay_ms.store(oldest_ms.map_or(0, |ms| now_ms.saturating_sub(ms as u64)), Relaxed);
        Ok(positions)
    }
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
        let ends = ends(&self.subscriber.consumer, &self.subscriber.topic)?;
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
        Ok(())
    }
}
