//! Likes, which a user may repeat. Every design stores the array of user ids; they differ in what
//! the room is sent.

pub mod array;
pub mod ids;
pub mod ids_once;
pub mod length;

use axum::extract::ws::Utf8Bytes;
use axum::extract::{Path, State};
use axum::routing::post;
use axum::{Json, Router};
use prometheus_client::metrics::counter::Counter;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::access::require_member;
use super::event::{self, Cursor, Event, Liked, Render};
use super::user::User;
use super::{Answer, Chat, MessageId, RoomId, Shared, UserId, messages};
use crate::refusal::Refusal;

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
    Router::new()
        .route("/messages/{message}/likes", post(create))
        .route("/messages/{message}/seed-likes", post(seed))
}

pub(super) async fn like(chat: &Chat, user: UserId, message: MessageId) -> Answer<Liked> {
    let record = move |db: &Connection| {
        let room = room_for_member(db, user, message)?;
        Ok(Liked { room, message, count: array::append(db, message, [user])? })
    };
    let liked = chat.db.write(record).await?;
    chat.publish(Event::Likes(liked)).await?;
    Ok(liked)
}

pub(super) async fn render(chat: &Chat, cursor: Cursor, liked: Liked) -> Answer<Render> {
    let serialisations = chat.counters.like_serialisations.clone();
    let envelope = Envelope { liked, cursor, serialisations };
    let users = chat.db.read(move |db| Ok(array::first(db, liked.message, liked.count)?));
    Ok(match chat.config.likes {
        Design::Ids => ids::render(envelope, users.await?),
        Design::IdsOnce => ids_once::render(envelope, users.await?),
        Design::Length => length::render(envelope),
    })
}

#[derive(Deserialize)]
struct Seed {
    count: u32,
}

/// Gives a message likes from before the run, of which the room is not told.
async fn seed(
    State(chat): State<Shared>,
    User(user): User,
    Path(message): Path<MessageId>,
    Json(Seed { count }): Json<Seed>,
) -> Answer<Json<Liked>> {
    let users = chat.config.shape.users;
    let record = move |db: &Connection| {
        let room = room_for_member(db, user, message)?;
        if array::length(db, message)?.saturating_add(count) > array::MAX_SEEDED {
            let reason = format!("a message can be seeded up to {} likes", array::MAX_SEEDED);
            return Err(Refusal::bad_request(reason));
        }
        Ok(Liked { room, message, count: array::seed(db, message, count, users)? })
    };
    chat.db.write(record).await.map(Json)
}

/// The message's room, which the user must be in.
fn room_for_member(db: &Connection, user: UserId, message: MessageId) -> Answer<RoomId> {
    let room = messages::find(db, message)?.room;
    require_member(db, user, room).map(|()| room)
}
