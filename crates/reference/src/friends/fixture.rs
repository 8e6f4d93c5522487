//! The users described by `fixtures/friends.json`. Each profile and friend list is computed from
//! the seed and the user's id.

use indexmap::IndexSet;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::Zipf;
use serde::{Deserialize, Serialize};

const DESCRIPTION: &str = include_str!("../../fixtures/friends.json");

pub(crate) type UserId = u32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Profile {
    pub id: UserId,
    pub name: String,
    pub status: String,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Population {
    /// User ids start at 1.
    pub users: u32,
    pub friends: u32,
    seed: u64,
    popularity_skew: f64,
    given_names: Vec<String>,
    family_names: Vec<String>,
    statuses: Vec<String>,
}

impl Population {
    pub(crate) fn described() -> Self {
        serde_json::from_str(DESCRIPTION).expect("the bundled description is valid")
    }

    /// Everything that the profiles depend on, for use as a cache key.
    pub(crate) fn identity(&self) -> impl std::hash::Hash {
        (DESCRIPTION, include_str!("fixture.rs"), self.users)
    }

    /// Returns distinct friends, never including `user`. There must be more users than friends, or
    /// this never ends.
    pub(crate) fn friends_of(&self, user: UserId) -> Vec<UserId> {
        let popularity =
            Zipf::new(self.users.into(), self.popularity_skew).expect("there are users");
        let mut random = self.random(user, 0);
        let mut friends = IndexSet::new();
        while friends.len() < self.friends as usize {
            let friend = random.sample::<f64, _>(popularity) as UserId;
            if friend != user {
                friends.insert(friend);
            }
        }
        Vec::from_iter(friends)
    }

    pub(crate) fn profile(&self, id: UserId) -> Profile {
        let mut random = self.random(id, 1);
        let mut pick = |words: &[String]| words.choose(&mut random).cloned().unwrap_or_default();
        let name = format!("{} {}", pick(&self.given_names), pick(&self.family_names));
        Profile { id, name, status: pick(&self.statuses) }
    }

    pub(crate) fn profiles_on(&self, shard: usize, shards: usize) -> impl Iterator<Item = Profile> {
        let ids = (shard as UserId..=self.users).step_by(shards);
        ids.filter(|id| *id > 0).map(|id| self.profile(id))
    }

    fn random(&self, user: UserId, purpose: u64) -> Xoshiro256PlusPlus {
        Xoshiro256PlusPlus::seed_from_u64(self.seed ^ (u64::from(user) << 32) ^ (purpose << 31))
    }
}
