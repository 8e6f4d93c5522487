//! SQLite has no binlog, so triggers copy each change into a table, in the same transaction.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use anyhow::Result;

use super::{Event, Source};
use crate::sync::Parts;
use crate::sync::database::open_sqlite;
use crate::sync::tables::Table;
use crate::sync::threads::idle_until;

/// Counts this process's commits, so that a reader need not ask SQLite whether there was one.
#[derive(Default)]
pub(crate) struct Commits(AtomicU64);

impl Commits {
    pub(crate) fn note(&self) {
        self.0.fetch_add(1, SeqCst);
    }
}

pub(crate) struct Triggers {
    sqlite: rusqlite::Connection,
    commits_read: u64,
}

impl Triggers {
    pub(crate) fn install(path: &Path) -> Result<Self> {
        let sqlite = open_sqlite(path)?;
        sqlite.execute_batch("CREATE TABLE changes (change TEXT NOT NULL)")?;
        let image = |row| {
            format!(
                "json_object('id', {row}.id, 'parent_id', {row}.parent_id, \
                 'text', {row}.text, 'updated_at', {row}.updated_at)"
            )
        };
        let (old, new) = (image("OLD"), image("NEW"));
        for table in Table::all() {
            for (verb, before, after) in
                [("INSERT", "NULL", &*new), ("UPDATE", &*old, &*new), ("DELETE", &*old, "NULL")]
            {
                sqlite.execute_batch(&format!(
                    "CREATE TRIGGER {table}_{verb} AFTER {verb} ON {table} BEGIN \
                     INSERT INTO changes VALUES (json_array('{table}', {before}, {after})); END"
                ))?;
            }
        }
        Ok(Self { sqlite, commits_read: 0 })
    }

    fn take_changes(&mut self) -> Result<Vec<Event>> {
        let taking =
            self.sqlite.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
        let events = taking
            .prepare_cached("SELECT change FROM changes ORDER BY rowid")?
            .query_and_then([], |row| {
                let (table, before, after) = serde_json::from_str(row.get_ref(0)?.as_str()?)?;
                Ok(Event::new(table, before, after))
            })?
            .collect::<Result<_>>()?;
        taking.prepare_cached("DELETE FROM changes")?.execute([])?;
        taking.commit()?;
        Ok(events)
    }
}

impl Source for Triggers {
    fn next(&mut self, parts: &Parts) -> Result<Vec<Event>> {
        let commits = || parts.commits.0.load(SeqCst);
        let read = self.commits_read;
        idle_until(|| commits() > read);
        let reached = commits();
        let events = parts.metrics.finding(|| self.take_changes())?;
        self.commits_read = reached;
        Ok(events)
    }
}
