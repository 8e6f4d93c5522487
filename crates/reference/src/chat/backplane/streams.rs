//! The backplane as one Redis stream.

use std::sync::Arc;

use anyhow::{Context, Result};
use redis::cmd;
use redis::streams::{StreamId, StreamRangeReply, StreamReadReply};

use super::{BATCH, Entry, RETAINED};
use crate::chat::event::{Cursor, Event};
use crate::chat::redis_link::Link;

/// How long a read blocks. This is well under the link's timeout, so that a quiet stream is not
/// mistaken for a dead server.
const BLOCK_MS: u64 = 500;

#[derive(Clone)]
pub(crate) struct Stream {
    link: Link,
    key: String,
}

impl Stream {
    pub(crate) fn new(link: Link, namespace: &str) -> Self {
        Self { link, key: format!("{namespace}:events") }
    }

    pub(crate) fn on_own_connection(&self) -> Self {
        Self { link: self.link.another(), key: self.key.clone() }
    }

    pub(crate) async fn append(&self, event: &Event) -> Result<()> {
        let entry = (("MAXLEN", "~", RETAINED), "*", "event", serde_json::to_string(event)?);
        self.link.query(cmd("XADD").arg(&self.key).arg(entry)).await
    }

    pub(crate) async fn read_after(&self, cursor: Cursor, wait: bool) -> Result<Vec<Entry>> {
        let mut read = cmd("XREAD");
        read.arg(("COUNT", BATCH)).arg(wait.then_some(("BLOCK", BLOCK_MS)));
        read.arg(("STREAMS", &self.key, cursor.to_string()));
        let reply: Option<StreamReadReply> = self.link.query(&read).await?;
        reply.iter().flat_map(|reply| &reply.keys).flat_map(|key| &key.ids).map(decode).collect()
    }

    /// The cursor of the oldest event kept. None while the stream is too short to have been
    /// trimmed.
    pub(crate) async fn oldest_if_full(&self) -> Result<Option<Cursor>> {
        if self.link.query::<usize>(cmd("XLEN").arg(&self.key)).await? < RETAINED {
            return Ok(None);
        }
        let oldest: StreamRangeReply =
            self.link.query(cmd("XRANGE").arg((&self.key, "-", "+", "COUNT", 1))).await?;
        oldest.ids.first().map(|entry| entry.id.parse()).transpose()
    }

    pub(crate) async fn clear(&self) -> Result<()> {
        self.link.query(cmd("UNLINK").arg(&self.key)).await
    }
}

fn decode(entry: &StreamId) -> Result<Entry> {
    let json: String = entry.get("event").context("a stream entry holds no event")?;
    Ok((entry.id.parse()?, Arc::new(serde_json::from_str(&json)?)))
}
