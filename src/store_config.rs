//! The `[clickhouse]` and `[store]` settings, as the store takes them.

use std::time::Duration;

use anyhow::anyhow;
use dyetrace_store::{Retention, StoreConfig};

use crate::config::Config;
use crate::units::{bytes, duration};

const MAX_AGE: Duration = Duration::from_hours(30 * 24);
/// A server has an operator who knows its disks, so only the embedded one has a size limit by default.
const EMBEDDED_MAX_BYTES: u64 = 20_000_000_000;

impl Config {
    pub fn store(&self) -> anyhow::Result<StoreConfig> {
        let (server, store, usual) = (self.clickhouse.clone(), &self.store, StoreConfig::new(&self.home));
        let max_bytes = server.url.is_none().then_some(EMBEDDED_MAX_BYTES);
        let retention = Retention {
            max_age: read("max_age", &store.max_age, |text| limit(text, duration))?.unwrap_or(Some(MAX_AGE)),
            max_bytes: read("max_size", &store.max_size, |text| limit(text, bytes))?.unwrap_or(max_bytes),
        };
        Ok(StoreConfig {
            url: server.url,
            user: server.user,
            password: server.password,
            database: server.database,
            ca_file: server.tls_ca,
            idle_exit: read("idle_exit", &store.idle_exit, duration)?.unwrap_or(usual.idle_exit),
            query_time: read("query_time", &store.query_time, duration)?.unwrap_or(usual.query_time),
            query_memory: read("query_memory", &store.query_memory, bytes)?.unwrap_or(usual.query_memory),
            keep_free: read("keep_free", &store.keep_free, bytes)?.unwrap_or(usual.keep_free),
            retention,
            ..usual
        })
    }
}

fn read<T>(key: &str, text: &Option<String>, parse: impl Fn(&str) -> Result<T, String>) -> anyhow::Result<Option<T>> {
    text.as_deref().map(parse).transpose().map_err(|why| anyhow!("bad setting `{key}` in [store]: {why}"))
}

fn limit<T>(text: &str, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
    (text != "off").then(|| parse(text)).transpose()
}
