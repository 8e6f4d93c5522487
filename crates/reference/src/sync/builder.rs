//! Builds documents from the rows as they are now, and hands them to the index.

use std::convert::Infallible;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use anyhow::Result;

use super::Parts;
use super::database::Connection;
use super::document::{Document, RestaurantRows};
use super::log::{Partition, Record, idle_until_any_lags};
use super::tables::Id;

/// How many records a builder takes between two commits. At most this many are redone after it
/// dies.
const RECORDS_PER_COMMIT: usize = 32;

pub(crate) struct Builder<'a> {
    parts: &'a Parts,
    pub connection: Connection,
}

impl<'a> Builder<'a> {
    pub(crate) fn new(parts: &'a Parts) -> Result<Self> {
        Ok(Self { parts, connection: parts.database.connect()? })
    }

    /// Consumes the partitions in turn. `restaurants` says which documents some records affect, and
    /// the records are committed only once the index has those documents.
    pub(crate) fn consume(
        mut self,
        partitions: &[Arc<Partition>],
        restaurants: impl Fn(&[Record], &mut Connection) -> Result<Vec<Id>>,
    ) -> Result<Infallible> {
        loop {
            idle_until_any_lags(partitions);
            for partition in partitions.iter().filter(|partition| partition.lags()) {
                let records = partition.uncommitted(RECORDS_PER_COMMIT)?;
                for id in restaurants(&records, &mut self.connection)? {
                    let began = Instant::now();
                    self.rebuild(id)?;
                    partition.metrics.busy_seconds.inc_by(began.elapsed().as_secs_f64());
                }
                partition.commit(records.len());
            }
        }
    }

    pub(crate) fn rebuild(&mut self, id: Id) -> Result<()> {
        let document = self.build(id)?;
        // A kill takes effect here because it is the worst moment: the document is built, but the
        // index does not have it yet.
        self.parts.threads.die_if_requested()?;
        self.parts.index.put(id, document)?;
        self.parts.metrics.documents.inc();
        Ok(())
    }

    fn build(&mut self, id: Id) -> Result<Option<Document>> {
        Ok(RestaurantRows::read(&mut self.connection, id)?.map(|rows| rows.build()))
    }
}

/// Fills the index before the service opens, on every core.
pub(crate) fn build_everything(parts: &Parts) -> Result<()> {
    let restaurants = parts.database.connect()?.restaurants()?;
    let cores = thread::available_parallelism()?.get();
    let build_share = |core| {
        let mut builder = Builder::new(parts)?;
        let mut share = restaurants.iter().skip(core).step_by(cores);
        share.try_for_each(|&id| parts.index.put(id, builder.build(id)?))
    };
    thread::scope(|scope| {
        let builders: Vec<_> =
            (0..cores).map(|core| scope.spawn(move || build_share(core))).collect();
        builders.into_iter().try_for_each(|builder| builder.join().expect("no builder panics"))
    })?;
    parts.index.refresh()
}
