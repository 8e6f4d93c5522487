//! A sorted set of room ids, in memory or in Redis. Of equal scores, the higher id ranks first.

use std::collections::BTreeSet;
use std::sync::Mutex;

use anyhow::Result;
use redis::cmd;
use rustc_hash::FxHashMap;

use super::{Link, RoomId};

pub(crate) enum Scores {
    Local(Mutex<LocalSet>),
    Redis { link: Link, key: String },
}

#[derive(Default)]
pub(crate) struct LocalSet {
    scores: FxHashMap<RoomId, i64>,
    /// This set cannot look up by rank as Redis can, so a deep page has to walk to its offset.
    ordered: BTreeSet<(i64, RoomId)>,
}

impl Scores {
    pub(crate) fn new(redis: Option<Link>, namespace: &str) -> Self {
        match redis {
            Some(link) => Self::Redis { link, key: format!("{namespace}:rooms") },
            None => Self::Local(Mutex::default()),
        }
    }

    pub(crate) async fn set(&self, entries: Vec<(RoomId, i64)>) -> Result<()> {
        match self {
            Self::Local(set) => {
                let mut set = set.lock().unwrap();
                for (room, score) in entries {
                    if let Some(old) = set.scores.insert(room, score) {
                        set.ordered.remove(&(old, room));
                    }
                    set.ordered.insert((score, room));
                }
                Ok(())
            }
            Self::Redis { link, key } => {
                // Ids are zero-padded because Redis breaks a tie by comparing the members as text.
                let members = entries.iter().map(|(room, score)| (score, format!("{room:010}")));
                link.query(cmd("ZADD").arg(key).arg(members.collect::<Vec<_>>())).await
            }
        }
    }

    pub(crate) async fn highest(&self, offset: usize, count: usize) -> Result<Vec<RoomId>> {
        match self {
            Self::Local(set) => {
                let set = set.lock().unwrap();
                Ok(set.ordered.iter().rev().skip(offset).take(count).map(|(_, id)| *id).collect())
            }
            Self::Redis { .. } if count == 0 => Ok(Vec::new()),
            Self::Redis { link, key } => {
                link.query(cmd("ZRANGE").arg((key, offset, offset + count - 1, "REV"))).await
            }
        }
    }

    pub(crate) async fn clear(&self) -> Result<()> {
        match self {
            Self::Local(_) => Ok(()),
            Self::Redis { link, key } => link.query(cmd("UNLINK").arg(key)).await,
        }
    }
}
