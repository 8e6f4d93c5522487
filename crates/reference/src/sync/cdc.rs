//! The `cdc` design (change data capture): each change event rebuilds its restaurant's document.
//!
//! It has only one builder. The topics are by table, so two builders could race on one restaurant
//! and leave the older document in the index.

use std::sync::Arc;

use anyhow::Result;

use super::builder::Builder;
use super::changes::{Feed, restaurants_changed};
use super::{Design, Parts};

pub(crate) struct Cdc(Arc<Feed>);

impl Cdc {
    pub(crate) fn start(parts: &Arc<Parts>, feed: Arc<Feed>) -> Result<Arc<Self>> {
        let (shared, topics) = (parts.clone(), feed.topics.clone());
        parts.threads.keep_running("builder", move || {
            Builder::new(&shared)?.consume(&topics, |events, connection| {
                let mut changed = Vec::new();
                for event in events {
                    changed.extend(restaurants_changed(event, connection, &shared.metrics)?);
                }
                Ok(changed)
            })
        })?;
        Ok(Arc::new(Self(feed)))
    }
}

impl Design for Cdc {
    fn catch_up(&self) -> Result<()> {
        self.0.wait_until_consumed()
    }

    fn reindex(&self) -> Result<()> {
        self.0.publish_snapshot()?;
        self.catch_up()
    }
}
