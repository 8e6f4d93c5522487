//! The `sequential` design: one query for each friend, one after another.

use super::fixture::{Profile, UserId};
use super::shards::Shards;

pub(crate) async fn fetch(shards: &Shards, friends: &[UserId]) -> Vec<Profile> {
    let mut profiles = Vec::new();
    for &friend in friends {
        profiles.extend(shards.query(shards.shard_of(friend), &[friend]).await);
    }
    profiles
}
