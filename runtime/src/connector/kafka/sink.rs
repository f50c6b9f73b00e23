//! Produces rows to a topic, at least once.

use std::sync::OnceLock;
use std::time::Duration;

use dyetrace_trace::{Row, RowKind, Value};
use jiff::tz::TimeZone;
use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::util::Timeout;

use super::client::REQUEST_TIMEOUT;
use super::layout::Part;
use super::{Kafka, Partitioner, Topics};
use crate::connector::{ConnectorError, Positions, Sink, Site};
use crate::format::Encoder;

/// Keys go to the partitions that the Java client picks, in order. Delivery gives up in time for a job to end.
const DEFAULTS: [(&str, &str); 4] = [
    ("partitioner", "murmur2_random"),
    ("enable.idempotence", "true"),
    ("message.timeout.ms", "60000"),
    ("queue.buffering.max.kbytes", "32768"),
];

#[derive(Default)]
struct FirstFailure(OnceLock<KafkaError>);

impl ClientContext for FirstFailure {}

impl ProducerContext for FirstFailure {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.0.get_or_init(|| error.clone());
        }
    }
}

pub(super) struct KafkaSink {
    plan: Kafka,
    topic: String,
    producer: BaseProducer<FirstFailure>,
    key_encoder: Option<Encoder>,
    value_encoder: Encoder,
    partition_count: usize,
    next_partition: usize,
    zone: TimeZone,
}

impl KafkaSink {
    pub fn open(plan: Kafka, site: &Site<'_>) -> Result<Self, ConnectorError> {
        let topic = if let Topics::Named(names) = &plan.topics { names.concat() } else { String::new() };
        if plan.exactly_once && site.subtask == 0 {
            tracing::warn!(
                "table {} is written at least once: the embedded engine has no transactions",
                site.operator.name
            );
        }
        let consumer_only =
            ["group.id", "auto.offset.reset", "isolation.level", "enable.auto.commit", "transactional.id"];
        let mut config = plan.cluster.config(&DEFAULTS, &consumer_only);
        if matches!(config.get("acks"), Some("0" | "1")) {
            config.set("enable.idempotence", "false");
        }
        let producer: BaseProducer<_> =
            config.create_with_context(FirstFailure::default()).map_err(|error| plan.cluster.unusable(&error))?;
        let metadata = producer.client().fetch_metadata(Some(&topic), REQUEST_TIMEOUT);
        let metadata = metadata.map_err(|error| plan.cluster.unreachable(&error))?;
        let encoder = |part: &Part| part.format.encoder(&part.columns);
        Ok(Self {
            partition_count: metadata.topics().first().map_or(0, |topic| topic.partitions().len()).max(1),
            next_partition: site.subtask,
            key_encoder: plan.layout.key.as_ref().map(encoder),
            value_encoder: encoder(&plan.layout.value),
            zone: site.zone()?,
            plan,
            topic,
            producer,
        })
    }

    fn failure(&self, cause: impl std::fmt::Display) -> ConnectorError {
        ConnectorError::Io(format!("cannot write to the Kafka topic {}: {cause}", self.topic))
    }

    fn encode(&self, encoder: &Encoder, part: &Part, kind: RowKind, row: &Row) -> Result<Vec<u8>, ConnectorError> {
        let mut bytes = Vec::new();
        encoder.encode(kind, &row.project(&part.indices), &mut bytes).map_err(|problem| self.failure(problem))?;
        Ok(bytes)
    }

    fn partition(&mut self) -> Option<i32> {
        let partition = (self.next_partition % self.partition_count) as i32;
        self.next_partition += usize::from(self.plan.partitioner == Partitioner::RoundRobin);
        (self.plan.partitioner != Partitioner::ByKey).then_some(partition)
    }

    /// Waits up to `patience` for the brokers' answers, and fails if one was a refusal.
    fn settle(&self, patience: Duration) -> Result<(), ConnectorError> {
        self.producer.poll(patience);
        match self.producer.context().0.get() {
            Some(error @ KafkaError::MessageProduction(RDKafkaErrorCode::MessageTimedOut)) => {
                Err(self.plan.cluster.unreachable(error))
            }
            Some(error) => Err(self.failure(error)),
            None => Ok(()),
        }
    }
}

fn headers(entries: &[(Value, Value)]) -> OwnedHeaders {
    entries.iter().fold(OwnedHeaders::new(), |headers, (key, value)| {
        let value = if let Value::Bytes(bytes) = value { Some(&**bytes) } else { None };
        headers.insert(Header { key: key.as_str().unwrap_or_default(), value })
    })
}

impl Sink for KafkaSink {
    fn write(&mut self, kind: RowKind, row: &Row) -> Result<(), ConnectorError> {
        let partition = self.partition();
        let layout = &self.plan.layout;
        let key = self.key_encoder.as_ref().zip(layout.key.as_ref());
        let key = key.map(|(encoder, part)| self.encode(encoder, part, RowKind::Insert, row)).transpose()?;
        let tombstone = self.plan.upsert && kind.is_retraction();
        let value = (!tombstone).then(|| self.encode(&self.value_encoder, &layout.value, kind, row)).transpose()?;
        let mut record = BaseRecord::<[u8], [u8]>::to(&self.topic);
        (record.partition, record.key, record.payload) = (partition, key.as_deref(), value.as_deref());
        for (index, column) in self.plan.metadata.iter().enumerate() {
            let value = row.get(layout.width + index);
            match dyetrace_expr::cast_value(&value, &column.declared, &column.native, &self.zone) {
                Ok(Value::Map(entries)) => record.headers = Some(headers(&entries)),
                Ok(time) => record.timestamp = time.as_millis().or(record.timestamp),
                Err(error) => return Err(self.failure(error)),
            }
        }
        loop {
            match self.producer.send(record) {
                Ok(()) => return self.settle(Duration::ZERO),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), unsent)) => record = unsent,
                Err((error, _)) => return Err(self.failure(error)),
            }
            self.settle(Duration::from_millis(10))?;
        }
    }

    fn flush(&mut self) -> Result<(), ConnectorError> {
        self.settle(Duration::ZERO)
    }

    fn checkpoint(&mut self) -> Result<Positions, ConnectorError> {
        // Each message is delivered or given up within its own timeout.
        self.producer.flush(Timeout::Never).map_err(|error| self.plan.cluster.unreachable(&error))?;
        self.flush().map(|()| Positions::new())
    }

    fn finish(&mut self) -> Result<(), ConnectorError> {
        self.checkpoint().map(drop)
    }
}
