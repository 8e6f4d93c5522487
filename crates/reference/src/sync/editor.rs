//! Makes every write to the database, one at a time.

use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::Parts;
use super::database::Connection;
use super::database::Param::{Int, Text};
use super::tables::{Id, Table};

/// The fields that a write sets. If both are None, only `updated_at` changes.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Edit {
    pub parent_id: Option<Id>,
    pub text: Option<String>,
}

/// An edit of every row whose parent's id is in a range.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BulkEdit {
    pub first_parent: Id,
    pub last_parent: Id,
    /// Added to the end of each row's text.
    pub append: String,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum BadEdit {
    #[error("{0} has no row {1}")]
    NoSuchRow(Table, Id),
    #[error("a row of {0} needs a `parent_id` from {1}")]
    NeedsParent(Table, Table),
    #[error("a row of {0} takes no `parent_id`")]
    TakesNoParent(Table),
}

pub(crate) struct Editor {
    parts: Arc<Parts>,
    state: Mutex<WriteState>,
}

#[derive(Default)]
struct WriteState {
    connection: Option<Connection>,
    /// The time of the last write. It rises strictly in commit order, so a scan for newer rows
    /// misses none.
    updated_at: i64,
}

impl Editor {
    pub(crate) fn new(parts: Arc<Parts>) -> Self {
        Self { parts, state: Mutex::default() }
    }

    pub(crate) fn insert(&self, table: Table, edit: &Edit) -> Result<Id> {
        self.write(table, |connection, now| {
            if let (Some(parent), None) = (table.parent(), edit.parent_id) {
                return Err(BadEdit::NeedsParent(table, parent).into());
            }
            check_parent(connection, table, edit)?;
            let text = edit.text.as_deref().unwrap_or_default();
            connection.execute(
                &format!("INSERT INTO {table} (parent_id, text, updated_at) VALUES (?, ?, ?)"),
                &[Int(edit.parent_id.unwrap_or(0)), Text(text), Int(now)],
            )?;
            Ok(connection.last_inserted())
        })
    }

    pub(crate) fn update(&self, table: Table, id: Id, edit: &Edit) -> Result<()> {
        self.write(table, |connection, now| {
            let old = connection.rows(table, "WHERE id = ?", &[Int(id)])?.pop();
            let old = old.ok_or(BadEdit::NoSuchRow(table, id))?;
            check_parent(connection, table, edit)?;
            let text = edit.text.as_deref().unwrap_or(&old.text);
            connection.execute(
                &format!("UPDATE {table} SET parent_id = ?, text = ?, updated_at = ? WHERE id = ?"),
                &[Int(edit.parent_id.unwrap_or(old.parent_id)), Text(text), Int(now), Int(id)],
            )
        })
    }

    /// Makes the edit in one statement, and returns how many rows it changed.
    pub(crate) fn update_many(&self, table: Table, edit: &BulkEdit) -> Result<usize> {
        self.write(table, |connection, now| {
            ensure!(table.parent().is_some(), BadEdit::TakesNoParent(table));
            let chosen = "WHERE parent_id BETWEEN ? AND ?";
            let (first, last) = (Int(edit.first_parent), Int(edit.last_parent));
            connection.execute(
                &format!("UPDATE {table} SET text = concat(text, ?), updated_at = ? {chosen}"),
                &[Text(&edit.append), Int(now), first, last],
            )?;
            Ok(connection.links(table, chosen, &[first, last])?.len())
        })
    }

    /// Deletes the row and all its descendants.
    pub(crate) fn delete(&self, table: Table, id: Id) -> Result<()> {
        self.write(table, |connection, _| {
            check_exists(connection, table, id)?;
            delete_tree(connection, table, id)
        })
    }

    fn write<T>(
        &self,
        table: Table,
        write: impl FnOnce(&mut Connection, i64) -> Result<T>,
    ) -> Result<T> {
        let mut state = self.state.lock().expect("no write panics");
        state.updated_at = jiff::Timestamp::now().as_microsecond().max(state.updated_at + 1);
        let mut connection = match state.connection.take() {
            Some(connection) => connection,
            None => self.parts.database.connect()?,
        };
        let written = connection.write_together(|connection| write(connection, state.updated_at));
        // Keep the connection only after a success or a bad edit. Any other error may have broken
        // it.
        if written.as_ref().err().is_none_or(|error| error.is::<BadEdit>()) {
            state.connection = Some(connection);
        }
        if written.is_ok() {
            self.parts.commits.note();
            if table != Table::Heartbeats {
                self.parts.metrics.changes.inc();
            }
        }
        written
    }
}

fn check_exists(connection: &mut Connection, table: Table, id: Id) -> Result<()> {
    ensure!(connection.parent_of(table, id)?.is_some(), BadEdit::NoSuchRow(table, id));
    Ok(())
}

fn check_parent(connection: &mut Connection, table: Table, edit: &Edit) -> Result<()> {
    let Some(id) = edit.parent_id else { return Ok(()) };
    check_exists(connection, table.parent().ok_or(BadEdit::TakesNoParent(table))?, id)
}

/// Deletes rows one by one, because InnoDB does not write the cascades of foreign keys to the
/// binlog.
fn delete_tree(connection: &mut Connection, table: Table, id: Id) -> Result<()> {
    for child in table.children() {
        for link in connection.links(child, "WHERE parent_id = ?", &[Int(id)])? {
            delete_tree(connection, child, link.id)?;
        }
    }
    connection.execute(&format!("DELETE FROM {table} WHERE id = ?"), &[Int(id)])
}
