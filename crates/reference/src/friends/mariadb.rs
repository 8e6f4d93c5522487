//! Shards on a MariaDB server. Each shard is a table, and has its own connections.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, OptsBuilder};

use super::fixture::{Population, Profile, UserId};
use crate::mariadb::{ROWS_PER_INSERT, empty_database, table_options};

/// Requests overlap, so a shard gets further connections as the run goes on.
const CONNECTIONS_PER_SHARD: usize = 3;

/// Creates and fills the service's database. Returns the options for connecting to it, and the
/// server's address.
pub(crate) async fn load(
    url: &url::Url,
    population: &Population,
    shards: usize,
) -> Result<(Opts, SocketAddr)> {
    let options = empty_database(url, "chatstorm_friends").await?;
    let mut server = Conn::new(options.clone()).await?;
    let needed = shards * CONNECTIONS_PER_SHARD;
    ensure!(
        server.query_first("SELECT @@max_connections").await? >= Some(needed),
        "{shards} shards need more connections than MariaDB allows; raise its max_connections to {needed}"
    );
    for shard in 0..shards {
        let columns = "id INT UNSIGNED PRIMARY KEY, name TEXT NOT NULL, status TEXT NOT NULL";
        let options = table_options(&format!("users_{shard}"));
        server.query_drop(format!("CREATE TABLE users_{shard} ({columns}) {options}")).await?;
        for profiles in
            Vec::from_iter(population.profiles_on(shard, shards)).chunks(ROWS_PER_INSERT)
        {
            let places = vec!["(?, ?, ?)"; profiles.len()].join(",");
            let values = profiles.iter().flat_map(|profile| -> [mysql_async::Value; 3] {
                [profile.id.into(), (&profile.name).into(), (&profile.status).into()]
            });
            server
                .exec_drop(
                    format!("INSERT INTO users_{shard} VALUES {places}"),
                    Vec::from_iter(values),
                )
                .await?;
        }
    }
    server.disconnect().await?;
    // A host name may have several addresses. Connecting finds one at which the server listens.
    let reached =
        tokio::net::TcpStream::connect((options.ip_or_hostname(), options.tcp_port())).await;
    Ok((options, reached?.peer_addr()?))
}

pub(crate) async fn connect(options: &Opts, link: SocketAddr) -> Result<Conn> {
    let options = OptsBuilder::from_opts(options.clone()).ip_or_hostname(link.ip().to_string());
    Ok(Conn::new(options.tcp_port(link.port())).await?)
}

pub(crate) async fn query(
    connection: &mut Conn,
    shard: usize,
    ids: &[UserId],
) -> Result<Vec<Profile>> {
    // The ids go into the SQL text, because preparing a statement for each length of list would
    // cost an extra round trip.
    let ids = ids.iter().map(UserId::to_string).collect::<Vec<_>>().join(",");
    let select = format!("SELECT id, name, status FROM users_{shard} WHERE id IN ({ids})");
    Ok(connection.query_map(select, |(id, name, status)| Profile { id, name, status }).await?)
}
