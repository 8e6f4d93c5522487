//! The Prometheus metrics of the `sync` service.

use std::sync::atomic::AtomicU64;
use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

type Seconds = Counter<f64, AtomicU64>;
type ByPartition<M> = Family<[(&'static str, String); 1], M>;

#[derive(Clone, Default)]
pub(crate) struct Metrics {
    pub rows_read: Counter,
    pub dropped_events: Counter,
    pub kills: Counter,
    pub failures: Counter,
    pub changes: Counter,
    pub documents: Counter,
    finding_seconds: Seconds,
    lag: ByPartition<Gauge>,
    busy_seconds: ByPartition<Seconds>,
}

pub(crate) struct PartitionMetrics {
    pub lag: Gauge,
    pub busy_seconds: Seconds,
}

impl Metrics {
    pub(crate) fn registry(&self) -> Registry {
        let (mut registry, all) = (Registry::default(), self.clone());
        let own = registry.sub_registry_with_prefix("sync");
        own.register("changes", "Writes made through the API", all.changes);
        own.register("rows_read", "Rows and events read to find what changed", all.rows_read);
        own.register("finding_seconds", "Time spent finding what changed", all.finding_seconds);
        own.register("dropped_events", "Events that moved only a timestamp", all.dropped_events);
        own.register("documents", "Documents rebuilt or deleted", all.documents);
        own.register("consumer_lag", "Records that are not yet consumed", all.lag);
        own.register("busy_seconds", "Time that a builder spent on a partition", all.busy_seconds);
        own.register("kills", "Builders that died on request", all.kills);
        own.register("failures", "Threads of the pipeline that died of an error", all.failures);
        registry
    }

    pub(crate) fn partition(&self, name: &str) -> PartitionMetrics {
        let label = [("partition", name.to_owned())];
        PartitionMetrics {
            lag: self.lag.get_or_create_owned(&label),
            busy_seconds: self.busy_seconds.get_or_create_owned(&label),
        }
    }

    /// Runs `find`, and adds its duration to the metric for time spent finding changes.
    pub(crate) fn finding<T>(&self, find: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let found = find();
        self.finding_seconds.inc_by(began.elapsed().as_secs_f64());
        found
    }
}
