//! The `parallel` design: one query for each shard, with as many at once as the pool allows.

use futures_util::future::join_all;
use tokio::sync::Semaphore;

use super::fixture::{Profile, UserId};
use super::lookup::Lookup;

/// Limits the queries in flight across all requests. A query keeps its permit while it waits, as it
/// would keep a thread in a thread pool.
pub(crate) struct Pool(Semaphore);

impl Pool {
    pub(crate) fn new(size: usize) -> Self {
        Self(Semaphore::new(size))
    }

    pub(crate) async fn fetch(&self, lookup: &Lookup<'_>, friends: &[UserId]) -> Vec<Profile> {
        let queries = lookup.group(friends).into_iter().map(|(shard, friends)| async move {
            let _place = self.0.acquire().await;
            lookup.query(shard, &friends).await
        });
        join_all(queries).await.concat()
    }
}
