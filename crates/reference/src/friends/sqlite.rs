//! An SQLite shard behind a socket. A request is one line with a JSON list of ids, and the reply is
//! one line with their profiles.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use rusqlite::{Connection, OpenFlags};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::fixture::{Population, Profile, UserId};
use super::link::accept_each;
use crate::fixture::cached;

/// Starts every shard, and gives their addresses in order.
pub(crate) async fn start(population: &Population, shards: usize) -> Result<Vec<SocketAddr>> {
    let file = |shard| format!("{shard}.sqlite");
    let identity = (population.identity(), include_str!("sqlite.rs"), shards);
    let folder = cached("friends", &identity, |folder| {
        (0..shards).try_for_each(|shard| {
            fill(
                &Connection::open(folder.join(file(shard)))?,
                population.profiles_on(shard, shards),
            )
        })
    })?;
    let mut addresses = Vec::new();
    for shard in 0..shards {
        let path = folder.join(file(shard));
        let database = Arc::new(Mutex::new(Connection::open_with_flags(
            path,
            OpenFlags::SQLITE_OPEN_READ_ONLY,
        )?));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        addresses.push(listener.local_addr()?);
        tokio::spawn(accept_each(listener, move |client| answer(client, database.clone())));
    }
    Ok(addresses)
}

fn fill(database: &Connection, profiles: impl Iterator<Item = Profile>) -> Result<()> {
    database.execute_batch(
        "PRAGMA synchronous = OFF; BEGIN;
         CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT NOT NULL, status TEXT NOT NULL)",
    )?;
    let mut insert = database.prepare("INSERT INTO users VALUES (?, ?, ?)")?;
    for Profile { id, name, status } in profiles {
        insert.execute((id, name, status))?;
    }
    Ok(database.execute_batch("COMMIT")?)
}

async fn answer(client: TcpStream, database: Arc<Mutex<Connection>>) -> io::Result<()> {
    let mut requests = BufReader::new(client).lines();
    while let Some(ids) = requests.next_line().await? {
        let profiles = select(&database.lock().expect("no query panics"), &ids);
        requests.get_mut().write_all(&line(&profiles.map_err(io::Error::other)?)?).await?;
    }
    Ok(())
}

fn select(database: &Connection, ids: &str) -> rusqlite::Result<Vec<Profile>> {
    database
        .prepare_cached(
            "SELECT id, name, status FROM users WHERE id IN (SELECT value FROM json_each(?))",
        )?
        .query_map([ids], |row| {
            Ok(Profile { id: row.get(0)?, name: row.get(1)?, status: row.get(2)? })
        })?
        .collect()
}

pub(crate) async fn query(
    shard: &mut BufReader<TcpStream>,
    ids: &[UserId],
) -> Result<Vec<Profile>> {
    shard.write_all(&line(&ids)?).await?;
    let mut reply = String::new();
    shard.read_line(&mut reply).await?;
    Ok(serde_json::from_str(&reply)?)
}

fn line(value: &impl serde::Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}
