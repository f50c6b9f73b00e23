//! A table's `properties.*`, which are written for Kafka's Java client, as settings for librdkafka.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;

use crate::connector::ConnectorError;
use crate::connector::options::{Checked, Options};

pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// The Java client's tuning, which librdkafka lacks and no result depends on.
const JAVA_ONLY: [&str; 8] = [
    "buffer.memory",
    "commit.offsets.on.checkpoint",
    "fetch.max.wait.ms",
    "max.block.ms",
    "max.poll.records",
    "sasl.jaas.config",
    "ssl.truststore.location",
    "ssl.truststore.type",
];

pub(super) struct Cluster {
    servers: String,
    properties: BTreeMap<String, String>,
}

impl Cluster {
    pub fn new(options: &Options<'_>) -> Checked<Self> {
        let servers = options.required("properties.bootstrap.servers")?.into();
        let given = options.within("properties").take_all();
        let mut properties: BTreeMap<_, _> =
            given.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
        for name in ["username", "password"] {
            let value = given.get("sasl.jaas.config").and_then(|config| jaas_value(config, name));
            properties.extend(value.map(|value| (format!("sasl.{name}"), value)));
        }
        if let Some(location) = given.get("ssl.truststore.location") {
            if given.get("ssl.truststore.type").is_some_and(|kind| kind.eq_ignore_ascii_case("PEM")) {
                properties.insert("ssl.ca.location".into(), (*location).into());
            } else if !given.contains_key("ssl.ca.location") {
                let problem = "names a Java key store; set 'properties.ssl.ca.location' to the same in PEM form";
                return Err(options.error("properties.ssl.truststore.location", problem));
            }
        }
        Ok(Self { servers, properties })
    }

    pub fn property(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(String::as_str)
    }

    /// `defaults` hold unless the table says otherwise. The properties in `except` are not passed on.
    pub fn config(&self, defaults: &[(&str, &str)], except: &[&str]) -> ClientConfig {
        let mut config: ClientConfig = defaults.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
        for (key, value) in &self.properties {
            let value = if key == "ssl.endpoint.identification.algorithm" && value.is_empty() { "none" } else { value };
            if except.contains(&key.as_str()) || JAVA_ONLY.contains(&key.as_str()) {
                continue;
            }
            // librdkafka's own complaint would quote the value, which may be a secret.
            if ClientConfig::new().set(key, value).create_native_config().is_ok() {
                config.set(key, value);
            } else {
                tracing::warn!("the option 'properties.{key}' is ignored: librdkafka does not take it, or its value");
            }
        }
        config
    }

    pub fn unusable(&self, error: &KafkaError) -> ConnectorError {
        ConnectorError::Input(format!("cannot make a Kafka client for {}: {error}", self.servers))
    }

    pub fn unreachable(&self, error: &KafkaError) -> ConnectorError {
        ConnectorError::Unreachable(format!("cannot reach Kafka at {}: {error}", self.servers))
    }
}

/// The value of `name="…"` in a JAAS login.
fn jaas_value(config: &str, name: &str) -> Option<String> {
    let pattern = regex::Regex::new(&format!(r#"\b{name}\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\s;]+))"#)).ok()?;
    let value = pattern.captures(config)?.iter().skip(1).flatten().next()?.as_str();
    Some(value.replace("\\\"", "\"").replace("\\\\", "\\"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jaas_login_becomes_a_user_and_password() {
        let login =
            r#"org.apache.kafka.common.security.plain.PlainLoginModule required username=app password="a \"b";"#;
        let options = [("bootstrap.servers", "localhost:1"), ("sasl.jaas.config", login), ("max.poll.records", "5")];
        let options = options.map(|(key, value)| (format!("properties.{key}"), value.to_owned())).into();
        let config = Cluster::new(&Options::new(&options)).unwrap().config(&[], &[]);
        assert_eq!((config.get("sasl.username"), config.get("sasl.password")), (Some("app"), Some("a \"b")));
        assert_eq!(config.get("max.poll.records"), None);
    }
}
