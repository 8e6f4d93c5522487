//! Partitions on a broker that speaks Kafka's protocol.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use rskafka::BackoffConfig;
use rskafka::client::partition::{Compression, OffsetAt, PartitionClient, UnknownTopicHandling};
use rskafka::client::{Client, ClientBuilder};
use tokio::runtime::Handle;

use super::{Record, Store};

const TIMEOUT: Duration = Duration::from_secs(5);
/// Brokers refuse a batch of over 1 MB by default.
const BATCH_BYTES: usize = 128 << 10;

pub(crate) struct Kafka {
    client: Client,
    runtime: Handle,
}

struct KafkaPartition {
    client: PartitionClient,
    runtime: Handle,
}

impl Kafka {
    /// Connects to the broker at `url`, and learns of the other brokers from it.
    pub(crate) fn connect(url: &url::Url, runtime: Handle) -> Result<Self> {
        let broker =
            format!("{}:{}", url.host_str().unwrap_or_default(), url.port().unwrap_or(9092));
        let client = ClientBuilder::new(vec![broker.clone()])
            .backoff_config(BackoffConfig { deadline: Some(TIMEOUT), ..BackoffConfig::default() });
        let client = runtime
            .block_on(client.build())
            .with_context(|| format!("no Kafka broker answers at {broker}; check `kafka`"))?;
        Ok(Self { client, runtime })
    }

    /// Opens a topic. Returns each partition with its end offset, so that the records of earlier
    /// runs can be skipped.
    pub(super) fn open(&self, name: &str, partitions: usize) -> Result<Vec<(Box<dyn Store>, u64)>> {
        let topic = format!("chatstorm.sync.{name}");
        self.runtime.block_on(async {
            // An error here is harmless if the topic already exists, or if the broker creates it on
            // first use.
            let _ = self.client.controller_client()?
                .create_topic(&topic, partitions as i32, 1, TIMEOUT.as_millis() as i32)
                .await;
            let mut stores = Vec::new();
            for number in 0..partitions as i32 {
                let client = self.client.partition_client(&topic, number, UnknownTopicHandling::Retry);
                let client = client.await.with_context(|| {
                    format!("{topic} has no partition {number}; create it with {partitions}, or lower `partitions`")
                })?;
                let end = client.get_offset(OffsetAt::Latest).await? as u64;
                let store = KafkaPartition { client, runtime: self.runtime.clone() };
                stores.push((Box::new(store) as _, end));
            }
            Ok(stores)
        })
    }
}

impl Store for KafkaPartition {
    fn append(&self, records: &[Record]) -> Result<u64> {
        let largest = records.iter().map(Vec::len).max().unwrap_or(0);
        let mut end = 0;
        for batch in records.chunks(BATCH_BYTES / (largest + 1) + 1) {
            let record = |value: &Record| rskafka::record::Record {
                key: None,
                value: Some(value.clone()),
                headers: Default::default(),
                timestamp: SystemTime::now().into(),
            };
            let batch = batch.iter().map(record).collect();
            let offsets =
                self.runtime.block_on(self.client.produce(batch, Compression::NoCompression))?;
            end = *offsets.last().context("the broker gave no offset")? as u64 + 1;
        }
        Ok(end)
    }

    fn read(&self, offsets: Range<u64>) -> Result<Vec<Record>> {
        let (mut records, mut next) = (Vec::new(), offsets.start);
        while next < offsets.end {
            let lost =
                |offset| format!("{} did not give back record {offset}", self.client.topic());
            let fetch = self.client.fetch_records(next as i64, 1..BATCH_BYTES as i32, 1000);
            let (fetched, _) = self.runtime.block_on(fetch).with_context(|| lost(next))?;
            ensure!(!fetched.is_empty(), lost(next));
            for found in fetched.into_iter().take((offsets.end - next) as usize) {
                ensure!(found.offset as u64 == next, lost(next));
                records.push(found.record.value.unwrap_or_default());
                next += 1;
            }
        }
        Ok(records)
    }
}
