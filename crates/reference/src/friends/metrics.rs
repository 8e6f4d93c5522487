//! The Prometheus metrics of the `friends` service.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

#[derive(Clone, Default)]
pub(crate) struct Metrics {
    pub queries: Counter,
    pub overlapping_queries: Counter,
    pub failed_queries: Counter,
    pub query_seconds: Counter<f64, AtomicU64>,
    pub cache_hits: Counter,
    pub cache_misses: Counter,
}

impl Metrics {
    pub(crate) fn registry(&self, link_delay: Duration) -> Registry {
        let (mut registry, all) = (Registry::default(), self.clone());
        let own = registry.sub_registry_with_prefix("friends");
        own.register("queries", "Queries sent to shards", all.queries);
        let overlapping = "Queries sent while another for the same list was in flight";
        own.register("overlapping_queries", overlapping, all.overlapping_queries);
        own.register("failed_queries", "Queries that a shard did not answer", all.failed_queries);
        own.register("query_seconds", "Time spent waiting for shards", all.query_seconds);
        own.register("cache_hits", "Profiles found in the cache", all.cache_hits);
        own.register("cache_misses", "Profiles not found in the cache", all.cache_misses);
        let delay = ConstGauge::new(link_delay.as_secs_f64());
        own.register("link_delay_seconds", "What the wire adds to each round trip", delay);
        registry
    }
}
