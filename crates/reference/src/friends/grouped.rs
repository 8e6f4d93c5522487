//! The `grouped` design: one query for each shard, one after another. With many shards this saves
//! little, because few friends share a shard.

use super::fixture::{Profile, UserId};
use super::shards::Shards;

pub(crate) async fn fetch(shards: &Shards, friends: &[UserId]) -> Vec<Profile> {
    let mut profiles = Vec::new();
    for (shard, friends) in shards.group(friends) {
        profiles.extend(shards.query(shard, &friends).await);
    }
    profiles
}
