//! Chooses a database for a service's tables on the user's MariaDB server, and empties it of tables
//! from earlier starts. It never drops any other table.

use anyhow::{Context, Result, bail};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, OptsBuilder};

pub(crate) const ROWS_PER_INSERT: usize = 1000;
const MOST_NAMES: usize = 9;

/// The comment that marks a table as ours. It includes the table's name, so that a user's copy of
/// the table, which keeps the comment, is not dropped.
fn mark(table: &str) -> String {
    format!("chatstorm made {table}, and drops it at its next start")
}

/// The options that must end the `CREATE TABLE` of each table in an [`empty_database`].
pub(crate) fn table_options(table: &str) -> String {
    format!("CHARACTER SET utf8mb4 COMMENT '{}'", mark(table))
}

/// Returns the options for connecting to an empty database.
///
/// It tries `stem`, `stem_2` and so on, takes the first that holds only tables from an earlier
/// start, and drops those tables. Nothing else is dropped, and a database named in the URL is left
/// alone.
pub(crate) async fn empty_database(url: &url::Url, stem: &'static str) -> Result<Opts> {
    let given = Opts::from_url(url.as_str()).context("the MariaDB URL is not understood")?;
    let place = format!("{}:{}", given.ip_or_hostname(), given.tcp_port());
    // Without `prefer_socket(false)`, the client would switch from TCP to the server's Unix socket.
    let options = OptsBuilder::from_opts(given).prefer_socket(false).db_name(None::<String>);
    let connected = Conn::new(options.clone()).await;
    let mut server = connected.with_context(|| format!("cannot log in to MariaDB at {place}"))?;
    for nth in 1..=MOST_NAMES {
        let name = if nth == 1 { stem.to_owned() } else { format!("{stem}_{nth}") };
        let is_empty = try_to_empty(&mut server, &name).await.with_context(|| {
            format!("cannot set up the database {name}; grant the user all on `{stem}%`.*")
        })?;
        if is_empty {
            server.disconnect().await?;
            return Ok(options.db_name(Some(name)).into());
        }
    }
    bail!("{stem} to {stem}_{MOST_NAMES} all hold tables that are not chatstorm's; empty one")
}

async fn try_to_empty(server: &mut Conn, database: &str) -> Result<bool> {
    let list =
        "SELECT table_name, table_comment FROM information_schema.tables WHERE table_schema = ?";
    let tables: Vec<(String, String)> = server.exec(list, (database,)).await?;
    if tables.iter().any(|(table, comment)| *comment != mark(table)) {
        return Ok(false);
    }
    server.query_drop(format!("CREATE DATABASE IF NOT EXISTS {database}")).await?;
    for (table, _) in tables {
        server.query_drop(format!("DROP TABLE {database}.`{}`", table.replace('`', "``"))).await?;
    }
    Ok(true)
}
