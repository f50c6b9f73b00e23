//! An open store: a server that answers, with this build's schema.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use crate::client::Connection;
use crate::embedded::{self, Lease};
use crate::{Result, StoreConfig, Writer, schema};

const PING_TIME: Duration = Duration::from_secs(10);

/// While a clone of it lives, the embedded server does not exit for idleness.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    config: StoreConfig,
    link: RwLock<(Arc<Connection>, Option<Lease>)>,
}

impl Store {
    /// Starts the embedded server if that is the one to use, and creates or migrates the tables.
    pub async fn open(config: StoreConfig) -> Result<Self> {
        let link = RwLock::new(connect(&config).await?);
        Ok(Self(Arc::new(Shared { config, link })))
    }

    /// Opens the store anew for every clone, which restarts an embedded server that has died.
    pub async fn reconnect(&self) -> Result<()> {
        let link = connect(&self.0.config).await?;
        *self.0.link.write().unwrap_or_else(PoisonError::into_inner) = link;
        Ok(())
    }

    pub async fn ping(&self) -> Result<()> {
        let connection = self.connection();
        connection.within(PING_TIME, connection.client.query("SELECT 1").execute()).await
    }

    pub fn writer(&self) -> Writer {
        Writer::new(self.clone())
    }

    /// The server's URL, without credentials.
    pub fn address(&self) -> String {
        self.connection().address.clone()
    }

    pub(crate) fn config(&self) -> &StoreConfig {
        &self.0.config
    }

    pub(crate) fn connection(&self) -> Arc<Connection> {
        self.0.link.read().unwrap_or_else(PoisonError::into_inner).0.clone()
    }
}

async fn connect(config: &StoreConfig) -> Result<(Arc<Connection>, Option<Lease>)> {
    let Some(url) = &config.url else {
        let (connection, lease) = embedded::attach(config).await?;
        return Ok((Arc::new(connection), Some(lease)));
    };
    let connection = Connection::remote(url, config)?;
    // A server's other clients cannot be seen from here: its operator stops them before an upgrade.
    schema::migrate(&connection, schema::version(&connection).await?, true).await?;
    Ok((Arc::new(connection), None))
}
