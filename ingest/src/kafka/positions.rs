//! Places in a topic.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::{Offset, TopicPartitionList};

use crate::IngestError;

pub const TIMEOUT: Duration = Duration::from_secs(10);

/// Per partition, the offset of the next message.
pub type Positions = BTreeMap<i32, i64>;

/// Has the consumer read all that is produced from now on, outside any group.
pub fn assign_at_end(consumer: &impl Consumer, topic: &str) -> Result<Positions, IngestError> {
    let positions = ends(consumer, topic)?;
    consumer.assign(&offsets(topic, &positions)?)?;
    Ok(positions)
}

/// Tries for a while, since a topic that was just created has no leaders yet.
pub fn ends(consumer: &impl Consumer, topic: &str) -> Result<Positions, IngestError> {
    let ask = || {
        let metadata = consumer.fetch_metadata(Some(topic), TIMEOUT)?;
        let partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
        let end = |id| Ok((id, consumer.fetch_watermarks(topic, id, TIMEOUT)?.1));
        let ends = partitions.map(|partition| end(partition.id())).collect::<Result<Positions, IngestError>>()?;
        if ends.is_empty() { Err(IngestError::Kafka(format!("there is no topic {topic}"))) } else { Ok(ends) }
    };
    let started = Instant::now();
    tokio::task::block_in_place(|| {
        loop {
            match ask() {
                Err(_) if started.elapsed() < 3 * TIMEOUT => std::thread::sleep(Duration::from_millis(100)),
                ends => return ends,
            }
        }
    })
}

pub fn offsets(topic: &str, positions: &Positions) -> Result<TopicPartitionList, IngestError> {
    let mut list = TopicPartitionList::new();
    for (&partition, &offset) in positions {
        list.add_partition_offset(topic, partition, Offset::Offset(offset))?;
    }
    Ok(list)
}
