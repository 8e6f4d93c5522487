//! Likes, which a user may repeat. Every design stores the array of user ids; they differ in what
//! the room is sent.

pub mod ids;
pub mod ids_once;
pub mod length;

use axum::extract::ws::Utf8Bytes;
use axum::extract::{Path, State};
use axum::routing::post;
use axum::{Json, Router};
use prometheus_client::metrics::counter::Counter;
use rusqlite::Connection;
use serde::Serialize;

use super::access::require_member;
use super::db::Queries;
use super::event::{self, Cursor, Event, Liked, Render};
use super::user::User;
use super::{Answer, Chat, MessageId, RoomId, Shared, UserId, messages};

#[derive(Clone, Copy)]
pub enum Design {
    Length,
    Ids,
    IdsOnce,
}

pub const DESIGNS: &[(&str, Design)] =
    &[("length", Design::Length), ("ids", Design::Ids), ("ids-once", Design::IdsOnce)];

/// Everything needed to make a frame, except its `likes` field.
pub struct Envelope {
    pub liked: Liked,
    pub cursor: Cursor,
    pub serialisations: Counter,
}

impl Envelope {
    fn serialise(&self, likes: impl Serialize) -> Utf8Bytes {
        #[derive(Serialize)]
        #[serde(tag = "type", rename = "likes")]
        struct Frame<T> {
            room: RoomId,
            message: MessageId,
            likes: T,
            cursor: Cursor,
        }
        self.serialisations.inc();
        let Liked { room, message, .. } = self.liked;
        event::serialise(&Frame { room, message, likes, cursor: self.cursor })
    }
}

pub(super) fn routes() -> Router<Shared> {
    let create = async |State(chat): State<Shared>, User(user), Path(message)| {
        like(&chat, user, message).await.map(Json)
    };
    Router::new().route("/messages/{message}/likes", post(create))
}

pub(super) async fn like(chat: &Chat, user: UserId, message: MessageId) -> Answer<Liked> {
    let record = move |db: &Connection| {
        let room = messages::find(db, message)?.room;
        require_member(db, user, room)?;
        Ok(Liked { room, message, count: append(db, message, &[user])? })
    };
    let liked = chat.db.write(record).await?;
    chat.publish(Event::Likes(liked)).await?;
    Ok(liked)
}

pub(super) async fn render(chat: &Chat, cursor: Cursor, liked: Liked) -> Answer<Render> {
    let serialisations = chat.counters.like_serialisations.clone();
    let envelope = Envelope { liked, cursor, serialisations };
    // The array only grows, so its first `count` ids are what it was at this like.
    let users = chat.db.read(move |db| {
        let stored = stored(db, liked.message)?;
        let ids = stored.as_chunks().0.iter().take(liked.count as usize);
        Ok(ids.map(|id| UserId::from_le_bytes(*id)).collect())
    });
    Ok(match chat.config.likes {
        Design::Ids => ids::render(envelope, users.await?),
        Design::IdsOnce => ids_once::render(envelope, users.await?),
        Design::Length => length::render(envelope),
    })
}

/// Adds likes from `users` to the message, and returns how many it now has.
pub(super) fn append(
    db: &Connection,
    message: MessageId,
    users: &[UserId],
) -> rusqlite::Result<u32> {
    let mut array = stored(db, message)?;
    array.extend(users.iter().flat_map(|user| user.to_le_bytes()));
    db.run("REPLACE INTO likes VALUES (?, ?)", (message, &array))?;
    Ok((array.len() / size_of::<UserId>()) as u32)
}

fn stored(db: &Connection, message: MessageId) -> rusqlite::Result<Vec<u8>> {
    let row = db.first("SELECT users FROM likes WHERE message = ?", [message])?;
    Ok(row.map(|(array,)| array).unwrap_or_default())
}
