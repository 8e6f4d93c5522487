//! The `cache` design: each user's badges are kept for a time, in front of `count`.
//!
//! A user's own reading updates the entry. Other people's posts do not, since that would be a write
//! for each member, as in `summary`. So a badge can be too low until its entry expires.
//!
//! The cache is a table, which all nodes share and which outlives a restart, as a separate store
//! would.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use rusqlite::{Connection, Result};

use super::count::Count;
use super::{Answer, Badges, Candidate, Db, Design, Queries, RoomId, UserId, count_unread};
use crate::chat::now_ms;

pub(crate) struct Cache;

impl Design for Cache {
    fn rooms(&self, db: &Connection, user: UserId) -> Result<Vec<Candidate>> {
        Count.rooms(db, user)
    }

    fn is_cached(&self) -> bool {
        true
    }

    /// Starts with an entry for everyone. A cold cache would only be `count`.
    fn install(&self, db: &Connection) -> Result<()> {
        db.execute_batch(
            "CREATE TABLE unread_cache (
                user INTEGER PRIMARY KEY, counted_at INTEGER NOT NULL, badges TEXT NOT NULL
            )",
        )?;
        let warm = "INSERT INTO unread_cache SELECT user, ?, json_group_object(CAST(room AS TEXT),
            (SELECT count(*) FROM messages WHERE messages.room = members.room AND id > last_read))
            FROM members GROUP BY user";
        db.run(warm, [now_ms()]).map(drop)
    }

    fn moved(&self, db: &Connection, user: UserId, room: RoomId) -> Result<()> {
        let sql = "UPDATE unread_cache SET badges = json_set(badges, ?, ?) WHERE user = ?";
        db.run(sql, (format!("$.\"{room}\""), count_unread(db, user, room)?, user)).map(drop)
    }
}

/// The user's entry if it is younger than `ttl`. Otherwise counts afresh, and keeps the result.
pub(super) async fn badges(
    db: &Db,
    user: UserId,
    ttl: Duration,
    queries: &Counter,
) -> Answer<Badges> {
    let now = now_ms();
    let expired = now.saturating_sub(ttl.as_millis().try_into().unwrap_or(i64::MAX));
    let sql = "SELECT badges FROM unread_cache WHERE user = ? AND counted_at > ?";
    queries.inc();
    if let Some((entry,)) =
        db.read(move |db| Ok(db.first::<(String,)>(sql, (user, expired))?)).await?
    {
        let mut badges: Badges = serde_json::from_str(&entry)?;
        badges.retain(|_, unread| *unread > 0);
        return Ok(badges);
    }
    let badges = super::badges(&Cache, db, user, queries).await?;
    let entry = (user, now, serde_json::to_string(&badges)?);
    queries.inc();
    db.write(|db| Ok(db.run("REPLACE INTO unread_cache VALUES (?, ?, ?)", entry)?)).await?;
    Ok(badges)
}
