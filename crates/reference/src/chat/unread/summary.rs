//! The `summary` design: a table of counts. Reading takes one query, but every post writes a row
//! for each member.

use rusqlite::{Connection, Result};

use super::{Candidate, Design, MessageId, Queries, RoomId, UserId};

pub(crate) struct Summary;

const RECOUNT: &str = "INSERT INTO unread_counts SELECT user, room,
    (SELECT count(*) FROM messages WHERE messages.room = members.room AND id > last_read)
    FROM members";

impl Design for Summary {
    fn rooms(&self, db: &Connection, user: UserId) -> Result<Vec<Candidate>> {
        let sql = "SELECT room, unread FROM unread_counts WHERE user = ? AND unread > 0";
        db.all(sql, [user])
    }

    fn install(&self, db: &Connection) -> Result<()> {
        db.execute_batch(&format!(
            "CREATE TABLE unread_counts (
                user INTEGER, room INTEGER, unread INTEGER NOT NULL, PRIMARY KEY (user, room)
            ) WITHOUT ROWID;
            {RECOUNT};
            CREATE INDEX unread_counts_by_room ON unread_counts (room);"
        ))
    }

    fn posted(&self, db: &Connection, room: RoomId) -> Result<()> {
        db.run("UPDATE unread_counts SET unread = unread + 1 WHERE room = ?", [room]).map(drop)
    }

    fn deleted(&self, db: &Connection, room: RoomId, message: MessageId) -> Result<()> {
        let sql = "UPDATE unread_counts SET unread = unread - 1 WHERE room = ?1
            AND user IN (SELECT user FROM members WHERE room = ?1 AND last_read < ?2)";
        db.run(sql, [room, message]).map(drop)
    }

    fn moved(&self, db: &Connection, user: UserId, room: RoomId) -> Result<()> {
        db.run("DELETE FROM unread_counts WHERE user = ? AND room = ?", [user, room])?;
        db.run(&format!("{RECOUNT} WHERE user = ? AND room = ?"), [user, room]).map(drop)
    }
}
