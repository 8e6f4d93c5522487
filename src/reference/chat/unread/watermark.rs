//! A `COUNT` only where the room's last message is not the user's last read.

use rusqlite::{Connection, Result};

use super::{Candidate, Design, Queries, UserId};

pub struct Watermark;

impl Design for Watermark {
    fn rooms(&self, db: &Connection, user: UserId) -> Result<Vec<Candidate>> {
        let behind = "SELECT room, NULL FROM members JOIN rooms ON rooms.id = room
            WHERE user = ? AND last_read < last_message";
        db.all(behind, [user])
    }
}
