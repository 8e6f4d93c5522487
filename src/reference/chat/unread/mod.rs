//! Unread badges: for each of a user's rooms, how many messages follow the last one read. Every
//! design is exact.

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

use super::db::Queries;
use super::rooms::require_user;
use super::user::User;
use super::{Answer, MessageId, RoomId, Shared, UserId};

pub const DESIGNS: &[(&str, &dyn Design)] = &[
    ("watermark", &watermark::Watermark),
    ("count", &count::Count),
    ("summary", &summary::Summary),
];

/// Only the rooms that have something unread.
pub type Badges = BTreeMap<RoomId, u32>;

/// The hooks run in the transaction of the change that they follow.
pub trait Design: Send + Sync {
    /// Adds each query that it runs to `queries`.
    fn badges(&self, db: &Connection, user: UserId, queries: &Counter) -> Result<Badges>;

    fn install(&self, _db: &Connection) -> Result<()> {
        Ok(())
    }

    fn posted(&self, _db: &Connection, _room: RoomId) -> Result<()> {
        Ok(())
    }

    fn deleted(&self, _db: &Connection, _room: RoomId, _message: MessageId) -> Result<()> {
        Ok(())
    }

    /// The user has read, joined or left the room.
    fn moved(&self, _db: &Connection, _user: UserId, _room: RoomId) -> Result<()> {
        Ok(())
    }
}

/// Runs `rooms_sql` for a user's `(room, last_read)` pairs, then one `COUNT` for each.
fn count_each(db: &Connection, rooms_sql: &str, user: UserId, queries: &Counter) -> Result<Badges> {
    queries.inc();
    let rooms: Vec<(RoomId, MessageId)> = db.all(rooms_sql, [user])?;
    let mut count = db.prepare_cached("SELECT count(*) FROM messages WHERE room = ? AND id > ?")?;
    let mut badges = Badges::new();
    for (room, last_read) in rooms {
        queries.inc();
        let unread = count.query_row([room, last_read], |row| row.get(0))?;
        if unread > 0 {
            badges.insert(room, unread);
        }
    }
    Ok(badges)
}

pub(super) fn routes() -> Router<Shared> {
    Router::new().route("/badges", get(show))
}

async fn show(State(chat): State<Shared>, User(user): User) -> Answer<Json<Value>> {
    let (design, queries) = (chat.config.unread, chat.counters.unread_queries.clone());
    let count = move |db: &Connection| {
        require_user(db, user)?;
        Ok(design.badges(db, user, &queries)?)
    };
    Ok(Json(json!({ "unread": chat.db.read(count).await? })))
}
