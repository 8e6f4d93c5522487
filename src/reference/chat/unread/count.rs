//! One `COUNT` for each of the user's rooms.

use prometheus_client::metrics::counter::Counter;
use rusqlite::{Connection, Result};

use super::{Badges, Design, UserId, count_each};

pub struct Count;

impl Design for Count {
    fn badges(&self, db: &Connection, user: UserId, queries: &Counter) -> Result<Badges> {
        count_each(db, "SELECT room, last_read FROM members WHERE user = ?", user, queries)
    }
}
