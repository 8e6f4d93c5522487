//! `parallel`: a query for each shard, all at once, as far as the pool allows.

use futures_util::future::join_all;
use tokio::sync::Semaphore;

use super::fixture::{Profile, UserId};
use super::shards::Shards;

/// Shared by all requests. A query holds its place while it waits, as it would hold a thread.
pub struct Pool(Semaphore);

impl Pool {
    pub fn new(size: usize) -> Self {
        Self(Semaphore::new(size))
    }

    pub async fn fetch(&self, shards: &Shards, friends: &[UserId]) -> Vec<Profile> {
        let queries = shards.group(friends).into_iter().map(|(shard, friends)| async move {
            let _place = self.0.acquire().await;
            shards.query(shard, &friends).await
        });
        join_all(queries).await.concat()
    }
}
