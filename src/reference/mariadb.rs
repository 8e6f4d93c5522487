//! A database of a service's own on someone's MariaDB server.

use anyhow::{Context, Result};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, OptsBuilder};

pub const ROWS_PER_INSERT: usize = 1000;

/// Drops and creates the database `name`, and gives the way into it. A database that the URL
/// names is left alone.
pub async fn fresh_database(url: &url::Url, name: &'static str) -> Result<Opts> {
    let given = Opts::from_url(url.as_str()).context("the MariaDB URL is not understood")?;
    let place = format!("{}:{}", given.ip_or_hostname(), given.tcp_port());
    // The client would otherwise leave TCP for the server's Unix socket.
    let options = OptsBuilder::from_opts(given).prefer_socket(false).db_name(None::<String>);
    let connected = Conn::new(options.clone()).await;
    let mut server = connected.with_context(|| format!("cannot log in to MariaDB at {place}"))?;
    server.query_drop(format!("DROP DATABASE IF EXISTS {name}")).await?;
    server.query_drop(format!("CREATE DATABASE {name} CHARACTER SET utf8mb4")).await?;
    server.disconnect().await?;
    Ok(options.db_name(Some(name)).into())
}
