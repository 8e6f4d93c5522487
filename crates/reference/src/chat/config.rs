//! The chat service's settings.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use url::Url;

use super::fixture::Shape;
use super::redis_link::Address;
use super::{db, likes, polls, room_list, search, unread, uploads};
use crate::settings::Settings;
use crate::wire;

#[derive(Clone)]
pub(crate) struct Config {
    pub shape: Shape,
    pub polls: polls::Design,
    pub poll_batch: Duration,
    pub likes: likes::Design,
    pub unread: &'static dyn unread::Design,
    pub unread_ttl: Duration,
    pub room_list: room_list::Design,
    pub search: Option<search::Design>,
    pub search_refresh: Duration,
    pub uploads: uploads::Design,
    pub max_upload: u64,
    pub db_round_trip: Duration,
    pub db_pool: usize,
    pub nodes: usize,
    pub redis: Option<Address>,
    /// Whether the service starts its own Redis and Sentinels. If so, `redis` is then set to their
    /// address.
    pub own_sentinels: bool,
    pub mariadb: Option<mysql_async::Opts>,
    pub s3: Option<Url>,
    /// Set only in a node that a supervisor started as a child process.
    pub child_node: Option<ChildNode>,
    /// The settings as they were given, which a supervisor passes on to its nodes.
    pub given: Vec<(String, String)>,
}

/// What a supervisor tells a node that it starts as a child process, in the `member_*` settings.
#[derive(Clone)]
pub(crate) struct ChildNode {
    /// The supervisor's private port.
    pub supervisor: u16,
    pub index: usize,
    pub folder: PathBuf,
}

impl ChildNode {
    pub(crate) fn settings(&self) -> [(String, String); 3] {
        [
            ("member_supervisor".into(), self.supervisor.to_string()),
            ("member_index".into(), self.index.to_string()),
            ("member_folder".into(), self.folder.display().to_string()),
        ]
    }
}

impl Config {
    pub(crate) fn read(settings: &mut Settings) -> Result<Self> {
        let own_sentinels = settings.text("redis") == Some("sentinel");
        Ok(Self {
            shape: Shape::read(settings)?,
            polls: settings.choice("polls", polls::DESIGNS)?,
            poll_batch: settings.duration("poll_batch", Duration::from_secs(3))?,
            likes: settings.choice("likes", likes::DESIGNS)?,
            unread: settings.choice("unread", unread::DESIGNS)?,
            unread_ttl: settings.duration("unread_ttl", Duration::from_secs(300))?,
            room_list: settings.choice("room_list", room_list::DESIGNS)?,
            search: settings.choice("search", search::DESIGNS)?,
            search_refresh: settings.duration("search_refresh", Duration::from_secs(1))?,
            uploads: settings.choice("uploads", uploads::DESIGNS)?,
            max_upload: settings.number("max_upload", 1 << 30, 0..=1 << 35)?,
            db_round_trip: wire::read_delay(settings, "db_round_trip", Duration::ZERO)?,
            db_pool: settings.number("db_pool", db::POOL, 1..=10_000)?,
            nodes: settings.number("nodes", 1, 1..=64)?,
            redis: read_redis(settings, own_sentinels)?,
            own_sentinels,
            mariadb: settings.url("mariadb", &["mysql"])?.map(mariadb_options).transpose()?,
            s3: settings.url("s3", &["http", "https"])?.map(with_bucket).transpose()?,
            child_node: read_child_node(settings)?,
            given: settings.given(),
        })
    }

    /// Whether the nodes are separate processes. That needs Redis to carry messages between them,
    /// so without Redis they are threads.
    pub(crate) fn runs_processes(&self) -> bool {
        self.own_sentinels || (self.redis.is_some() && self.nodes > 1)
    }
}

fn read_redis(settings: &mut Settings, own_sentinels: bool) -> Result<Option<Address>> {
    let server = if own_sentinels { None } else { settings.url("redis", &["redis"])? };
    let primary = settings.text("sentinel_primary").unwrap_or("mymaster").to_owned();
    let Some(sentinels) = settings.text("sentinels") else {
        return Ok(server.map(Address::Server));
    };
    ensure!(server.is_none() && !own_sentinels, "give `redis` or `sentinels`, not both");
    let parse = |url: &str| Url::parse(url.trim()).ok().filter(|url| url.scheme() == "redis");
    let sentinels = sentinels.split(',').map(parse).collect::<Option<_>>();
    let sentinels = sentinels.context("`sentinels` must be redis:// URLs with commas between")?;
    Ok(Some(Address::Sentinels { sentinels, primary }))
}

fn mariadb_options(url: Url) -> Result<mysql_async::Opts> {
    let options = mysql_async::Opts::from_url(url.as_str()).context("bad `mariadb` URL")?;
    ensure!(options.db_name().is_some(), "`mariadb` must name a database: mysql://HOST/DATABASE");
    // A reset would discard the connection's prepared statements after every query.
    let pool = options.pool_opts().clone().with_reset_connection(false);
    Ok(mysql_async::OptsBuilder::from_opts(options).prefer_socket(false).pool_opts(pool).into())
}

fn with_bucket(url: Url) -> Result<Url> {
    let complete = url.password().is_some() && !url.path().trim_matches('/').is_empty();
    ensure!(complete, "`s3` needs credentials and a bucket: http://KEY:SECRET@HOST:PORT/BUCKET");
    Ok(url)
}

fn read_child_node(settings: &mut Settings) -> Result<Option<ChildNode>> {
    let supervisor = settings.number("member_supervisor", 0, 0..=u16::MAX)?;
    let index = settings.number("member_index", 0, 0..=63)?;
    let folder = settings.text("member_folder").map(PathBuf::from);
    Ok(folder.map(|folder| ChildNode { supervisor, index, folder }))
}
