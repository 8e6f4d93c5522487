//! Runs SQLite queries off the event loop, on one writing thread and a few reading threads.

use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use rusqlite::{Connection, Params, TransactionBehavior};
use tokio::sync::oneshot;

use super::Answer;

pub const FILE: &str = "chat.db";
pub const SCHEMA: &str = include_str!("schema.sql");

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
    writer: Pool,
    readers: Pool,
    pub rows_written: Counter,
}

impl Db {
    pub fn open(path: &Path) -> rusqlite::Result<Self> {
        let (writer, readers) = (Pool::open(path, 1)?, Pool::open(path, READERS)?);
        Ok(Self { writer, readers, rows_written: Counter::default() })
    }

    /// Runs `work` in a read transaction, so that all its queries see one snapshot.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Answer<T> + Send + 'static,
    ) -> Answer<T> {
        self.readers.submit(|db| work(&*db.transaction()?)).await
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
        self.writer.submit(transact).await
    }
}

type Job = Box<dyn FnOnce(&mut Connection) + Send>;

/// Threads that take jobs in the order given, and end when the last handle is dropped.
#[derive(Clone)]
struct Pool(mpsc::Sender<Job>);

impl Pool {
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

    async fn submit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Answer<T> + Send + 'static,
    ) -> Answer<T> {
        let (reply, answer) = oneshot::channel();
        // If no thread is left to take the job, `reply` is dropped and the wait below fails.
        let _ = self.0.send(Box::new(|db| drop(reply.send(work(db)))));
        answer.await?
    }
}
