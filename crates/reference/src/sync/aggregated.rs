//! The `aggregated` design: a stage turns change events into restaurant ids and merges repeats. An
//! id always goes to the same partition, and each partition has one builder, so builders never
//! race.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::builder::Builder;
use super::changes::{Feed, restaurants_changed};
use super::log::{Partition, idle_until_any_lags, wait_until_consumed};
use super::tables::Id;
use super::{Design, Parts};

pub(crate) struct Aggregated {
    parts: Arc<Parts>,
    feed: Arc<Feed>,
    keyed: Vec<Arc<Partition>>,
}

impl Aggregated {
    pub(crate) fn start(
        parts: &Arc<Parts>,
        feed: Arc<Feed>,
        keyed: Vec<Arc<Partition>>,
        builders: usize,
        window: Duration,
    ) -> Result<Arc<Self>> {
        for number in 0..builders {
            let own: Vec<_> = keyed.iter().skip(number).step_by(builders).cloned().collect();
            let shared = parts.clone();
            parts
                .threads
                .keep_running(&format!("builder {number}"), move || build(&shared, &own))?;
        }
        let aggregated = Arc::new(Self { parts: parts.clone(), feed, keyed });
        let stage = aggregated.clone();
        parts.threads.keep_running("aggregator", move || stage.aggregate(window))?;
        Ok(aggregated)
    }

    fn aggregate(&self, window: Duration) -> Result<Infallible> {
        let mut connection = self.parts.database.connect()?;
        loop {
            idle_until_any_lags(&self.feed.topics);
            thread::sleep(window);
            let (mut changed, mut taken) = (BTreeSet::new(), Vec::new());
            for topic in &self.feed.topics {
                let events = topic.uncommitted(usize::MAX)?;
                for event in &events {
                    changed.extend(restaurants_changed(
                        event,
                        &mut connection,
                        &self.parts.metrics,
                    )?);
                }
                taken.push((topic, events.len()));
            }
            let mut records = vec![Vec::new(); self.keyed.len()];
            for id in changed {
                records[id as usize % self.keyed.len()].push(serde_json::to_vec(&id)?);
            }
            for (partition, records) in self.keyed.iter().zip(records) {
                partition.append(&records)?;
            }
            taken.into_iter().for_each(|(topic, count)| topic.commit(count));
        }
    }
}

fn build(parts: &Parts, partitions: &[Arc<Partition>]) -> Result<Infallible> {
    Builder::new(parts)?.consume(partitions, |records, _| {
        // A builder that is behind finds repeats from several windows, and merges those too.
        let ids = records.iter().map(|record| serde_json::from_slice(record));
        Ok(Vec::from_iter(ids.collect::<Result<BTreeSet<Id>, _>>()?))
    })
}

impl Design for Aggregated {
    fn catch_up(&self) -> Result<()> {
        self.feed.wait_until_consumed()?;
        wait_until_consumed(&self.keyed, &self.parts.threads)
    }

    fn reindex(&self) -> Result<()> {
        self.feed.publish_snapshot()?;
        self.catch_up()
    }
}
