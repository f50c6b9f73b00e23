//! Which ClickHouse to use, and within what limits.

use std::path::PathBuf;
use std::time::Duration;

use crate::Retention;

/// Holds a password, so it has no `Debug`.
#[derive(Clone)]
pub struct StoreConfig {
    /// The embedded server keeps its files in `store` under this folder.
    pub home: PathBuf,
    /// `http[s]://[USER:PASSWORD@]HOST:PORT[/DATABASE]`, or `None` for the embedded server.
    pub url: Option<String>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub database: Option<String>,
    /// Certificates to trust in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// The dyetrace binary that hosts the embedded server; by default, the running one.
    pub host_program: Option<PathBuf>,
    /// How long the embedded server outlives its last client.
    pub idle_exit: Duration,
    pub query_time: Duration,
    pub query_memory: u64,
    /// Writes are refused while the server's disk has fewer bytes free, which leaves room to prune.
    pub keep_free: u64,
    /// Whoever writes applies it, in the background.
    pub retention: Retention,
}

impl StoreConfig {
    pub fn new(home: impl Into<PathBuf>) -> Self {
        Self {
            home: home.into(),
            url: None,
            user: None,
            password: None,
            database: None,
            ca_file: None,
            host_program: None,
            idle_exit: Duration::from_secs(600),
            query_time: Duration::from_secs(120),
            query_memory: 2 << 30,
            keep_free: 64 << 20,
            retention: Retention::default(),
        }
    }
}

/// Where downloads are kept: `dyetrace` in the user's cache folder.
pub fn cache_dir() -> PathBuf {
    let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    named.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache")).join("dyetrace")
}
