//! Unread badges: for each of a user's rooms, how many messages follow the last one read. Every
//! design but `cache` is exact.

mod cache;
mod count;
#[cfg(test)]
mod oracle;
mod summary;
mod watermark;

use std::collections::BTreeMap;

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use prometheus_client::metrics::counter::Counter;
use rusqlite::{Connection, Result};
use serde_json::{Value, json};

use super::access::require_user;
use super::db::{Db, Queries};
use super::user::User;
use super::{Answer, MessageId, RoomId, Shared, UserId};

pub const DESIGNS: &[(&str, &dyn Design)] = &[
    ("watermark", &watermark::Watermark),
    ("count", &count::Count),
    ("summary", &summary::Summary),
    ("cache", &cache::Cache),
];

/// The unread count of each room. Rooms with nothing unread are left out.
pub type Badges = BTreeMap<RoomId, u32>;

/// A room, and its badge if the design knows it without a `COUNT`.
type Candidate = (RoomId, Option<u32>);

/// A way of computing badges. `posted`, `deleted` and `moved` run inside the transaction that makes
/// the change.
pub trait Design: Send + Sync {
    /// The user's rooms that may have something unread, in one query.
    fn rooms(&self, db: &Connection, user: UserId) -> Result<Vec<Candidate>>;

    /// Whether a cache stands in front of the queries.
    fn is_cached(&self) -> bool {
        false
    }

    fn install(&self, _db: &Connection) -> Result<()> {
        Ok(())
    }

    fn posted(&self, _db: &Connection, _room: RoomId) -> Result<()> {
        Ok(())
    }

    fn deleted(&self, _db: &Connection, _room: RoomId, _message: MessageId) -> Result<()> {
        Ok(())
    }

    /// Called after the user has read, joined or left the room.
    fn moved(&self, _db: &Connection, _user: UserId, _room: RoomId) -> Result<()> {
        Ok(())
    }
}

/// Computes a user's badges. Each query makes its own round trip to the database.
pub async fn badges(
    design: &'static dyn Design,
    db: &Db,
    user: UserId,
    queries: &Counter,
) -> Answer<Badges> {
    queries.inc();
    let rooms = db.read(move |db| require_user(db, user).and(Ok(design.rooms(db, user)?))).await?;
    let mut badges = Badges::new();
    for (room, known) in rooms {
        let unread = match known {
            Some(unread) => unread,
            None => {
                queries.inc();
                db.read(move |db| Ok(count_unread(db, user, room)?)).await?
            }
        };
        if unread > 0 {
            badges.insert(room, unread);
        }
    }
    Ok(badges)
}

fn count_unread(db: &Connection, user: UserId, room: RoomId) -> Result<u32> {
    let sql = "SELECT count(*) FROM messages
        WHERE room = ?2 AND id > (SELECT last_read FROM members WHERE user = ?1 AND room = ?2)";
    db.prepare_cached(sql)?.query_row([user, room], |row| row.get(0))
}

pub(super) fn routes() -> Router<Shared> {
    Router::new().route("/badges", get(show))
}

async fn show(State(chat): State<Shared>, User(user): User) -> Answer<Json<Value>> {
    let (design, queries) = (chat.config.unread, &chat.counters.unread_queries);
    let unread = if design.is_cached() {
        cache::badges(&chat.db, user, chat.config.unread_ttl, queries).await?
    } else {
        badges(design, &chat.db, user, queries).await?
    };
    let (rooms, counts): (Vec<RoomId>, Vec<u32>) = unread.iter().unzip();
    Ok(Json(json!({ "unread": unread, "rooms": rooms, "counts": counts })))
}
