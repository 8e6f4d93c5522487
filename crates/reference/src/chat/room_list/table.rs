//! The table of listings, in SQLite or MariaDB. SQL for it must run on both, and write `{table}`
//! for its name.

use anyhow::Context;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder, Pool};
use rusqlite::params_from_iter;
use rusqlite::types::Value;

use super::{Answer, Db, Listing, Refusal, RoomId, Status};
use crate::chat::db::Queries;

pub(crate) type Values = Vec<Value>;

type Row = (RoomId, String, u8, i64, String);

impl From<Status> for Value {
    fn from(status: Status) -> Self {
        Self::Integer(status as i64)
    }
}

pub(crate) struct Table {
    name: String,
    sqlite: Db,
    mariadb: Option<Pool>,
}

impl Table {
    pub(crate) fn new(sqlite: Db, mariadb: Option<mysql_async::Opts>, namespace: &str) -> Self {
        let name = mariadb.as_ref().map_or("listings".into(), |_| format!("{namespace}_listings"));
        // Make MariaDB report the rows that an update matched, as SQLite does, and not only those
        // it changed.
        let pool = |options| Pool::new(OptsBuilder::from_opts(options).client_found_rows(true));
        Self { name, sqlite, mariadb: mariadb.map(pool) }
    }

    /// Copies the listings from SQLite to MariaDB, if MariaDB is in use.
    pub(crate) async fn install(&self) -> Answer<()> {
        if self.mariadb.is_none() {
            return Ok(());
        }
        let create = "CREATE TABLE {table} (
            id INT UNSIGNED PRIMARY KEY, name VARCHAR(100) NOT NULL, status TINYINT NOT NULL,
            last_post BIGINT NOT NULL, preview VARCHAR(100) NOT NULL) CHARACTER SET utf8mb4";
        self.execute(create, Values::new()).await?;
        let rows: Vec<(Value, Value, Value, Value, Value)> =
            self.sqlite.read(|db| Ok(db.all("SELECT * FROM listings", [])?)).await?;
        for chunk in rows.chunks(1000) {
            let places = vec!["(?, ?, ?, ?, ?)"; chunk.len()].join(", ");
            let values = chunk.iter().cloned().flat_map(<[Value; 5]>::from).collect();
            self.execute(&format!("INSERT INTO {{table}} VALUES {places}"), values).await?;
        }
        Ok(())
    }

    pub(crate) async fn clear(&self) -> anyhow::Result<()> {
        let Some(pool) = &self.mariadb else { return Ok(()) };
        connect(pool).await?.query_drop(format!("DROP TABLE IF EXISTS {}", self.name)).await?;
        Ok(())
    }

    /// Returns the number of rows matched.
    pub(crate) async fn execute(&self, sql: &str, values: Values) -> Answer<u64> {
        let sql = sql.replace("{table}", &self.name);
        let Some(pool) = &self.mariadb else {
            let matched = self.sqlite.write(move |db| Ok(db.run(&sql, params_from_iter(values))?));
            return Ok(matched.await? as u64);
        };
        let mut connection = connect(pool).await?;
        connection.exec_drop(sql, for_mariadb(values)).await?;
        Ok(connection.affected_rows())
    }

    pub(crate) async fn select(&self, sql: &str, values: Values) -> Answer<Vec<Listing>> {
        let sql = sql.replace("{table}", &self.name);
        let rows: Vec<Row> = match &self.mariadb {
            Some(pool) => connect(pool).await?.exec(sql, for_mariadb(values)).await?,
            None => self.sqlite.read(move |db| Ok(db.all(&sql, params_from_iter(values))?)).await?,
        };
        let listing = |(id, name, status, last_post, preview): Row| {
            let status = [Status::New, Status::InProgress, Status::Done][usize::from(status)];
            Listing { id, name, status, last_post, preview }
        };
        Ok(rows.into_iter().map(listing).collect())
    }

    pub(crate) async fn row(&self, room: RoomId) -> Answer<Listing> {
        let mut found =
            self.select("SELECT * FROM {table} WHERE id = ?", vec![room.into()]).await?;
        found.pop().ok_or_else(|| Refusal::not_found(format!("no room {room}")))
    }
}

async fn connect(pool: &Pool) -> anyhow::Result<Conn> {
    pool.get_conn().await.context("cannot reach MariaDB")
}

fn for_mariadb(values: Values) -> Vec<mysql_async::Value> {
    let convert = |value| match value {
        Value::Null => mysql_async::Value::NULL,
        Value::Integer(number) => number.into(),
        Value::Real(number) => number.into(),
        Value::Text(text) => text.into(),
        Value::Blob(bytes) => bytes.into(),
    };
    values.into_iter().map(convert).collect()
}
