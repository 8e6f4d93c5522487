//! The `sequential` design: one query for each friend, one after another.

use super::fixture::{Profile, UserId};
use super::lookup::Lookup;

pub(crate) async fn fetch(lookup: &Lookup<'_>, friends: &[UserId]) -> Vec<Profile> {
    let mut profiles = Vec::new();
    for &friend in friends {
        profiles.extend(lookup.query(lookup.shard_of(friend), &[friend]).await);
    }
    profiles
}
