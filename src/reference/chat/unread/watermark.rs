//! A `COUNT` only where the room's last message is not the user's last read.

use prometheus_client::metrics::counter::Counter;
use rusqlite::{Connection, Result};

use super::{Badges, Design, UserId, count_each};

pub struct Watermark;

impl Design for Watermark {
    fn badges(&self, db: &Connection, user: UserId, queries: &Counter) -> Result<Badges> {
        let behind = "SELECT room, last_read FROM members JOIN rooms ON rooms.id = room
            WHERE user = ? AND last_read < last_message";
        count_each(db, behind, user, queries)
    }
}
