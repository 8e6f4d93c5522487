//! A company's chat: rooms, posts, polls, likes, unread badges, a room list, search and uploads.

mod access;
mod backplane;
mod cluster;
mod config;
mod counters;
pub mod db;
pub mod event;
mod feed;
pub mod fixture;
mod hub;
pub mod likes;
mod messages;
mod node;
mod polls;
pub mod redis_link;
mod restart;
pub mod room_list;
mod rooms;
mod search;
mod seeded;
mod socket;
pub mod unread;
mod uploads;
mod user;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::http::StatusCode;

use super::Service;
use super::host::Host;
use super::refusal::Refusal;
use super::wire::Wire;
use backplane::Backplane;
pub(super) use config::Config;
use db::Db;
use event::Event;
use redis_link::Link;
use room_list::RoomList;

pub type UserId = u32;
pub type RoomId = u32;
pub type MessageId = u32;
pub type PollId = u32;

type Answer<T> = Result<T, Refusal>;
type Shared = Arc<Chat>;

/// What the nodes of one process share.
struct Chat {
    config: Config,
    db: Db,
    backplane: Backplane,
    room_list: RoomList,
    search: Option<search::Search>,
    files: Arc<dyn object_store::ObjectStore>,
    poll_timers: polls::Timers,
    restarts: restart::Restarts,
    counters: counters::Counters,
}

impl Chat {
    /// Opens the stores of the run whose files are in `folder`.
    fn open(config: Config, folder: &Path) -> Result<Shared> {
        // The folder's name is random, so using it as a namespace separates runs that share a Redis
        // or a MariaDB.
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let namespace: String = name.chars().filter(char::is_ascii_alphanumeric).collect();
        let db =
            Db::open(&folder.join(db::FILE), config.db_pool, Wire::new(config.db_round_trip)?)?;
        let redis = config.redis.clone().map(Link::new);
        let parts = room_list::Parts { mariadb: config.mariadb.clone(), redis: redis.clone() };
        let open_search =
            |design| search::Search::open(design, &config.shape, config.search_refresh, folder);
        Ok(Arc::new(Self {
            backplane: Backplane::new(redis, &namespace),
            room_list: RoomList::new(config.room_list, db.clone(), parts, &namespace),
            search: config.search.map(open_search).transpose()?,
            files: uploads::open_store(config.s3.as_ref(), folder, &namespace)?,
            poll_timers: polls::Timers::default(),
            restarts: restart::Restarts::default(),
            counters: counters::Counters::default(),
            db,
            config,
        }))
    }

    /// Builds the tables and indexes that the chosen designs need, and checks that every store
    /// responds.
    async fn install(&self) -> Result<()> {
        let unread = self.config.unread;
        self.backplane.read_after(event::Cursor::default()).await?;
        self.db.write(|db| Ok(unread.install(db)?)).await.map_err(Refusal::into_error)?;
        self.room_list.install().await.map_err(Refusal::into_error)?;
        uploads::probe(&*self.files).await
    }

    /// Removes what the run put in stores that outlive it.
    async fn clear(&self) -> Result<()> {
        if let Some(search) = &self.search {
            search.stop()?;
        }
        let files = uploads::clear(&*self.files).await;
        // A Redis that this service started needs no cleaning, and may have been killed already.
        if self.config.own_sentinels {
            return files.and(self.room_list.clear_table().await);
        }
        files.and(self.room_list.clear().await).and(self.backplane.clear().await)
    }

    async fn publish(&self, event: Event) -> Answer<()> {
        self.backplane.append(event).await.map_err(unavailable)
    }
}

impl Service for Config {
    fn run(self: Box<Self>, host: Host) -> Result<()> {
        if let Some(child_node) = self.child_node.clone() {
            let serve = async {
                cluster::serve_child_node(
                    &child_node,
                    &Chat::open(*self, &child_node.folder)?,
                    host,
                )
                .await
            };
            return node::event_loop()?.block_on(serve);
        }
        let folder = tempfile::Builder::new().prefix("chatstorm-").rand_bytes(10).tempdir();
        let folder = folder.context("cannot make a temporary folder; check TMPDIR")?;
        super::fixture::copy(&self.shape.folder()?, folder.path())?;
        node::event_loop()?.block_on(lead(*self, folder.path(), host))
    }
}

/// Sets up the stores, runs the nodes, and cleans the stores afterwards.
async fn lead(mut config: Config, folder: &Path, host: Host<'_>) -> Result<()> {
    let mut sentinels = None;
    if config.own_sentinels {
        config.redis = Some(sentinels.insert(cluster::Sentinels::start(folder).await?).address());
    }
    if config.runs_processes() {
        // Each node process keeps its own search index, so the supervisor needs none.
        config.search = None;
    }
    let chat = Chat::open(config, folder)?;
    let serve = async {
        chat.install().await?;
        if chat.config.runs_processes() {
            cluster::supervise(&chat.config, folder, sentinels, host).await
        } else {
            node::serve_as_threads(&chat, host).await
        }
    };
    let served = serve.await;
    served.and(chat.clear().await)
}

fn unavailable(error: anyhow::Error) -> Refusal {
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}"))
}

fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
