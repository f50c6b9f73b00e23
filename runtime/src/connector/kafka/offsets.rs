//! Where a Kafka source starts and stops.

use std::collections::BTreeMap;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::client::{Cluster, REQUEST_TIMEOUT};
use crate::connector::ConnectorError;
use crate::connector::options::{Checked, Options};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Bound {
    Earliest,
    Latest,
    Group,
    Time(i64),
    /// By partition.
    Offsets(BTreeMap<i32, i64>),
}

impl Bound {
    pub fn start(options: &Options<'_>) -> Checked<Option<Self>> {
        Self::read(&options.within("scan.startup"), ("earliest-offset", Some(Self::Earliest)))
    }

    pub fn stop(options: &Options<'_>) -> Checked<Option<Self>> {
        Self::read(&options.within("scan.bounded"), ("unbounded", None))
    }

    fn read(options: &Options<'_>, own_mode: (&str, Option<Self>)) -> Checked<Option<Self>> {
        let time = options.count("timestamp-millis")?;
        let offsets = options.parsed("specific-offsets", "like 'partition:0,offset:42;partition:1,offset:7'", parse)?;
        let modes = [
            (own_mode.0, Ok(own_mode.1)),
            ("latest-offset", Ok(Some(Self::Latest))),
            ("group-offsets", Ok(Some(Self::Group))),
            ("timestamp", time.map(|time| Some(Self::Time(time))).ok_or("timestamp-millis")),
            ("specific-offsets", offsets.map(|offsets| Some(Self::Offsets(offsets))).ok_or("specific-offsets")),
        ];
        options.choice("mode", &modes)?.unwrap_or(Ok(None)).map_err(|key| options.missing(key))
    }
}

fn parse(text: &str) -> Option<BTreeMap<i32, i64>> {
    let text = text.replace(' ', "");
    let pair = |pair: &str| {
        let (partition, offset) = pair.strip_prefix("partition:")?.split_once(",offset:")?;
        Some((partition.parse().ok()?, offset.parse().ok().filter(|offset| *offset >= 0)?))
    };
    text.split_terminator(';').map(pair).collect()
}

/// Asks the brokers what bounds mean for each partition.
pub(super) struct Resolver<'a> {
    pub cluster: &'a Cluster,
    pub consumer: &'a BaseConsumer,
    /// A client of the job's group, which only reads its offsets: it never joins, and has nothing to commit.
    pub group: Option<&'a BaseConsumer>,
}

impl Resolver<'_> {
    /// The first offset that the partition has, and the one after its last.
    pub fn extent(&self, topic: &str, partition: i32) -> Result<(i64, i64), ConnectorError> {
        self.consumer.fetch_watermarks(topic, partition, REQUEST_TIMEOUT).map_err(|e| self.cluster.unreachable(&e))
    }

    /// `None` where the bound says nothing about this partition.
    pub fn offset(&self, bound: &Bound, topic: &str, partition: i32) -> Result<Option<i64>, ConnectorError> {
        let query = |offset| {
            let mut list = TopicPartitionList::new();
            list.add_partition_offset(topic, partition, offset).map(|()| list)
        };
        let answer = match (bound, self.group) {
            (Bound::Earliest, _) => return Ok(Some(self.extent(topic, partition)?.0)),
            (Bound::Latest, _) => return Ok(Some(self.extent(topic, partition)?.1)),
            (Bound::Offsets(offsets), _) => return Ok(offsets.get(&partition).copied()),
            (Bound::Group, None) => return Ok(None),
            (Bound::Group, Some(group)) => {
                query(Offset::Invalid).and_then(|q| group.committed_offsets(q, REQUEST_TIMEOUT))
            }
            (Bound::Time(millis), _) => {
                query(Offset::Offset(*millis)).and_then(|query| self.consumer.offsets_for_times(query, REQUEST_TIMEOUT))
            }
        };
        let answer = answer.map_err(|error| self.cluster.unreachable(&error))?;
        match answer.find_partition(topic, partition).map(|entry| entry.offset()) {
            Some(Offset::Offset(offset)) => Ok(Some(offset)),
            _ if *bound == Bound::Group => Ok(None),
            _ => self.offset(&Bound::Latest, topic, partition),
        }
    }

    pub fn start(&self, bound: &Bound, topic: &str, partition: i32) -> Result<i64, ConnectorError> {
        if let Some(offset) = self.offset(bound, topic, partition)? {
            return Ok(offset);
        }
        let fallback = match (bound, self.cluster.property("auto.offset.reset")) {
            (Bound::Offsets(_), _) => {
                self.offset(&Bound::Group, topic, partition)?.or(Some(self.extent(topic, partition)?.0))
            }
            (_, Some("earliest")) => self.offset(&Bound::Earliest, topic, partition)?,
            (_, Some("latest")) => self.offset(&Bound::Latest, topic, partition)?,
            _ => None,
        };
        fallback.ok_or_else(|| {
            ConnectorError::Input(format!(
                "the group has no offset for {topic}:{partition}; set 'properties.auto.offset.reset' = 'earliest', or \
                 another 'scan.startup.mode'"
            ))
        })
    }
}
