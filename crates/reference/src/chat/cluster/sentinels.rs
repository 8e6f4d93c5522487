//! Runs a Redis primary, its replica and three Sentinels as child processes that can be killed.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redis::{ConnectionAddr, cmd};
use url::Url;

use crate::chat::redis_link::{Address, Link};
use crate::chat::{Answer, unavailable};
use crate::child::{OwnedChild, free_ports};
use crate::refusal::Refusal;

const PRIMARY: &str = "chat";
const QUORUM: usize = 2;
/// How long the primary must be silent before a Sentinel considers it dead. A restarted Sentinel
/// will not promote a replica that has been disconnected for ten times this long.
const DOWN_AFTER_MS: u32 = 2_000;
/// Sentinel retries a failed election after twice this time.
const FAILOVER_TIMEOUT_MS: u32 = 2_000;
const START_TIMEOUT: Duration = Duration::from_secs(60);

struct Server {
    port: u16,
    /// Redis rewrites this file, so a restored Sentinel remembers its peers.
    config: PathBuf,
    flags: &'static [&'static str],
    process: Option<OwnedChild>,
}

impl Server {
    fn start(folder: &Path, port: u16, role: &str, flags: &'static [&str]) -> Result<Self> {
        let config = folder.join(format!("redis-{port}/redis.conf"));
        fs::create_dir(config.with_file_name(""))?;
        fs::write(&config, format!("bind 127.0.0.1\nport {port}\n{role}\n"))?;
        let mut server = Self { port, config, flags, process: None };
        server.spawn()?;
        Ok(server)
    }

    fn spawn(&mut self) -> Result<()> {
        let mut command = Command::new("redis-server");
        command.arg(&self.config).args(self.flags).current_dir(self.config.with_file_name(""));
        let process = OwnedChild::spawn(command.stdin(Stdio::null()).stdout(Stdio::null())).context(
            "cannot run redis-server; install it with `apt install redis-server` or `brew install redis`",
        )?;
        self.process = Some(process);
        Ok(())
    }

    fn url(&self) -> Url {
        format!("redis://127.0.0.1:{}", self.port).parse().expect("the URL is valid")
    }

    /// Whether this Sentinel knows its peers, and a replica that it could promote.
    async fn could_fail_over(&self) -> Result<bool> {
        let link = Link::new(Address::Server(self.url()));
        let ask = async |about| -> Result<Vec<HashMap<String, String>>> {
            link.query(cmd("SENTINEL").arg((about, PRIMARY))).await
        };
        let in_step = |replica: &HashMap<String, String>| {
            replica.get("master-link-status").is_some_and(|status| status == "ok")
        };
        Ok(ask("SENTINELS").await?.len() == 2 && ask("REPLICAS").await?.iter().any(in_step))
    }
}

pub(crate) struct Sentinels {
    stores: [Server; 2],
    sentinels: Vec<Server>,
}

impl Sentinels {
    /// Returns once a failover could succeed.
    pub(crate) async fn start(folder: &Path) -> Result<Self> {
        let [primary, replica, watchers @ ..] = free_ports::<5>()?;
        let store = "save \"\"\nrepl-diskless-sync-delay 0";
        let follow = format!("{store}\nreplicaof 127.0.0.1 {primary}");
        let stores = [
            Server::start(folder, primary, store, &[])?,
            Server::start(folder, replica, &follow, &[])?,
        ];
        // Wait for the replica first: a Sentinel that starts without finding it looks again only
        // after ten seconds.
        let link = Link::new(Address::Server(stores[1].url()));
        until("the Redis replica did not start", async || {
            let info: String = link.query(cmd("INFO").arg("replication")).await?;
            Ok(info.contains("master_link_status:up"))
        })
        .await?;
        let watch = format!(
            "sentinel monitor {PRIMARY} 127.0.0.1 {primary} {QUORUM}\n\
             sentinel down-after-milliseconds {PRIMARY} {DOWN_AFTER_MS}\n\
             sentinel failover-timeout {PRIMARY} {FAILOVER_TIMEOUT_MS}"
        );
        let start = |port| Server::start(folder, port, &watch, &["--sentinel"]);
        let sentinels: Vec<Server> = watchers.into_iter().map(start).collect::<Result<_>>()?;
        for sentinel in &sentinels {
            until("the Sentinels did not find each other", || sentinel.could_fail_over()).await?;
        }
        Ok(Self { stores, sentinels })
    }

    pub(crate) fn address(&self) -> Address {
        let sentinels = self.sentinels.iter().map(Server::url).collect();
        Address::Sentinels { sentinels, primary: PRIMARY.into() }
    }

    /// The settings that point a node at these Sentinels.
    pub(crate) fn settings(&self) -> [(String, String); 3] {
        let urls: Vec<String> = self.sentinels.iter().map(|server| server.url().into()).collect();
        [
            ("redis".into(), String::new()),
            ("sentinels".into(), urls.join(",")),
            ("sentinel_primary".into(), PRIMARY.into()),
        ]
    }

    pub(crate) async fn kill_primary(&mut self) -> Answer<()> {
        let client = self.address().primary().await.map_err(unavailable)?;
        let primary = client.get_connection_info().addr();
        let is_primary = |port| matches!(primary, ConnectionAddr::Tcp(_, at) if *at == port);
        kill_first(self.stores.iter_mut().filter(|store| is_primary(store.port)), "primary")
    }

    pub(crate) fn kill_one(&mut self) -> Answer<()> {
        kill_first(self.sentinels.iter_mut(), "Sentinel")
    }

    pub(crate) fn restore(&mut self) -> Result<()> {
        self.sentinels.iter_mut().filter(|it| it.process.is_none()).try_for_each(Server::spawn)
    }
}

fn kill_first<'a>(mut servers: impl Iterator<Item = &'a mut Server>, role: &str) -> Answer<()> {
    let killed = servers.find_map(|server| server.process.take());
    killed.map(drop).ok_or_else(|| Refusal::conflict(format!("no {role} is running")))
}

async fn until(otherwise: &str, holds: impl AsyncFn() -> Result<bool>) -> Result<()> {
    let deadline = tokio::time::Instant::now() + START_TIMEOUT;
    while !holds().await.unwrap_or(false) {
        ensure!(tokio::time::Instant::now() < deadline, "{otherwise} in {START_TIMEOUT:?}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}
