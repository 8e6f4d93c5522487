//! The `count` design: one `COUNT` query for each of the user's rooms.

use rusqlite::{Connection, Result};

use super::{Candidate, Design, Queries, UserId};

pub(crate) struct Count;

impl Design for Count {
    fn rooms(&self, db: &Connection, user: UserId) -> Result<Vec<Candidate>> {
        db.all("SELECT room, NULL FROM members WHERE user = ?", [user])
    }
}
