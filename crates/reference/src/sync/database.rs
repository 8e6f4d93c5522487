//! One blocking interface to SQLite and MariaDB, for the SQL that both understand.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, Value};
use rusqlite::params_from_iter;
use tokio::runtime::Handle;

use super::tables::{Id, Link, Row, Table};
use crate::mariadb::table_options;

/// Do not use this from async code: MariaDB's client is driven by blocking on `runtime`.
pub(crate) enum Database {
    Sqlite(PathBuf),
    MariaDb { options: Opts, runtime: Handle },
}

pub enum Connection {
    Sqlite(rusqlite::Connection),
    MariaDb(Conn, Handle),
}

#[derive(Clone, Copy)]
pub enum Param<'a> {
    Int(i64),
    Text(&'a str),
}

impl Database {
    pub(crate) fn connect(&self) -> Result<Connection> {
        Ok(match self {
            Self::Sqlite(path) => Connection::Sqlite(open_sqlite(path)?),
            Self::MariaDb { options, runtime } => {
                Connection::MariaDb(runtime.block_on(Conn::new(options.clone()))?, runtime.clone())
            }
        })
    }
}

pub(crate) fn open_sqlite(path: &Path) -> Result<rusqlite::Connection> {
    let sqlite = rusqlite::Connection::open(path)?;
    sqlite.busy_timeout(Duration::from_secs(30))?;
    sqlite.set_prepared_statement_cache_capacity(64);
    // The file is a scratch copy, so nothing needs to survive a power cut.
    sqlite.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF")?;
    Ok(sqlite)
}

impl Connection {
    /// Creates a table. `updated_at` has no index, as in the system that this service reproduces.
    pub fn create(&mut self, table: Table) -> Result<()> {
        let (key, options) = match self {
            Self::Sqlite(_) => ("INTEGER PRIMARY KEY AUTOINCREMENT", String::new()),
            Self::MariaDb(..) => ("BIGINT PRIMARY KEY AUTO_INCREMENT", table_options(table.name())),
        };
        self.run(&format!(
            "CREATE TABLE {table} (id {key}, parent_id BIGINT NOT NULL, \
             text MEDIUMTEXT NOT NULL, updated_at BIGINT NOT NULL) {options}"
        ))?;
        self.run(&format!("CREATE INDEX {table}_by_parent ON {table} (parent_id)"))
    }

    pub fn run(&mut self, sql: &str) -> Result<()> {
        match self {
            Self::Sqlite(sqlite) => sqlite.execute_batch(sql)?,
            Self::MariaDb(conn, runtime) => runtime.block_on(conn.query_drop(sql))?,
        }
        Ok(())
    }

    pub fn execute(&mut self, sql: &str, params: &[Param]) -> Result<()> {
        match self {
            Self::Sqlite(sqlite) => {
                sqlite.prepare_cached(sql)?.execute(params_from_iter(params))?;
            }
            Self::MariaDb(conn, runtime) => {
                runtime.block_on(conn.exec_drop(sql, values(params)))?
            }
        }
        Ok(())
    }

    pub fn last_inserted(&self) -> Id {
        match self {
            Self::Sqlite(sqlite) => sqlite.last_insert_rowid(),
            Self::MariaDb(conn, _) => conn.last_insert_id().unwrap_or(0) as Id,
        }
    }

    /// Selects rows of `table`. `rest` is the SQL that follows the `FROM` clause.
    pub fn rows(&mut self, table: Table, rest: &str, params: &[Param]) -> Result<Vec<Row>> {
        let sql = format!("SELECT id, parent_id, text, updated_at FROM {table} {rest}");
        let row = |(id, parent_id, text, updated_at)| Row { id, parent_id, text, updated_at };
        Ok(self.select(&sql, params)?.into_iter().map(row).collect())
    }

    pub fn links(&mut self, table: Table, rest: &str, params: &[Param]) -> Result<Vec<Link>> {
        let sql = format!("SELECT id, parent_id FROM {table} {rest}");
        let link = |(id, parent_id)| Link { id, parent_id };
        Ok(self.select(&sql, params)?.into_iter().map(link).collect())
    }

    pub fn parent_of(&mut self, table: Table, id: Id) -> Result<Option<Id>> {
        Ok(self.links(table, "WHERE id = ?", &[Param::Int(id)])?.pop().map(|link| link.parent_id))
    }

    pub fn restaurants(&mut self) -> Result<Vec<Id>> {
        let links = self.links(Table::Restaurants, "ORDER BY id", &[])?;
        Ok(links.into_iter().map(|link| link.id).collect())
    }

    fn select<T>(&mut self, sql: &str, params: &[Param]) -> Result<Vec<T>>
    where
        T: mysql_async::prelude::FromRow + Send + 'static,
        T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>,
    {
        Ok(match self {
            Self::Sqlite(sqlite) => sqlite
                .prepare_cached(sql)?
                .query_map(params_from_iter(params), |row| T::try_from(row))?
                .collect::<Result<_, _>>()?,
            Self::MariaDb(conn, runtime) => runtime.block_on(conn.exec(sql, values(params)))?,
        })
    }

    /// Until `COMMIT`, every read sees the database as the first one did.
    pub fn begin_snapshot(&mut self) -> Result<()> {
        if let Self::MariaDb(..) = self {
            self.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
        }
        self.run("BEGIN")
    }

    pub fn write_together<T>(&mut self, write: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.run(if let Self::Sqlite(_) = self { "BEGIN IMMEDIATE" } else { "BEGIN" })?;
        let written = write(self);
        let ended = self.run(if written.is_ok() { "COMMIT" } else { "ROLLBACK" });
        written.and_then(|value| ended.map(|()| value))
    }
}

impl rusqlite::ToSql for Param<'_> {
    fn to_sql(&self, place: rusqlite::types::Assign) -> rusqlite::Result<()> {
        match self {
            Param::Int(number) => number.to_sql(place),
            Param::Text(text) => text.to_sql(place),
        }
    }
}

fn values(params: &[Param]) -> Vec<Value> {
    let value = |param: &Param| match *param {
        Param::Int(number) => number.into(),
        Param::Text(text) => text.into(),
    };
    params.iter().map(value).collect()
}
