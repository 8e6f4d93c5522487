//! `friends`: shows a user's friends, whose rows live in databases sharded by user id.

mod api;
mod cached;
mod fixture;
mod grouped;
mod link;
mod lookup;
mod mariadb;
mod metrics;
mod parallel;
mod sequential;
mod shards;
mod sqlite;

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Result, ensure};

use self::fixture::{Population, Profile, UserId};
use self::lookup::Lookup;
use self::metrics::Metrics;
use self::shards::Shards;
use super::Service;
use super::host::Host;
use super::metrics::LoopLag;
use super::settings::Settings;
use super::wire;

#[derive(Clone, Copy)]
enum Choice {
    Sequential,
    Grouped,
    Parallel,
    Cached,
}

const DESIGNS: [(&str, Choice); 4] = [
    ("sequential", Choice::Sequential),
    ("grouped", Choice::Grouped),
    ("parallel", Choice::Parallel),
    ("cached", Choice::Cached),
];

pub struct Config {
    design: Choice,
    population: Population,
    shards: usize,
    pool: usize,
    cache: NonZeroUsize,
    delay: Duration,
    mariadb: Option<url::Url>,
}

enum Design {
    Sequential,
    Grouped,
    Parallel(parallel::Pool),
    Cached(cached::Cache),
}

struct Friends {
    design: Design,
    population: Population,
    shards: Shards,
    metrics: Metrics,
}

impl Config {
    pub fn read(settings: &mut Settings) -> Result<Self> {
        let mut population = Population::described();
        population.users = settings.number("users", population.users, 2..=100_000_000)?;
        population.friends = settings.number("friends", population.friends, 1..=5000)?;
        ensure!(population.friends < population.users, "`users` must be above `friends`");
        let delay = wire::read_delay(settings, "delay", Duration::from_millis(1))?;
        let pool = match settings.text("pool") {
            Some("cores") => std::thread::available_parallelism()?.get(),
            _ => settings.number("pool", 64, 1..=10_000)?,
        };
        Ok(Self {
            design: settings.choice("design", &DESIGNS)?,
            shards: settings.number("shards", 8, 1..=1024)?,
            cache: settings.number::<usize>("cache", 10_000, 1..=10_000_000)?.try_into()?,
            mariadb: settings.url("mariadb", &["mysql"])?,
            population,
            pool,
            delay,
        })
    }
}

impl Service for Config {
    fn run(self: Box<Self>, host: Host) -> Result<()> {
        tokio::runtime::Runtime::new()?.block_on(async {
            let metrics = Metrics::default();
            let shards = Shards::start(&self, metrics.clone()).await?;
            let design = match self.design {
                Choice::Sequential => Design::Sequential,
                Choice::Grouped => Design::Grouped,
                Choice::Parallel => Design::Parallel(parallel::Pool::new(self.pool)),
                Choice::Cached => Design::Cached(cached::Cache::warm(
                    self.cache,
                    &self.population,
                    metrics.clone(),
                )),
            };
            let scraped =
                super::metrics::router(metrics.registry(self.delay), LoopLag::default().watch());
            let service = Friends { design, population: self.population, shards, metrics };
            host.serve(api::router(service).merge(scraped)).await
        })
    }
}

impl Friends {
    /// Returns the friends' profiles in any order, leaving out those whose shard is down.
    async fn fetch(&self, friends: &[UserId]) -> Vec<Profile> {
        let lookup = Lookup::new(&self.shards, &self.metrics);
        match &self.design {
            Design::Sequential => sequential::fetch(&lookup, friends).await,
            Design::Grouped => grouped::fetch(&lookup, friends).await,
            Design::Parallel(pool) => pool.fetch(&lookup, friends).await,
            Design::Cached(cache) => cache.fetch(&lookup, friends).await,
        }
    }
}
