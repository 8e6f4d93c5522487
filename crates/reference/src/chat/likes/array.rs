//! A message's likes as they are stored: an array of user ids, which are strings.

use rusqlite::{Connection, Result};

use crate::chat::db::Queries;
use crate::chat::{MessageId, UserId};

/// The most likes that seeding gives a message.
pub(crate) const MAX_SEEDED: u32 = 1_000_000;

/// How a user appears in the array: 24 hexadecimal digits, as a document store's ids are.
pub fn id_of(user: UserId) -> String {
    format!("{:016x}{user:08x}", (u64::from(user) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

pub(crate) fn length(db: &Connection, message: MessageId) -> Result<u32> {
    let sql = "SELECT coalesce(max(position), 0) FROM likes WHERE message = ?";
    db.prepare_cached(sql)?.query_row([message], |row| row.get(0))
}

/// Adds a like from each of `users`, and returns how many the message now has.
pub(crate) fn append(
    db: &Connection,
    message: MessageId,
    users: impl IntoIterator<Item = UserId>,
) -> Result<u32> {
    let mut length = length(db, message)?;
    for user in users {
        length += 1;
        db.run("INSERT INTO likes VALUES (?, ?, ?)", (message, length, id_of(user)))?;
    }
    Ok(length)
}

/// Adds `count` likes, from each of the company's `users` in turn.
pub(crate) fn seed(db: &Connection, message: MessageId, count: u32, users: u32) -> Result<u32> {
    append(db, message, (0..users).cycle().take(count as usize))
}

/// The array as it was when it had `length` likes.
pub(crate) fn first(db: &Connection, message: MessageId, length: u32) -> Result<Vec<String>> {
    let sql = "SELECT user FROM likes WHERE message = ? AND position <= ? ORDER BY position";
    db.prepare_cached(sql)?.query_map([message, length], |row| row.get(0))?.collect()
}
