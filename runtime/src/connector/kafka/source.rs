//! Reads partitions by assignment. It joins no consumer group and commits nothing, so it can run beside the real job.

use std::time::{Duration, Instant};

use dyetrace_trace::{Row, RowKind, Timestamp, Value};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::client::REQUEST_TIMEOUT;
use super::offsets::{Bound, Resolver};
use super::{Kafka, Topics};
use crate::connector::inbox::{Inbox, Place, find};
use crate::connector::{ConnectorError, Polled, Positions, Site, Source};
use crate::format::{Decoder, Item};
use crate::sql::is_backlog_enabled;

pub(super) struct KafkaSource {
    consumer: BaseConsumer,
    last_discovery: Instant,
    subtask: usize,
    parallelism: usize,
    /// Whether the last thing heard from the brokers was an error, which is then not logged again.
    troubled: bool,
    reader: Reader,
}

/// The part that a polled message, which borrows the consumer, is handed to.
struct Reader {
    plan: Kafka,
    partitions: Vec<Partition>,
    splits: Vec<String>,
    key_decoder: Option<Box<dyn Decoder>>,
    value_decoder: Box<dyn Decoder>,
    inbox: Inbox,
}

struct Partition {
    topic: String,
    number: i32,
    next: i64,
    /// The end that it had when reading began.
    first_end: i64,
    stop: Option<i64>,
    ended: bool,
}

impl KafkaSource {
    pub fn open(mut plan: Kafka, site: &Site<'_>) -> Result<Self, ConnectorError> {
        let defaults = [("isolation.level", "read_uncommitted"), ("auto.offset.reset", "earliest")];
        let mut config = plan.cluster.config(&defaults, &["auto.offset.reset", "group.instance.id"]);
        config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
        let client = |config: &rdkafka::ClientConfig| config.create().map_err(|error| plan.cluster.unusable(&error));
        let group: Option<BaseConsumer> = config.get("group.id").map(|_| client(&config)).transpose()?;
        // librdkafka wants a group even for assigned partitions. This one is never joined either.
        config.set("group.id", format!("dyetrace-{:016x}", rand::random::<u64>()));
        let awaits_ends = plan.stop.is_some() || is_backlog_enabled(site.graph);
        let consumer = client(config.set("enable.partition.eof", awaits_ends.to_string()))?;
        let reader = Reader {
            partitions: Vec::new(),
            splits: Vec::new(),
            key_decoder: plan.layout.key.as_ref().map(|key| key.format.decoder(&key.columns)),
            value_decoder: plan.layout.value.format.decoder(&plan.layout.value.columns),
            inbox: Inbox::new(std::mem::take(&mut plan.metadata), site.zone()?),
            plan,
        };
        let (subtask, parallelism, start) = (site.subtask, site.parallelism, reader.plan.start.clone());
        let mut source =
            Self { consumer, last_discovery: Instant::now(), subtask, parallelism, troubled: false, reader };
        source.discover(&start, group.as_ref(), site.restored, REQUEST_TIMEOUT)?;
        Ok(source)
    }

    fn list_partitions(&self, timeout: Duration) -> Result<Vec<(String, i32)>, ConnectorError> {
        let Kafka { cluster, topics, .. } = &self.reader.plan;
        let (queries, pattern) = match topics {
            Topics::Named(names) => (names.iter().map(|name| Some(name.as_str())).collect(), None),
            Topics::Matching(pattern) => (vec![None], Some(pattern)),
        };
        let mut found = Vec::new();
        for query in queries {
            let metadata = self.consumer.fetch_metadata(query, timeout).map_err(|error| cluster.unreachable(&error))?;
            for topic in metadata.topics().iter().filter(|topic| pattern.is_none_or(|p| p.is_match(topic.name()))) {
                if let Some(error) = topic.error() {
                    let cause = RDKafkaErrorCode::from(error);
                    return Err(ConnectorError::Input(format!(
                        "cannot read the Kafka topic {}: {cause}",
                        topic.name()
                    )));
                }
                found.extend(topic.partitions().iter().map(|partition| (topic.name().to_owned(), partition.id())));
            }
        }
        found.sort();
        Ok(found)
    }

    /// Begins to read this subtask's partitions that are new to it.
    fn discover(
        &mut self,
        start: &Bound,
        group: Option<&BaseConsumer>,
        restored: Option<&Positions>,
        timeout: Duration,
    ) -> Result<(), ConnectorError> {
        self.last_discovery = Instant::now();
        for (topic, number) in self.list_partitions(timeout)? {
            let (split, plan) = (format!("{topic}:{number}"), &self.reader.plan);
            let ticket = topic.bytes().map(usize::from).sum::<usize>() + number.unsigned_abs() as usize;
            if ticket % self.parallelism != self.subtask || self.reader.splits.contains(&split) {
                continue;
            }
            let resolver = Resolver { cluster: &plan.cluster, consumer: &self.consumer, group };
            let next = match restored.map(|positions| positions.get(&split)) {
                Some(Some(offset)) => offset.cast_signed(),
                Some(None) => resolver.start(&Bound::Earliest, &topic, number)?,
                None => resolver.start(start, &topic, number)?,
            };
            let (earliest, first_end) = resolver.extent(&topic, number)?;
            // What retention has removed cannot be waited for.
            let next = next.max(earliest);
            let stop = match &plan.stop {
                Some(bound) => resolver.offset(bound, &topic, number)?.or((*bound == Bound::Group).then_some(next)),
                None => None,
            };
            let mut assignment = TopicPartitionList::new();
            let added = assignment.add_partition_offset(&topic, number, Offset::Offset(next));
            added
                .and_then(|()| self.consumer.incremental_assign(&assignment))
                .map_err(|e| plan.cluster.unusable(&e))?;
            self.reader.splits.push(split);
            self.reader.partitions.push(Partition { topic, number, next, first_end, stop, ended: false });
            self.reader.advance(&self.consumer, self.reader.splits.len() - 1, next);
        }
        Ok(())
    }

    /// Transaction markers and compaction leave holes, so the last message may come well before the stop.
    fn reached_end(&mut self, number: i32) -> Result<(), ConnectorError> {
        let positions = self.consumer.position().map_err(|error| self.reader.plan.cluster.unreachable(&error))?;
        for entry in positions.elements().iter().filter(|entry| entry.partition() == number) {
            if let (Some(split), Offset::Offset(next)) = (self.reader.split_of(entry.topic(), number), entry.offset()) {
                self.reader.advance(&self.consumer, split, next);
            }
        }
        Ok(())
    }

    fn trouble(&mut self, error: &KafkaError) -> Result<(), ConnectorError> {
        use RDKafkaErrorCode::{Authentication, Fatal, TopicAuthorizationFailed, UnknownTopicOrPartition};
        let problem = self.reader.plan.cluster.unreachable(error);
        match error.rdkafka_error_code() {
            Some(Authentication | Fatal | TopicAuthorizationFailed | UnknownTopicOrPartition) => return Err(problem),
            _ if self.troubled => {}
            _ => tracing::warn!("{problem}; trying again"),
        }
        self.troubled = true;
        Ok(())
    }
}

impl Source for KafkaSource {
    fn poll(&mut self) -> Result<Polled, ConnectorError> {
        loop {
            let Reader { plan, partitions, inbox, .. } = &mut self.reader;
            if let Some(polled) = inbox.ready.pop_front() {
                return Ok(polled);
            }
            if plan.stop.is_some() && partitions.iter().all(|partition| partition.ended) {
                return Ok(Polled::Ended);
            }
            let discovers = plan.stop.is_none() && !plan.discovery_interval.is_zero();
            if discovers && self.last_discovery.elapsed() > plan.discovery_interval {
                // A failure is made good at the next interval.
                self.discover(&Bound::Earliest, None, None, Duration::from_secs(1)).ok();
            }
            let error = match self.consumer.poll(Duration::ZERO) {
                None => return Ok(Polled::Pending),
                Some(Err(error)) => error,
                Some(Ok(message)) => {
                    self.troubled = false;
                    self.reader.receive(&self.consumer, &message)?;
                    continue;
                }
            };
            match error {
                KafkaError::PartitionEOF(number) => self.reached_end(number)?,
                other => self.trouble(&other)?,
            }
        }
    }

    fn splits(&self) -> &[String] {
        &self.reader.splits
    }

    fn is_live(&self) -> bool {
        true
    }

    fn is_behind(&self) -> bool {
        let Reader { plan, partitions, inbox, .. } = &self.reader;
        let lags = |partition: &Partition| partition.next < partition.first_end;
        plan.stop.is_some() || !inbox.ready.is_empty() || partitions.iter().any(lags)
    }

    fn positions(&self) -> Option<Positions> {
        let Reader { splits, partitions, inbox, .. } = &self.reader;
        let positions = splits.iter().cloned().zip(partitions.iter().map(|partition| partition.next.cast_unsigned()));
        inbox.ready.is_empty().then(|| positions.collect())
    }
}

impl Reader {
    fn split_of(&self, topic: &str, number: i32) -> Option<usize> {
        self.partitions.iter().position(|partition| partition.number == number && partition.topic == topic)
    }

    /// Notes that all before `next` has been read, and ends the partition if that is its stop.
    fn advance(&mut self, consumer: &BaseConsumer, split: usize, next: i64) {
        let partition = &mut self.partitions[split];
        partition.next = partition.next.max(next.min(partition.stop.unwrap_or(next)));
        if !partition.ended && partition.stop.is_some_and(|stop| partition.next >= stop) {
            partition.ended = true;
            self.inbox.ready.push_back(Polled::SplitEnded { split });
            let mut finished = TopicPartitionList::new();
            finished.add_partition(&partition.topic, partition.number);
            // Only saves fetching: whatever still arrives is past the stop.
            consumer.pause(&finished).ok();
        }
    }

    fn receive(&mut self, consumer: &BaseConsumer, message: &BorrowedMessage<'_>) -> Result<(), ConnectorError> {
        let Some(split) = self.split_of(message.topic(), message.partition()) else { return Ok(()) };
        if self.partitions[split].stop.is_none_or(|stop| message.offset() < stop) {
            self.decode(split, message)?;
        }
        self.advance(consumer, split, message.offset() + 1);
        Ok(())
    }

    fn decode(&mut self, split: usize, message: &BorrowedMessage<'_>) -> Result<(), ConnectorError> {
        let place = Place { name: &self.splits[split], split, offset: message.offset().cast_unsigned() };
        let (mut items, mut key) = (Vec::new(), None::<Row>);
        if let (Some(decoder), Some(bytes)) = (&mut self.key_decoder, message.key()) {
            decoder.message(bytes, &mut items).map_err(|problem| place.error(format!("in the key, {problem}")))?;
            items = items.into_iter().filter_map(|item| take_key(item, &mut key)).collect();
        }
        if let Some(bytes) = message.payload() {
            self.value_decoder.message(bytes, &mut items).map_err(|problem| place.error(problem))?;
        }
        for item in &mut items {
            if let Item::Row { kind, row, .. } = item {
                *row = self.plan.layout.merge(key.as_ref(), Some(row));
                *kind = if self.plan.upsert { RowKind::UpdateAfter } else { *kind };
            }
        }
        if self.plan.upsert && message.payload().is_none() && key.is_some() {
            let row = self.plan.layout.merge(key.as_ref(), None);
            items.push(Item::Row { kind: RowKind::Delete, row, metadata: Vec::new() });
        }
        items
            .into_iter()
            .try_for_each(|item| self.inbox.accept(item, place, |key, found| metadata(message, key, found)))
    }
}

/// Moves a decoded key into `key`, and passes on what went wrong with it. The message's row survives a bad key.
fn take_key(item: Item, key: &mut Option<Row>) -> Option<Item> {
    match item {
        Item::Row { row, .. } => {
            *key = Some(row);
            None
        }
        Item::Skipped(problem) | Item::Nulled(problem) => Some(Item::Nulled(format!("in the key, {problem}"))),
        notice @ Item::Notice(_) => Some(notice),
    }
}

fn metadata(message: &BorrowedMessage<'_>, key: &str, from_format: &[(&str, Value)]) -> Option<Value> {
    Some(match key {
        "topic" => Value::string(message.topic()),
        "partition" => Value::Int(message.partition()),
        "offset" => Value::Bigint(message.offset()),
        "timestamp" => Value::TimestampLtz(Timestamp::from_millis(message.timestamp().to_millis().unwrap_or(-1))),
        "timestamp-type" => Value::string(match message.timestamp() {
            rdkafka::Timestamp::NotAvailable => "NoTimestampType",
            rdkafka::Timestamp::CreateTime(_) => "CreateTime",
            rdkafka::Timestamp::LogAppendTime(_) => "LogAppendTime",
        }),
        "headers" => {
            let headers = message.headers().into_iter().flat_map(Headers::iter);
            let bytes = |value: Option<&[u8]>| value.map_or(Value::Null, |value| Value::Bytes(value.into()));
            dyetrace_expr::hash_map(headers.map(|header| (Value::string(header.key), bytes(header.value))).collect())
        }
        _ => find(from_format, key.strip_prefix("value.")?)?,
    })
}
