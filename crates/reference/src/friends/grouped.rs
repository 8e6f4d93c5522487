//! The `grouped` design: one query for each shard, one after another. With many shards this saves
//! little, because few friends share a shard.

use super::fixture::{Profile, UserId};
use super::lookup::Lookup;

pub(crate) async fn fetch(lookup: &Lookup<'_>, friends: &[UserId]) -> Vec<Profile> {
    let mut profiles = Vec::new();
    for (shard, friends) in lookup.group(friends) {
        profiles.extend(lookup.query(shard, &friends).await);
    }
    profiles
}
