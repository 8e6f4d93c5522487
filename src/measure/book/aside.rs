//! Unacknowledged stamps that matter only if their connection drops, in as few bytes as can be.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::{MAX_OPEN, WINDOW_US};
use crate::measure::{Published, Stamp};

#[derive(Default)]
pub struct Aside {
    /// Each with its place among all stamps.
    by_connection: FxHashMap<u64, VecDeque<(Stamp, u64)>>,
    count: usize,
}

impl Aside {
    pub fn add(&mut self, published: &Published, order: u64) {
        if let Some(connection) = published.unacknowledged_on {
            self.by_connection.entry(connection).or_default().push_back((published.stamp, order));
            self.count += 1;
        }
    }

    pub fn take(&mut self, connection: u64) -> VecDeque<(Stamp, u64)> {
        let stamps = self.by_connection.remove(&connection).unwrap_or_default();
        self.count -= stamps.len();
        stamps
    }

    pub fn connections(&self) -> impl Iterator<Item = u64> {
        self.by_connection.keys().copied()
    }

    pub fn tidy(&mut self, now_us: u64) {
        if self.count < MAX_OPEN {
            return;
        }
        self.by_connection.retain(|_, stamps| {
            while stamps.pop_front_if(|(stamp, _)| stamp.due_us + WINDOW_US <= now_us).is_some() {
                self.count -= 1;
            }
            !stamps.is_empty()
        });
    }
}
