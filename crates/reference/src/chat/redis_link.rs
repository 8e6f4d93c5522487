//! A connection to the Redis primary. After any failure, the primary is looked up again.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use redis::aio::MultiplexedConnection;
use redis::sentinel::Sentinel;
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue};
use tokio::sync::Mutex;
use url::Url;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub enum Address {
    Server(Url),
    Sentinels { sentinels: Vec<Url>, primary: String },
}

impl Address {
    /// Returns a client for the current primary.
    pub async fn primary(&self) -> Result<Client> {
        Ok(match self {
            Self::Server(url) => Client::open(url.as_str())?,
            Self::Sentinels { sentinels, primary } => {
                let mut sentinels = Sentinel::build(sentinels.iter().map(Url::as_str).collect())?;
                sentinels.async_master_for(primary, None).await?
            }
        })
    }
}

/// Clones share the connection.
#[derive(Clone)]
pub struct Link {
    address: Arc<Address>,
    connection: Arc<Mutex<Option<MultiplexedConnection>>>,
}

impl Link {
    /// Connects on first use.
    pub fn new(address: Address) -> Self {
        Self { address: Arc::new(address), connection: Arc::default() }
    }

    /// A link to the same server, with a connection of its own.
    pub fn another(&self) -> Self {
        Self { address: self.address.clone(), connection: Arc::default() }
    }

    /// Runs a command. It is never retried, because a command whose reply was lost may have run.
    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        let mut connection =
            self.connect().await.map_err(|why| anyhow!("cannot reach Redis: {why}"))?;
        let reply = command.query_async(&mut connection).await;
        if reply.is_err() {
            *self.connection.lock().await = None;
        }
        reply.map_err(|why| anyhow!("Redis failed: {why}"))
    }

    async fn connect(&self) -> Result<MultiplexedConnection> {
        let mut held = self.connection.lock().await;
        if let Some(connection) = &*held {
            return Ok(connection.clone());
        }
        let limits = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let client = self.address.primary().await?;
        let connection = client.get_multiplexed_async_connection_with_config(&limits).await?;
        Ok(held.insert(connection).clone())
    }
}
