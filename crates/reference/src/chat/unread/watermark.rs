//! The `watermark` design: runs a `COUNT` only for rooms whose last message the user has not read.

use rusqlite::{Connection, Result};

use super::{Candidate, Design, Queries, UserId};

pub(crate) struct Watermark;

impl Design for Watermark {
    fn rooms(&self, db: &Connection, user: UserId) -> Result<Vec<Candidate>> {
        let behind = "SELECT room, NULL FROM members JOIN rooms ON rooms.id = room
            WHERE user = ? AND last_read < last_message";
        db.all(behind, [user])
    }
}
