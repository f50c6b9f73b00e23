//! Options that several commands share.

use dyetrace_store::Reader;

use crate::config::Config;

/// Which ClickHouse holds the traces.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct StoreOptions {
    /// A ClickHouse server's HTTP address [default: the embedded one]
    #[arg(long, value_name = "URL")]
    pub clickhouse: Option<String>,
}

impl StoreOptions {
    /// The configuration, with these options on top.
    pub fn config(&self) -> anyhow::Result<Config> {
        let mut config = Config::load()?;
        config.clickhouse.url = self.clickhouse.clone().or(config.clickhouse.url);
        Ok(config)
    }

    pub fn reader(&self) -> anyhow::Result<Reader> {
        Ok(Reader::open(self.config()?.store()?)?)
    }
}

/// What every command that reads a run takes.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct ReadOptions {
    /// The run's name or id [default: the latest]
    #[arg(long, value_name = "NAME")]
    pub run: Option<String>,

    #[command(flatten)]
    pub store: StoreOptions,

    /// Print JSON
    #[arg(long)]
    pub json: bool,
}
