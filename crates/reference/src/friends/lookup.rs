//! The queries for one friend list. It counts those that overlap, which shows without a clock
//! whether a design really waits for several shards at once.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::fixture::{Profile, UserId};
use super::metrics::Metrics;
use super::shards::Shards;

pub(crate) struct Lookup<'a> {
    shards: &'a Shards,
    metrics: &'a Metrics,
    in_flight: AtomicUsize,
}

impl<'a> Lookup<'a> {
    pub(crate) fn new(shards: &'a Shards, metrics: &'a Metrics) -> Self {
        Self { shards, metrics, in_flight: AtomicUsize::new(0) }
    }

    pub(crate) fn shard_of(&self, user: UserId) -> usize {
        user as usize % self.shards.count()
    }

    pub(crate) fn group(&self, users: &[UserId]) -> BTreeMap<usize, Vec<UserId>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        users.iter().for_each(|user| groups.entry(self.shard_of(*user)).or_default().push(*user));
        groups
    }

    /// As [`Shards::query`].
    pub(crate) async fn query(&self, shard: usize, users: &[UserId]) -> Vec<Profile> {
        if self.in_flight.fetch_add(1, Relaxed) > 0 {
            self.metrics.overlapping_queries.inc();
        }
        let profiles = self.shards.query(shard, users).await;
        self.in_flight.fetch_sub(1, Relaxed);
        profiles
    }
}
