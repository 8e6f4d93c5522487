//! The `batch` design: on a timer, one builder reads every table to learn what changed.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::database::{Connection, Param};
use super::tables::{Id, Link, Table};
use super::threads::idle_until;
use super::{Design, Parts};

pub(crate) struct Batch {
    parts: Arc<Parts>,
    asked: Mutex<Request>,
    /// Each request for a pass takes a ticket number. This is the latest ticket that a finished
    /// pass has covered, having begun after the ticket was taken.
    served: AtomicU64,
}

#[derive(Default)]
struct Request {
    ticket: u64,
    /// The latest ticket that asked for a full re-index.
    everything: u64,
}

/// What the last scan saw, and the changed restaurants whose documents are not yet rebuilt.
#[derive(Default)]
struct Checkpoint {
    parents: Parents,
    updated_at: i64,
    unbuilt: BTreeSet<Id>,
}

/// The parent of every row. Once a row is deleted, only this says which restaurant it belonged to.
#[derive(Default)]
struct Parents(FxHashMap<Table, FxHashMap<Id, Id>>);

impl Batch {
    pub(crate) fn start(parts: &Arc<Parts>, every: Duration) -> Result<Arc<Self>> {
        let mut checkpoint = Checkpoint::default();
        checkpoint.scan(&mut parts.database.connect()?)?;
        checkpoint.unbuilt.clear();
        let batch =
            Arc::new(Self { parts: parts.clone(), asked: Mutex::default(), served: 0.into() });
        let (shared, mut due) = (batch.clone(), Instant::now() + every);
        parts
            .threads
            .keep_running("batch", move || shared.work(&mut checkpoint, &mut due, every))?;
        Ok(batch)
    }

    fn work(
        &self,
        checkpoint: &mut Checkpoint,
        due: &mut Instant,
        every: Duration,
    ) -> Result<Infallible> {
        let mut builder = Builder::new(&self.parts)?;
        loop {
            idle_until(|| {
                Instant::now() >= *due || self.asked().everything > self.served.load(SeqCst)
            });
            let began = Instant::now();
            let Request { ticket, everything } = *self.asked();
            // Scan and build from one snapshot. A later read could put a newer row in a document,
            // and if that row were deleted before the next scan, no scan would notice the deletion.
            builder.connection.begin_snapshot()?;
            if everything > self.served.load(SeqCst) {
                checkpoint.unbuilt.extend(builder.connection.restaurants()?);
            }
            let metrics = &self.parts.metrics;
            metrics.rows_read.inc_by(metrics.finding(|| checkpoint.scan(&mut builder.connection))?);
            checkpoint.unbuilt.iter().try_for_each(|id| builder.rebuild(*id))?;
            builder.connection.run("COMMIT")?;
            checkpoint.unbuilt.clear();
            self.served.store(ticket, SeqCst);
            *due = began + every;
        }
    }

    fn asked(&self) -> std::sync::MutexGuard<'_, Request> {
        self.asked.lock().expect("no pass panics")
    }

    fn wait_for_a_pass(&self, everything: bool) -> Result<()> {
        let ticket = {
            let mut asked = self.asked();
            asked.ticket += 1;
            if everything {
                asked.everything = asked.ticket;
            }
            asked.ticket
        };
        self.parts.threads.wait_for(|| self.served.load(SeqCst) >= ticket)
    }
}

impl Design for Batch {
    fn catch_up(&self) -> Result<()> {
        self.wait_for_a_pass(false)
    }

    fn reindex(&self) -> Result<()> {
        self.wait_for_a_pass(true)
    }
}

impl Checkpoint {
    /// Adds the restaurants that changed since the last scan to `unbuilt`. Returns the rows read.
    fn scan(&mut self, connection: &mut Connection) -> Result<u64> {
        let (mut parents, mut updated_at, mut rows_read) = (Parents::default(), self.updated_at, 0);
        for table in Table::CONTENT {
            let newer =
                connection.rows(table, "WHERE updated_at > ?", &[Param::Int(self.updated_at)])?;
            let all = connection.links(table, "", &[])?;
            rows_read += (newer.len() + all.len()) as u64;
            parents.0.insert(table, all.iter().map(|link| (link.id, link.parent_id)).collect());

            let present = &parents.0[&table];
            let known = self.parents.0.get(&table).into_iter().flat_map(FxHashMap::keys);
            let deleted = known.copied().filter(|id| !present.contains_key(id));
            for id in newer.iter().map(|row| row.id).chain(deleted) {
                // A row that moved changes two restaurants.
                self.unbuilt.extend(self.parents.restaurant_of(table, id)?);
                self.unbuilt.extend(parents.restaurant_of(table, id)?);
            }
            updated_at = newer.iter().map(|row| row.updated_at).fold(updated_at, i64::max);
        }
        (self.parents, self.updated_at) = (parents, updated_at);
        Ok(rows_read)
    }
}

impl Parents {
    fn parent_of(&self, table: Table, id: Id) -> Option<Id> {
        self.0.get(&table)?.get(&id).copied()
    }

    fn restaurant_of(&self, table: Table, id: Id) -> Result<Option<Id>> {
        let Some(parent_id) = self.parent_of(table, id) else { return Ok(None) };
        table.restaurant_of(Link { id, parent_id }, |table, id| Ok(self.parent_of(table, id)))
    }
}
