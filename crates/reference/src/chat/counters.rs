//! The work that the service counts, for `/metrics`.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;

use super::db::Db;

#[derive(Default)]
pub(crate) struct Counters {
    pub posts: Counter,
    pub unread_queries: Counter,
    pub search_hits: Counter,
    pub uploaded_bytes: Counter,
    pub like_serialisations: Counter,
}

impl Counters {
    pub(crate) fn register(&self, db: &Db, registry: &mut Registry) {
        let counters = [
            ("posts", "Posts acknowledged", &self.posts),
            ("rows_written", "SQLite rows inserted, updated or deleted", &db.rows_written),
            ("unread_queries", "Queries run to answer for badges", &self.unread_queries),
            ("search_hits", "Messages that searches matched", &self.search_hits),
            ("uploaded_bytes", "Bytes of files stored", &self.uploaded_bytes),
            ("like_serialisations", "Like frames serialised", &self.like_serialisations),
        ];
        let registry = registry.sub_registry_with_prefix("chat");
        for (name, help, counter) in counters {
            registry.register(name, help, counter.clone());
        }
    }
}
