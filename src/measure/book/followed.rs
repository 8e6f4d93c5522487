//! The few stamps that a report names one by one.

use std::cmp::Reverse;

use super::{Book, Open};
use crate::measure::Stamp;
use crate::result::Traces;

/// How many of the listeners that a stamp never reached are named.
const MOST_RECEIVERS: usize = 5;

#[derive(Clone)]
pub struct Followed {
    pub stamp: Stamp,
    pub audience: u32,
    pub missing: u64,
    /// Its last receiver, or some of the listeners that it never reached.
    pub receivers: Vec<u32>,
    /// Until its last receiver had it.
    pub latency_us: Option<u64>,
}

impl Open {
    fn latency_us(&self) -> Option<u64> {
        self.seen.filter(|seen| seen.deliveries > 0).map(|seen| seen.last_us)
    }

    fn followed(&self, receivers: Vec<u32>) -> Followed {
        Followed {
            stamp: self.published.stamp,
            audience: self.published.audience,
            missing: self.missing(),
            receivers,
            latency_us: self.latency_us(),
        }
    }
}

#[derive(Clone, Default)]
pub struct Slowest {
    /// Slowest first.
    kept: Vec<Followed>,
    warmup_us: u64,
}

impl Slowest {
    pub(super) fn offer(&mut self, open: &Open) {
        let place = self.kept.partition_point(|kept| kept.latency_us >= open.latency_us());
        if place < Traces::MOST
            && let Some(seen) = open.seen.filter(|seen| seen.deliveries > 0)
            && open.published.stamp.due_us + seen.last_us >= self.warmup_us
        {
            self.kept.insert(place, open.followed(vec![seen.last_receiver]));
            self.kept.truncate(Traces::MOST);
        }
    }
}

impl Book {
    /// Leaves out of [`Self::slowest`] the stamps that last arrive before this time.
    pub fn after_warmup(mut self, warmup_us: u64) -> Self {
        self.slowest.warmup_us = warmup_us;
        self
    }

    pub fn slowest(&self) -> Vec<Followed> {
        let mut slowest = self.slowest.clone();
        self.open.values().for_each(|open| slowest.offer(open));
        slowest.kept.sort_by_key(|it| (Reverse(it.latency_us), it.stamp.due_us));
        slowest.kept
    }

    /// The earliest stamps due before `until_us` that some listener never had.
    pub fn first_lost(&self, until_us: u64) -> Vec<Followed> {
        let is_lost = |it: &&Open| {
            it.missing() > 0 && it.published.stamp.due_us < until_us && !self.is_unconfirmed(it)
        };
        let mut lost: Vec<&Open> = self.open.values().filter(is_lost).collect();
        lost.sort_by_key(|it| (it.published.stamp.due_us, it.order));
        let named = |open: &&Open| {
            open.followed(
                self.missed_by.get(&open.published.stamp.key()).cloned().unwrap_or_default(),
            )
        };
        lost.iter().take(Traces::MOST).map(named).collect()
    }

    pub(super) fn note_missed(&mut self, key: u64, user: u32) {
        let users = self.missed_by.entry(key).or_default();
        if users.len() < MOST_RECEIVERS {
            users.push(user);
        }
    }
}
