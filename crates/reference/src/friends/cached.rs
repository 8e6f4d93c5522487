//! The `cached` design: `sequential` behind an LRU cache of profiles.

use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard};

use lru::LruCache;

use super::fixture::{Population, Profile, UserId};
use super::lookup::Lookup;
use super::metrics::Metrics;
use super::sequential;

pub(crate) struct Cache {
    profiles: Mutex<LruCache<UserId, Profile>>,
    metrics: Metrics,
}

impl Cache {
    /// Makes a cache that is already full, as after a day of visits. A cold cache would make the
    /// design look worse than it is.
    pub(crate) fn warm(size: NonZeroUsize, population: &Population, metrics: Metrics) -> Self {
        let mut profiles = LruCache::new(size);
        let visits = size.get() * 2 / population.friends as usize;
        for visitor in (1..=population.users).rev().take(visits) {
            for friend in population.friends_of(visitor) {
                profiles.get_or_insert(friend, || population.profile(friend));
            }
        }
        Self { profiles: Mutex::new(profiles), metrics }
    }

    pub(crate) async fn fetch(&self, lookup: &Lookup<'_>, friends: &[UserId]) -> Vec<Profile> {
        let (mut profiles, mut misses) = (Vec::new(), Vec::new());
        for friend in friends {
            match self.profiles().get(friend) {
                Some(profile) => profiles.push(profile.clone()),
                None => misses.push(*friend),
            }
        }
        self.metrics.cache_hits.inc_by(profiles.len() as u64);
        self.metrics.cache_misses.inc_by(misses.len() as u64);
        for profile in sequential::fetch(lookup, &misses).await {
            self.profiles().put(profile.id, profile.clone());
            profiles.push(profile);
        }
        profiles
    }

    fn profiles(&self) -> MutexGuard<'_, LruCache<UserId, Profile>> {
        self.profiles.lock().expect("never poisoned")
    }
}
