//! The change feed: committed changes go from the database to the log, a topic per table.

mod binlog;
mod event;
mod triggers;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use anyhow::Result;

use self::binlog::Binlog;
use self::event::{Event, Op};
pub(crate) use self::triggers::Commits;
use self::triggers::Triggers;
use super::Parts;
use super::database::{Connection, Database};
use super::editor::{Edit, Editor};
use super::log::{self, Log, Partition, Record};
use super::metrics::Metrics;
use super::tables::{Id, Table};

trait Source: Send {
    /// Waits for the next committed changes. After an error, the next call resumes from the same
    /// position.
    fn next(&mut self, parts: &Parts) -> Result<Vec<Event>>;
}

pub(crate) struct Feed {
    parts: Arc<Parts>,
    editor: Arc<Editor>,
    /// In the order of `Table::CONTENT`.
    pub topics: Vec<Arc<Partition>>,
    /// The id of the latest heartbeat row seen. Every change made before that row is in the log.
    heartbeat: AtomicI64,
}

impl Feed {
    pub(crate) fn start(parts: &Arc<Parts>, editor: &Arc<Editor>, log: &Log) -> Result<Arc<Self>> {
        let mut topics = Vec::new();
        for table in Table::CONTENT {
            topics.extend(log.topic(table.name(), 1, &parts.metrics)?);
        }
        let mut source: Box<dyn Source> = match &parts.database {
            Database::Sqlite(path) => Box::new(Triggers::install(path)?),
            Database::MariaDb { options, runtime } => Box::new(Binlog::from_now(options, runtime)?),
        };
        let feed = Arc::new(Self {
            parts: parts.clone(),
            editor: editor.clone(),
            topics,
            heartbeat: 0.into(),
        });
        let (capture, mut unsent) = (feed.clone(), Vec::new());
        parts
            .threads
            .keep_running("capture", move || capture.capture(&mut *source, &mut unsent))?;
        Ok(feed)
    }

    fn capture(&self, source: &mut dyn Source, unsent: &mut Vec<Event>) -> Result<Infallible> {
        loop {
            self.parts.metrics.finding(|| self.publish(unsent))?;
            *unsent = source.next(&self.parts)?;
            let captured = unsent.iter().filter(|event| event.source.table != Table::Heartbeats);
            self.parts.metrics.rows_read.inc_by(captured.count() as u64);
            let dropped = unsent.extract_if(.., |event| event.changes_only_the_timestamp());
            self.parts.metrics.dropped_events.inc_by(dropped.count() as u64);
        }
    }

    fn publish(&self, events: &[Event]) -> Result<()> {
        let of = |table| events.iter().filter(move |event| event.source.table == table);
        for (table, topic) in Table::CONTENT.into_iter().zip(&self.topics) {
            topic.append(&of(table).map(serde_json::to_vec).collect::<Result<Vec<_>, _>>()?)?;
        }
        for heartbeat in of(Table::Heartbeats).filter_map(|event| event.after.as_ref()) {
            self.heartbeat.fetch_max(heartbeat.id, SeqCst);
        }
        Ok(())
    }

    /// Sends every restaurant down the pipeline, as if it had changed.
    pub(crate) fn publish_snapshot(&self) -> Result<()> {
        let table = Table::Restaurants;
        let rows = self.parts.database.connect()?.rows(table, "ORDER BY id", &[])?;
        let read = |row| Event { op: Op::Read, ..Event::new(table, None, Some(row)) };
        self.publish(&rows.into_iter().map(read).collect::<Vec<_>>())
    }

    /// Waits until the topics' consumer has dealt with every change made so far.
    pub(crate) fn wait_until_consumed(&self) -> Result<()> {
        let heartbeat = self.editor.insert(Table::Heartbeats, &Edit::default())?;
        self.parts.threads.wait_for(|| self.heartbeat.load(SeqCst) >= heartbeat)?;
        log::wait_until_consumed(&self.topics, &self.parts.threads)
    }
}

/// The restaurants that an event from the log affects.
pub(crate) fn restaurants_changed(
    record: &Record,
    connection: &mut Connection,
    metrics: &Metrics,
) -> Result<BTreeSet<Id>> {
    metrics.finding(|| {
        serde_json::from_slice::<Event>(record)?.restaurants(|table, id| {
            metrics.rows_read.inc();
            connection.parent_of(table, id)
        })
    })
}
