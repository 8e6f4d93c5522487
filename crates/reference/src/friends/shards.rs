//! The databases that hold the profiles, sharded by user id. Each is reached through its own link.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::io::BufReader;
use tokio::net::TcpStream;

use super::fixture::{Profile, UserId};
use super::link::Link;
use super::metrics::Metrics;
use super::{Config, mariadb, sqlite};
use crate::wire::Wire;

/// A shard counts as down if a query takes this long, on top of the link's own delays.
const TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Shards {
    shards: Vec<Shard>,
    /// None where the shards are SQLite.
    mariadb: Option<mysql_async::Opts>,
    timeout: Duration,
    metrics: Metrics,
}

struct Shard {
    link: Link,
    idle: Mutex<Vec<Connection>>,
}

enum Connection {
    Sqlite(BufReader<TcpStream>),
    MariaDb(mysql_async::Conn),
}

impl Shards {
    pub(crate) async fn start(config: &Config, metrics: Metrics) -> Result<Self> {
        let (mariadb, addresses) = match &config.mariadb {
            Some(url) => {
                let (options, server) =
                    mariadb::load(url, &config.population, config.shards).await?;
                (Some(options), vec![server; config.shards])
            }
            None => (None, sqlite::start(&config.population, config.shards).await?),
        };
        let wire = Wire::new(config.delay)?;
        // The timeout allows for ten delays, because a login takes several round trips.
        let mut this =
            Self { shards: Vec::new(), mariadb, timeout: TIMEOUT + config.delay * 10, metrics };
        for address in addresses {
            let link = Link::to(address, wire.clone()).await?;
            let idle = Mutex::new(vec![this.connect(&link).await?]);
            this.shards.push(Shard { link, idle });
        }
        Ok(this)
    }

    pub(crate) fn count(&self) -> usize {
        self.shards.len()
    }

    /// Fetches these users from a shard in one query. Returns no profiles if the shard does not
    /// answer.
    pub(crate) async fn query(&self, shard: usize, users: &[UserId]) -> Vec<Profile> {
        let began = Instant::now();
        let answer = tokio::time::timeout(self.timeout, self.try_query(shard, users)).await;
        self.metrics.queries.inc();
        self.metrics.query_seconds.inc_by(began.elapsed().as_secs_f64());
        answer.ok().and_then(Result::ok).unwrap_or_else(|| {
            self.metrics.failed_queries.inc();
            Vec::new()
        })
    }

    /// Brings a shard's link up or down. Returns false if there is no such shard.
    pub(crate) fn set_up(&self, shard: usize, up: bool) -> bool {
        let Some(shard) = self.shards.get(shard) else { return false };
        shard.link.set_up(up);
        shard.idle().clear();
        true
    }

    async fn try_query(&self, number: usize, users: &[UserId]) -> Result<Vec<Profile>> {
        let shard = &self.shards[number];
        let idle = shard.idle().pop();
        let mut connection = match idle {
            Some(connection) => connection,
            None => self.connect(&shard.link).await?,
        };
        let answer = match &mut connection {
            Connection::Sqlite(socket) => sqlite::query(socket, users).await,
            Connection::MariaDb(connection) => mariadb::query(connection, number, users).await,
        };
        match answer {
            Ok(_) => shard.idle().push(connection),
            // What broke this connection has most likely broken the others.
            Err(_) => shard.idle().clear(),
        }
        answer
    }

    async fn connect(&self, link: &Link) -> Result<Connection> {
        Ok(match &self.mariadb {
            Some(options) => Connection::MariaDb(mariadb::connect(options, link.address).await?),
            None => {
                let socket = TcpStream::connect(link.address).await?;
                socket.set_nodelay(true)?;
                Connection::Sqlite(BufReader::new(socket))
            }
        })
    }
}

impl Shard {
    fn idle(&self) -> std::sync::MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().expect("never poisoned")
    }
}
