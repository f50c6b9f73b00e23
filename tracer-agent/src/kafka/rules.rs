//! Orders on the compacted rules topic. They all go to partition 0, so every agent sees them in one order.

use std::sync::Arc;

use prost::Message as _;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::producer::FutureRecord;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::{Kafka, TIMEOUT, producer};
use crate::{AgentError, Order, Rulebook};

pub async fn publish(kafka: &Kafka, order: &Order) -> Result<(), AgentError> {
    let (topic, key, payload) =
        (kafka.rules_topic(), format!("{}/{}", order.run_id, order.slot), order.encode_to_vec());
    let record = FutureRecord::to(&topic).partition(0).key(&key).payload(&payload);
    producer::connect(kafka)?.send(record, TIMEOUT).await.map(drop).map_err(|(error, _)| kafka.error(error))
}

/// Applies every order on the topic, old and new. Returns only if it cannot start.
pub async fn follow_rules(kafka: Kafka, rulebook: Arc<Rulebook>) -> Result<(), AgentError> {
    let topic = kafka.rules_topic();
    // librdkafka wants a group's name even when it joins none.
    let settings = [("group.id", &*topic), ("enable.auto.commit", "false"), ("auto.offset.reset", "earliest")];
    let consumer: StreamConsumer = kafka.client_config(&settings).create().map_err(|error| kafka.error(error))?;
    let mut partition = TopicPartitionList::new();
    partition.add_partition_offset(&topic, 0, Offset::Beginning).map_err(|error| kafka.error(error))?;
    consumer.assign(&partition).map_err(|error| kafka.error(error))?;
    loop {
        match consumer.recv().await.map(|message| Order::decode(message.payload().unwrap_or_default())) {
            Ok(Ok(order)) => rulebook.apply(order),
            Ok(Err(error)) => tracing::warn!("passed over a message on {topic} that is not a rule: {error}"),
            Err(error) => tracing::debug!("reading {topic}: {error}"),
        }
    }
}
