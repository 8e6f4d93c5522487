//! A support desk's list of every room, in pages: by status, then latest post first.

mod api;
mod filesort;
mod index;
mod scores;
mod sorted_set;
mod table;

use serde::{Deserialize, Serialize};

use super::db::Db;
use super::redis_link::Link;
use super::{Answer, RoomId};
use crate::refusal::Refusal;
pub(super) use api::routes;
use scores::Scores;
use table::Table;

#[derive(Clone, Copy, Debug)]
pub enum Design {
    Index,
    Filesort,
    SortedSet,
}

pub const DESIGNS: &[(&str, Design)] =
    &[("index", Design::Index), ("filesort", Design::Filesort), ("sorted-set", Design::SortedSet)];

/// The id breaks ties, so that no room appears on two pages.
const ORDER: &str = "status, last_post DESC, id DESC";
const PREVIEW_CHARS: usize = 100;

/// The variants are in the order in which the list shows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    New,
    InProgress,
    Done,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Listing {
    pub id: RoomId,
    pub name: String,
    pub status: Status,
    /// Milliseconds since 1970.
    pub last_post: i64,
    pub preview: String,
}

/// The real servers to use in place of SQLite and of a sorted set in memory.
#[derive(Clone, Default)]
pub struct Parts {
    pub mariadb: Option<mysql_async::Opts>,
    pub redis: Option<Link>,
}

enum Order {
    Filesort,
    Index,
    SortedSet(Scores),
}

pub struct RoomList {
    table: Table,
    order: Order,
}

impl RoomList {
    /// `namespace` prefixes the name of every table or key made in `parts`. It must be only letters
    /// and digits.
    pub fn new(design: Design, db: Db, parts: Parts, namespace: &str) -> Self {
        let order = match design {
            Design::Filesort => Order::Filesort,
            Design::Index => Order::Index,
            Design::SortedSet => Order::SortedSet(Scores::new(parts.redis, namespace)),
        };
        Self { table: Table::new(db, parts.mariadb, namespace), order }
    }

    /// Copies the listings to the real servers, if any, and builds what the design needs.
    pub async fn install(&self) -> Answer<()> {
        self.table.install().await?;
        match &self.order {
            Order::Filesort => Ok(()),
            Order::Index => index::install(&self.table).await,
            Order::SortedSet(scores) => sorted_set::install(&self.table, scores).await,
        }
    }

    pub async fn page(&self, offset: u32, size: u32) -> Answer<Vec<Listing>> {
        match &self.order {
            Order::Filesort => filesort::page(&self.table, offset, size).await,
            Order::Index => index::page(&self.table, offset, size).await,
            Order::SortedSet(scores) => sorted_set::page(&self.table, scores, offset, size).await,
        }
    }

    pub async fn add(&self, room: RoomId, name: String, at: i64) -> Answer<()> {
        let values = vec![room.into(), name.into(), Status::New.into(), at.into()];
        self.change(room, "INSERT INTO {table} VALUES (?, ?, ?, ?, '')", values).await.map(drop)
    }

    /// Records a post in the room's listing. A room whose status was `done` becomes `new` again.
    pub async fn posted(&self, room: RoomId, text: &str, at: i64) -> Answer<()> {
        let sql = "UPDATE {table} SET preview = ?,
            status = CASE WHEN status = ? THEN ? ELSE status END,
            last_post = CASE WHEN last_post < ? THEN ? ELSE last_post END WHERE id = ?";
        let preview: String = text.chars().take(PREVIEW_CHARS).collect();
        let (done, new) = (Status::Done.into(), Status::New.into());
        let values = vec![preview.into(), done, new, at.into(), at.into(), room.into()];
        self.change(room, sql, values).await.map(drop)
    }

    /// Sets the room's status. If `from` is given, the room must have that status now, so that two
    /// agents cannot both take the room.
    pub async fn set_status(&self, room: RoomId, to: Status, from: Option<Status>) -> Answer<()> {
        let (lowest, highest) = (from.unwrap_or(Status::New), from.unwrap_or(Status::Done));
        let sql = "UPDATE {table} SET status = ? WHERE id = ? AND status BETWEEN ? AND ?";
        let values = vec![to.into(), room.into(), lowest.into(), highest.into()];
        if self.change(room, sql, values).await? > 0 {
            return Ok(());
        }
        self.table.row(room).await?;
        Err(Refusal::conflict(format!("room {room} no longer has that status")))
    }

    /// Removes what `install` made on the real servers.
    pub async fn clear(&self) -> anyhow::Result<()> {
        let table = self.clear_table().await;
        match &self.order {
            Order::SortedSet(scores) => table.and(scores.clear().await),
            _ => table,
        }
    }

    pub async fn clear_table(&self) -> anyhow::Result<()> {
        self.table.clear().await
    }

    /// Returns the number of rows that `sql` matched.
    async fn change(&self, room: RoomId, sql: &str, values: table::Values) -> Answer<u64> {
        let matched = self.table.execute(sql, values).await?;
        if let (Order::SortedSet(scores), 1..) = (&self.order, matched) {
            sorted_set::rescore(&self.table, scores, room).await?;
        }
        Ok(matched)
    }
}
