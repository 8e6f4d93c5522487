//! Runs SQLite queries off the event loop, on one writing thread and a few reading threads.
//!
//! The threads stand for the database server. The service reaches it through a pool of connections
//! and over a wire, and each transaction holds one connection for one round trip.

use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use rusqlite::{Connection, Params, TransactionBehavior};
use tokio::sync::{Semaphore, oneshot};

use super::Answer;
use crate::wire::Wire;

pub const FILE: &str = "chat.db";
pub const SCHEMA: &str = include_str!("schema.sql");

/// The default size of the pool of connections.
pub const POOL: usize = 32;

const READERS: usize = 4;

pub fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let db = Connection::open(path)?;
    // Nodes in other processes write to the same file.
    db.busy_timeout(Duration::from_secs(30))?;
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")?;
    db.set_prepared_statement_cache_capacity(64);
    Ok(db)
}

/// Query helpers that cache their prepared statements.
pub trait Queries {
    /// Returns the number of rows changed.
    fn run(&self, sql: &str, params: impl Params) -> rusqlite::Result<usize>;

    fn all<T>(&self, sql: &str, params: impl Params) -> rusqlite::Result<Vec<T>>
    where
        T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>;

    fn first<T>(&self, sql: &str, params: impl Params) -> rusqlite::Result<Option<T>>
    where
        T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>;
}

impl Queries for Connection {
    fn run(&self, sql: &str, params: impl Params) -> rusqlite::Result<usize> {
        self.prepare_cached(sql)?.execute(params)
    }

    fn all<T>(&self, sql: &str, params: impl Params) -> rusqlite::Result<Vec<T>>
    where
        T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>,
    {
        self.prepare_cached(sql)?.query_map(params, |row| row.try_into())?.collect()
    }

    fn first<T>(&self, sql: &str, params: impl Params) -> rusqlite::Result<Option<T>>
    where
        T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>,
    {
        self.prepare_cached(sql)?.query_map(params, |row| row.try_into())?.next().transpose()
    }
}

#[derive(Clone)]
pub struct Db {
    writer: Threads,
    readers: Threads,
    connections: Arc<Semaphore>,
    wire: Wire,
    pub rows_written: Counter,
}

impl Db {
    pub fn open(path: &Path, pool: usize, wire: Wire) -> rusqlite::Result<Self> {
        let (writer, readers) = (Threads::open(path, 1)?, Threads::open(path, READERS)?);
        let connections = Arc::new(Semaphore::new(pool));
        Ok(Self { writer, readers, connections, wire, rows_written: Counter::default() })
    }

    /// Runs `work` in a read transaction, so that all its queries see one snapshot.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Answer<T> + Send + 'static,
    ) -> Answer<T> {
        self.round_trip(&self.readers, |db| work(&*db.transaction()?)).await
    }

    /// Reads with no pooled connection and no round trip, for what is not part of the workload.
    pub(crate) async fn read_directly<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Answer<T> + Send + 'static,
    ) -> Answer<T> {
        let (reply, answer) = oneshot::channel();
        self.readers.submit(|db| drop(reply.send(work(db))));
        answer.await?
    }

    /// Runs `work` in a write transaction, which is rolled back if `work` fails.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Answer<T> + Send + 'static,
    ) -> Answer<T> {
        let rows_written = self.rows_written.clone();
        let transact = move |db: &mut Connection| {
            let before = db.total_changes();
            let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let value = work(&transaction)?;
            transaction.commit()?;
            rows_written.inc_by(db.total_changes() - before);
            Ok(value)
        };
        self.round_trip(&self.writer, transact).await
    }

    async fn round_trip<T: Send + 'static>(
        &self,
        threads: &Threads,
        work: impl FnOnce(&mut Connection) -> Answer<T> + Send + 'static,
    ) -> Answer<T> {
        let connection = self.connections.clone().acquire_owned().await?;
        let ((reply, answer), wire) = (oneshot::channel(), self.wire.clone());
        threads.submit(move |db| {
            let outcome = work(db);
            // The connection is busy until the reply is back, even if nobody waits for it any more.
            wire.carry(move || drop((reply.send(outcome), connection)));
        });
        answer.await?
    }
}

type Job = Box<dyn FnOnce(&mut Connection) + Send>;

/// Threads that take jobs in the order given, and end when the last handle is dropped.
#[derive(Clone)]
struct Threads(mpsc::Sender<Job>);

impl Threads {
    fn open(path: &Path, threads: usize) -> rusqlite::Result<Self> {
        let (sender, jobs) = mpsc::channel::<Job>();
        let jobs = Arc::new(Mutex::new(jobs));
        for _ in 0..threads {
            let (mut db, jobs) = (connect(path)?, jobs.clone());
            let next_job = move || jobs.lock().unwrap().recv();
            std::thread::spawn(move || {
                while let Ok(job) = next_job() {
                    job(&mut db);
                }
            });
        }
        Ok(Self(sender))
    }

    /// If no thread is left to take the job, it is dropped, and a wait for its reply fails.
    fn submit(&self, job: impl FnOnce(&mut Connection) + Send + 'static) {
        let _ = self.0.send(Box::new(job));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use futures_util::FutureExt;
    use futures_util::future::join_all;

    use super::*;

    fn open(folder: &Path, pool: usize, round_trip: Duration) -> Db {
        Db::open(&folder.join(FILE), pool, Wire::new(round_trip).unwrap()).unwrap()
    }

    #[tokio::test]
    async fn reads_and_writes_each_hold_a_connection_for_the_trip() {
        let (folder, round_trip) = (tempfile::tempdir().unwrap(), Duration::from_millis(20));
        let db = open(folder.path(), 2, round_trip);
        let began = Instant::now();
        let reads = join_all((0..4).map(|_| db.read(|_| Ok(()))));
        let writes = join_all((0..4).map(|_| db.write(|_| Ok(()))));
        let (reads, writes) = tokio::join!(reads, writes);
        assert_eq!(reads.iter().chain(&writes).flatten().count(), 8);
        assert!(began.elapsed() >= round_trip * 4);
    }

    #[tokio::test]
    async fn a_direct_read_needs_neither_the_pool_nor_the_wire() {
        let folder = tempfile::tempdir().unwrap();
        let db = open(folder.path(), 1, Duration::from_secs(3600));
        assert!(db.read(|_| Ok(())).now_or_never().is_none());
        assert_eq!(db.connections.available_permits(), 0);
        assert_eq!(db.read_directly(|_| Ok(7)).await.unwrap(), 7);
    }
}
