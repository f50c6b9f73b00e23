//! Follows one message through the topic and past the ingestors, without joining their group.

use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message, Offset};

use super::positions::{TIMEOUT, assign_at_end, offsets};
use crate::IngestError;

const POLL: Duration = Duration::from_millis(100);

/// All of its methods block.
pub struct Lookout {
    consumer: BaseConsumer,
    topic: String,
}

impl Lookout {
    /// `config` names the ingestors' group.
    pub fn new(mut config: ClientConfig, topic: String) -> Result<Self, IngestError> {
        let consumer: BaseConsumer = config.set("enable.auto.commit", "false").create()?;
        assign_at_end(&consumer, &topic)?;
        Ok(Self { consumer, topic })
    }

    /// The partition and offset of the first new message with this key.
    pub fn find(&self, key: &str, patience: Duration) -> Option<(i32, i64)> {
        let started = Instant::now();
        while started.elapsed() < patience {
            if let Some(Ok(message)) = self.consumer.poll(POLL)
                && message.key() == Some(key.as_bytes())
            {
                return Some((message.partition(), message.offset()));
            }
        }
        None
    }

    /// Whether the group commits this message in time.
    pub fn is_passed(&self, (partition, offset): (i32, i64), patience: Duration) -> Result<bool, IngestError> {
        let started = Instant::now();
        loop {
            let committed =
                self.consumer.committed_offsets(offsets(&self.topic, &[(partition, 0)].into())?, TIMEOUT)?;
            let passed = committed.elements().iter().any(|at| matches!(at.offset(), Offset::Offset(n) if n > offset));
            if passed || started.elapsed() > patience {
                return Ok(passed);
            }
            std::thread::sleep(POLL);
        }
    }
}
