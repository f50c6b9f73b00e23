//! The agent's side of Kafka: the two topics, the producer of events, and rules both ways.

mod producer;
mod rules;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

pub use producer::produce;
pub use rdkafka::ClientConfig;
use rdkafka::ClientContext;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
pub use rules::{follow_rules, publish};

use crate::AgentError;

/// For a spool that feeds Kafka. More than the five requests that a producer has under way would only wait in memory.
pub const READ_AHEAD_BYTES: usize = 6 << 20;

const TIMEOUT: Duration = Duration::from_secs(10);
/// For a topic that we create. A fleet's operators create theirs beforehand.
const EVENT_PARTITIONS: i32 = 8;

/// Holds secrets, so it has no `Debug`.
#[derive(Clone)]
pub struct Kafka {
    pub brokers: String,
    pub topic: String,
    /// For librdkafka. They win over our defaults.
    pub properties: BTreeMap<String, String>,
}

impl Kafka {
    pub fn rules_topic(&self) -> String {
        format!("{}-rules", self.topic)
    }

    pub fn client_config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let common = [
            ("bootstrap.servers", &*self.brokers),
            ("client.id", "dyetrace"),
            ("reconnect.backoff.max.ms", "1000"),
            ("socket.keepalive.enable", "true"),
        ];
        let properties = self.properties.iter().map(|(key, value)| (&**key, &**value));
        let settings = common.into_iter().chain(defaults.iter().copied()).chain(properties);
        settings.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    /// Lists the cluster's topics, or says why the brokers cannot be used. Blocks.
    pub fn probe(&self) -> Result<Vec<String>, AgentError> {
        let client: BaseConsumer<Complaints> =
            self.client_config(&[]).create_with_context(Complaints::default()).map_err(|error| self.error(error))?;
        let started = Instant::now();
        loop {
            let error = match client.fetch_metadata(None, Duration::from_secs(2)) {
                Ok(metadata) => return Ok(metadata.topics().iter().map(|topic| topic.name().into()).collect()),
                Err(error) => error,
            };
            // The real cause, such as a refused password, comes only as an event.
            (0..16).for_each(|_| drop(client.poll(Duration::from_millis(1))));
            match client.context().0.lock().ok().and_then(|mut complaint| complaint.take()) {
                Some(reason) => return Err(AgentError::Kafka { brokers: self.brokers.clone(), reason }),
                None if started.elapsed() > TIMEOUT => return Err(self.error(error)),
                None => {}
            }
        }
    }

    /// Creates whichever of the two topics is missing. Needs a multi-threaded runtime.
    pub async fn ensure_topics(&self) -> Result<(), AgentError> {
        let existing = tokio::task::block_in_place(|| self.probe())?;
        let rules_topic = self.rules_topic();
        let broker_default = || TopicReplication::Fixed(-1);
        let mut wanted = vec![
            NewTopic::new(&self.topic, EVENT_PARTITIONS, broker_default()),
            NewTopic::new(&rules_topic, 1, broker_default()).set("cleanup.policy", "compact"),
        ];
        wanted.retain(|topic| !existing.iter().any(|name| name == topic.name));
        if wanted.is_empty() {
            return Ok(());
        }
        let admin: AdminClient<DefaultClientContext> =
            self.client_config(&[]).create().map_err(|error| self.error(error))?;
        let options = AdminOptions::new().request_timeout(Some(3 * TIMEOUT)).operation_timeout(Some(3 * TIMEOUT));
        for outcome in admin.create_topics(&wanted, &options).await.map_err(|error| self.error(error))? {
            if let Err((topic, code)) = outcome
                && code != RDKafkaErrorCode::TopicAlreadyExists
            {
                let reason = format!("cannot create the topic {topic}: {code}");
                return Err(AgentError::Kafka { brokers: self.brokers.clone(), reason });
            }
        }
        Ok(())
    }

    fn error(&self, error: KafkaError) -> AgentError {
        match error {
            // The error's own text has the value, which may be a password.
            KafkaError::ClientConfig(_, reason, key, _) => AgentError::KafkaSetting(format!("{key}: {reason}")),
            KafkaError::ClientCreation(reason) => AgentError::KafkaSetting(reason),
            error => AgentError::Kafka { brokers: self.brokers.clone(), reason: error.to_string() },
        }
    }
}

/// Keeps librdkafka's first complaint that names a cause.
#[derive(Default)]
struct Complaints(Mutex<Option<String>>);

impl ClientContext for Complaints {
    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown)
            && let Ok(mut complaint) = self.0.lock()
        {
            complaint.get_or_insert_with(|| reason.into());
        }
    }
}

impl ConsumerContext for Complaints {}
