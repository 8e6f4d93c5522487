//! The log between the stages. Records live in memory or on a Kafka broker; how far each
//! partition has been written and consumed is kept in this process.

mod kafka;
mod memory;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use anyhow::Result;

pub(crate) use self::kafka::Kafka;
use self::memory::Memory;
use super::metrics::{Metrics, PartitionMetrics};
use super::threads::{Threads, idle_until};

pub(crate) type Record = Vec<u8>;

trait Store: Send + Sync {
    /// Returns the offset after the last record appended.
    fn append(&self, records: &[Record]) -> Result<u64>;
    /// Callers ask only for records that have been appended, and never again for any before this
    /// range.
    fn read(&self, offsets: std::ops::Range<u64>) -> Result<Vec<Record>>;
}

pub(crate) enum Log {
    Memory,
    Kafka(Kafka),
}

/// One partition of a topic. It has a single consumer.
pub(crate) struct Partition {
    store: Box<dyn Store>,
    end: AtomicU64,
    committed: AtomicU64,
    pub metrics: PartitionMetrics,
}

impl Log {
    pub(crate) fn topic(
        &self,
        name: &str,
        partitions: usize,
        metrics: &Metrics,
    ) -> Result<Vec<Arc<Partition>>> {
        let stores = match self {
            Self::Memory => (0..partitions).map(|_| (Box::<Memory>::default() as _, 0)).collect(),
            Self::Kafka(kafka) => kafka.open(name, partitions)?,
        };
        let partition = |(number, (store, end)): (usize, (Box<dyn Store>, u64))| {
            let metrics = metrics.partition(&format!("{name}-{number}"));
            Arc::new(Partition { store, end: end.into(), committed: end.into(), metrics })
        };
        Ok(stores.into_iter().enumerate().map(partition).collect())
    }
}

impl Partition {
    pub(crate) fn append(&self, records: &[Record]) -> Result<()> {
        if !records.is_empty() {
            let end = self.store.append(records)?;
            let gained = end.saturating_sub(self.end.fetch_max(end, SeqCst));
            self.metrics.lag.inc_by(gained as i64);
        }
        Ok(())
    }

    /// The oldest records that the consumer has not finished with.
    pub(crate) fn uncommitted(&self, limit: usize) -> Result<Vec<Record>> {
        let start = self.committed.load(SeqCst);
        self.store.read(start..self.end.load(SeqCst).min(start.saturating_add(limit as u64)))
    }

    pub(crate) fn commit(&self, records: usize) {
        self.metrics.lag.dec_by(records as i64);
        self.committed.fetch_add(records as u64, SeqCst);
    }

    pub(crate) fn lags(&self) -> bool {
        self.committed.load(SeqCst) < self.end.load(SeqCst)
    }
}

pub(crate) fn idle_until_any_lags(partitions: &[Arc<Partition>]) {
    idle_until(|| partitions.iter().any(|partition| partition.lags()));
}

/// Waits until the records that the partitions hold now are consumed. Later records are not waited
/// for.
pub(crate) fn wait_until_consumed(partitions: &[Arc<Partition>], threads: &Threads) -> Result<()> {
    let ends: Vec<_> = partitions.iter().map(|partition| partition.end.load(SeqCst)).collect();
    threads.wait_for(|| {
        partitions
            .iter()
            .zip(&ends)
            .all(|(partition, end)| partition.committed.load(SeqCst) >= *end)
    })
}
