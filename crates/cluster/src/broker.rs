//! Connects to the Redis server through which a coordinator and its workers talk. It names the
//! run's Redis channels after the run id, and stores the plan there for the workers to fetch.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use redis::io::tcp::TcpSettings;
use redis::{
    Client, Connection, ErrorKind, IntoConnectionInfo, RedisError, RedisResult, TypedCommands,
};
use url::Url;

/// This is shorter than `MAX_SILENCE`, so that a Redis failure is reported as such and not as a
/// lost worker.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(8);
const RETRY: Duration = Duration::from_millis(250);
/// The plan expires after this time, in case the coordinator is killed before it removes the plan.
const PLAN_KEPT_SECONDS: u64 = 300;

#[derive(Clone, Copy)]
pub enum Topic {
    Coordinator,
    Workers,
}

#[derive(Clone)]
pub struct Broker {
    client: Client,
    /// The URL, including its password.
    pub url: Url,
    pub run_id: String,
}

impl Broker {
    /// Errors do not quote the URL, which may hold a password.
    pub fn parse_url(text: &str, password: Option<&str>) -> Result<Url> {
        let whole = if text.contains("://") { text.to_owned() } else { format!("redis://{text}") };
        let url = Url::parse(&whole).ok().filter(|url| ["redis", "rediss"].contains(&url.scheme()));
        let mut url = url.filter(Url::has_host).context(
            "write the Redis as redis://HOST:PORT, or rediss:// for TLS, with a password as redis://:PASSWORD@HOST",
        )?;
        if let Some(password) = password.filter(|_| url.password().is_none()) {
            let encoded =
                percent_encoding::utf8_percent_encode(password, chatstorm_secrets::URL_UNSAFE);
            url.set_password(Some(&encoded.to_string())).expect("it has a host");
        }
        Ok(url)
    }

    pub fn new(url: Url, run_id: &str) -> Result<Self> {
        let info = url.as_str().into_connection_info().context("the Redis URL")?;
        let client = Client::open(info.set_tcp_settings(TcpSettings::default().set_nodelay(true)))?;
        Ok(Self { client, url, run_id: run_id.to_owned() })
    }

    /// The host and port, which are safe to print.
    pub fn address(&self) -> String {
        self.client.get_connection_info().addr().to_string()
    }

    pub fn channel(&self, topic: Topic) -> String {
        let name = match topic {
            Topic::Coordinator => "coordinator",
            Topic::Workers => "workers",
        };
        format!("chatstorm:{}:{name}", self.run_id)
    }

    pub fn connect(&self) -> RedisResult<Connection> {
        let connection = self.client.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        Ok(connection)
    }

    pub fn explain(&self, error: &RedisError) -> String {
        let address = self.address();
        match () {
            () if error.is_timeout() => {
                format!("Redis at {address} has not answered for {} s", TIMEOUT.as_secs())
            }
            () if error.is_connection_dropped() && !error.is_connection_refusal() => {
                format!("Redis at {address} has closed the connection")
            }
            () => format!("Redis at {address}: {error}"),
        }
    }

    /// Runs `ask` on a new connection in a blocking thread. The second argument of `ask` is the
    /// Redis key of the run's plan.
    async fn ask<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&mut Connection, String) -> RedisResult<T> + Send + 'static,
    ) -> RedisResult<T> {
        let broker = self.clone();
        let plan_key = format!("chatstorm:{}:plan", self.run_id);
        let asking = tokio::task::spawn_blocking(move || ask(&mut broker.connect()?, plan_key));
        asking.await.expect("it does not panic")
    }

    fn explained<T>(&self, outcome: RedisResult<T>) -> Result<T> {
        outcome.map_err(|error| anyhow!(self.explain(&error)))
    }

    /// Waits up to `max_wait` for Redis, which may still be starting. Returns whether the run
    /// already has a coordinator.
    pub async fn reach(&self, max_wait: Duration) -> Result<bool> {
        let deadline = tokio::time::Instant::now() + max_wait;
        loop {
            let channel = self.channel(Topic::Coordinator);
            let listeners = move |redis: &mut Connection, _| {
                redis::cmd("PUBSUB").arg("NUMSUB").arg(channel).query::<(String, u64)>(redis)
            };
            match self.ask(listeners).await {
                Ok((_, listeners)) => return Ok(listeners > 0),
                Err(error)
                    if error.kind() == ErrorKind::AuthenticationFailed
                        || error.code() == Some("NOAUTH") =>
                {
                    bail!(
                        "Redis at {} refuses the login; put its password in the URL or in CHATSTORM_REDIS_PASSWORD",
                        self.address()
                    )
                }
                Err(error) if error.to_string().contains("certificate") => {
                    bail!(
                        "{}; name your own authority's certificate in SSL_CERT_FILE",
                        self.explain(&error)
                    )
                }
                Err(error) if tokio::time::Instant::now() >= deadline => {
                    bail!(self.explain(&error))
                }
                Err(_) => tokio::time::sleep(RETRY).await,
            }
        }
    }

    /// Stores the plan under a key. With its data, a plan may be too large to publish to
    /// subscribers.
    pub async fn post_plan(&self, plan: Vec<u8>) -> Result<()> {
        self.explained(self.ask(|redis, key| redis.set_ex(key, plan, PLAN_KEPT_SECONDS)).await)
    }

    pub async fn fetch_plan(&self) -> Result<Vec<u8>> {
        self.explained(self.ask(|redis, key| redis::cmd("GET").arg(key).query(redis)).await)
    }

    pub async fn remove_plan(&self) -> Result<()> {
        self.explained(self.ask(|redis, key| redis.del(key)).await).map(drop)
    }
}
