//! The backplane: the ordered log of events that every node follows, and from which a client
//! resumes.

mod local;
mod streams;

use std::sync::Arc;

use anyhow::Result;

use super::event::{Cursor, Event};
use super::redis_link::Link;

/// How many events are kept for clients to resume from.
const RETAINED: usize = 100_000;
/// The most events that one read returns.
const BATCH: usize = 128;

pub(crate) type Entry = (Cursor, Arc<Event>);

#[derive(Clone)]
pub(crate) enum Backplane {
    Local(Arc<local::Log>),
    Streams(streams::Stream),
}

impl Backplane {
    pub(crate) fn new(redis: Option<Link>, namespace: &str) -> Self {
        match redis {
            Some(link) => Self::Streams(streams::Stream::new(link, namespace)),
            None => Self::Local(Arc::new(local::Log::new(RETAINED))),
        }
    }

    /// Returns a handle with its own connection, because [`Backplane::wait_after`] blocks the one
    /// it uses.
    pub(crate) fn for_waiting(&self) -> Self {
        match self {
            Self::Local(_) => self.clone(),
            Self::Streams(stream) => Self::Streams(stream.on_own_connection()),
        }
    }

    pub(crate) async fn append(&self, event: Event) -> Result<()> {
        match self {
            Self::Local(log) => log.append(event),
            Self::Streams(stream) => stream.append(&event).await?,
        }
        Ok(())
    }

    /// Returns the next batch of events after `cursor`, which is empty at the end of the log.
    pub(crate) async fn read_after(&self, cursor: Cursor) -> Result<Vec<Entry>> {
        match self {
            Self::Local(log) => Ok(log.read_after(cursor)),
            Self::Streams(stream) => stream.read_after(cursor, false).await,
        }
    }

    /// Like [`Self::read_after`], but at the end of the log it waits a while for new events.
    pub(crate) async fn wait_after(&self, cursor: Cursor) -> Result<Vec<Entry>> {
        match self {
            Self::Local(log) => Ok(log.wait_after(cursor).await),
            Self::Streams(stream) => stream.read_after(cursor, true).await,
        }
    }

    /// Whether every event after `cursor` is sure to be still in the log.
    pub(crate) async fn reaches_back_to(&self, cursor: Cursor) -> Result<bool> {
        let oldest_if_full = match self {
            Self::Local(log) => log.oldest_if_full(),
            Self::Streams(stream) => stream.oldest_if_full().await?,
        };
        Ok(oldest_if_full.is_none_or(|oldest| oldest <= cursor))
    }

    pub(crate) async fn clear(&self) -> Result<()> {
        match self {
            Self::Local(_) => Ok(()),
            Self::Streams(stream) => stream.clear().await,
        }
    }
}
