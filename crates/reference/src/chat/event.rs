//! The events that nodes send each other, and the frames that clients get for them.

use std::fmt;
use std::str::FromStr;

use anyhow::Context;
use axum::extract::ws::Utf8Bytes;
use rusqlite::Row;
use serde::{Deserialize, Serialize, Serializer};

use super::{MessageId, PollId, RoomId, UserId};

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Event {
    Message(Message),
    Deleted { room: RoomId, id: MessageId },
    Poll(Tally),
    Likes(Liked),
    Joined { room: RoomId, user: UserId },
    Left { room: RoomId, user: UserId },
}

impl Event {
    pub fn room(&self) -> RoomId {
        match *self {
            Self::Message(Message { room, .. })
            | Self::Deleted { room, .. }
            | Self::Poll(Tally { room, .. })
            | Self::Likes(Liked { room, .. })
            | Self::Joined { room, .. }
            | Self::Left { room, .. } => room,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    pub id: MessageId,
    pub room: RoomId,
    pub user: UserId,
    pub text: String,
}

impl TryFrom<&Row<'_>> for Message {
    type Error = rusqlite::Error;

    fn try_from(row: &Row) -> rusqlite::Result<Self> {
        let (id, room, user, text) = row.try_into()?;
        Ok(Self { id, room, user, text })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Tally {
    pub room: RoomId,
    pub poll: PollId,
    pub total: u32,
    pub counts: Vec<u32>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Liked {
    pub room: RoomId,
    pub message: MessageId,
    pub count: u32,
}

/// An event's position in the backplane, in the format of a Redis stream id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    pub millis: u64,
    pub sequence: u64,
}

impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}-{}", self.millis, self.sequence)
    }
}

impl FromStr for Cursor {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let parse = |(millis, sequence): (&str, &str)| {
            Some(Self { millis: millis.parse().ok()?, sequence: sequence.parse().ok()? })
        };
        text.split_once('-').and_then(parse).context("not the `cursor` of a frame")
    }
}

impl Serialize for Cursor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Makes the frame for one recipient.
pub type Render = Box<dyn Fn() -> Utf8Bytes + Send>;

pub fn serialise(frame: &impl Serialize) -> Utf8Bytes {
    serde_json::to_string(frame).expect("frames have only text keys").into()
}

/// Serialises `frame` now, and hands every recipient the same bytes.
pub fn shared(frame: &impl Serialize) -> Render {
    let bytes = serialise(frame);
    Box::new(move || bytes.clone())
}
