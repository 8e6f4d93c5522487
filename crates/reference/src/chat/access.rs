//! Checks that a user exists, and that a user belongs to a room.

use rusqlite::Connection;

use super::db::Queries;
use super::{Answer, RoomId, UserId};
use crate::refusal::Refusal;

pub(crate) fn require_user(db: &Connection, user: UserId) -> Answer<()> {
    let found: Option<(u8,)> = db.first("SELECT 1 FROM users WHERE id = ?", [user])?;
    found.map(drop).ok_or_else(|| no_user(user))
}

pub(crate) fn no_user(user: UserId) -> Refusal {
    Refusal::not_found(format!("no user {user}; raise `users`"))
}

pub(crate) fn require_member(db: &Connection, user: UserId, room: RoomId) -> Answer<()> {
    let sql = "SELECT 1 FROM members WHERE user = ? AND room = ?";
    let found: Option<(u8,)> = db.first(sql, [user, room])?;
    found.map(drop).ok_or_else(|| Refusal::forbidden(format!("user {user} is not in room {room}")))
}
