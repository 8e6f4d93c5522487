//! Posting, reading and deleting messages.

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{self, get};
use axum::{Json, Router};
use rusqlite::Connection;
use serde::Deserialize;
use serde_json::{Value, json};

use super::access::require_member;
use super::db::Queries;
use super::event::{Event, Message};
use super::user::User;
use super::{Answer, Chat, MessageId, RoomId, Shared, UserId, now_ms, unread};
use crate::refusal::Refusal;

const MAX_TEXT_BYTES: usize = 16 * 1024;
const HISTORY_PAGE: u32 = 50;
const MAX_HISTORY_PAGE: u32 = 1000;

pub(crate) fn routes() -> Router<Shared> {
    Router::new()
        .route("/rooms/{room}/messages", get(history).post(create))
        .route("/rooms/{room}/read", routing::post(read_all))
        .route("/messages/{message}", routing::delete(delete))
}

pub(crate) fn find(db: &Connection, id: MessageId) -> Answer<Message> {
    let message = db.first("SELECT * FROM messages WHERE id = ?", [id])?;
    message.ok_or_else(|| Refusal::not_found(format!("no message {id}")))
}

/// Stores a message, and marks the room as read up to that message for its author.
pub(crate) fn insert(
    db: &Connection,
    unread: &dyn unread::Design,
    user: UserId,
    room: RoomId,
    text: String,
) -> Answer<Message> {
    require_member(db, user, room)?;
    db.run("INSERT INTO messages (room, user, text) VALUES (?, ?, ?)", (room, user, &text))?;
    let id = db.last_insert_rowid().try_into()?;
    db.run("UPDATE rooms SET last_message = ? WHERE id = ?", [id, room])?;
    unread.posted(db, room)?;
    mark_read(db, unread, user, room, id)?;
    Ok(Message { id, room, user, text })
}

/// Moves the user's read position forward. It never moves back, or past the room's last message.
pub(crate) fn mark_read(
    db: &Connection,
    unread: &dyn unread::Design,
    user: UserId,
    room: RoomId,
    up_to: MessageId,
) -> Answer<()> {
    require_member(db, user, room)?;
    let sql = "UPDATE members
        SET last_read = max(last_read, min(?3, (SELECT last_message FROM rooms WHERE id = ?2)))
        WHERE user = ?1 AND room = ?2";
    db.run(sql, [user, room, up_to])?;
    Ok(unread.moved(db, user, room)?)
}

/// Deletes a message, and returns the room that it was in.
pub(crate) fn remove(
    db: &Connection,
    unread: &dyn unread::Design,
    user: UserId,
    id: MessageId,
) -> Answer<RoomId> {
    let message = find(db, id)?;
    if message.user != user {
        return Err(Refusal::forbidden("only its author deletes a message"));
    }
    db.run("DELETE FROM messages WHERE id = ?", [id])?;
    db.run("DELETE FROM likes WHERE message = ?", [id])?;
    db.run("INSERT INTO deletions (message) VALUES (?)", [id])?;
    unread.deleted(db, message.room, id)?;
    Ok(message.room)
}

/// Succeeds once the message is both stored and on the backplane.
pub(crate) async fn post(
    chat: &Chat,
    user: UserId,
    room: RoomId,
    text: String,
) -> Answer<MessageId> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(Refusal::bad_request(format!("a message has at most {MAX_TEXT_BYTES} bytes")));
    }
    let unread = chat.config.unread;
    let message = chat.db.write(move |db| insert(db, unread, user, room, text)).await?;
    let id = message.id;
    let announce = async {
        chat.room_list.posted(room, &message.text, now_ms()).await?;
        chat.publish(Event::Message(message)).await
    };
    if let Err(refusal) = announce.await {
        // The sender gets an error and will post again, so remove this copy from the history.
        chat.db.write(move |db| remove(db, unread, user, id)).await?;
        return Err(refusal);
    }
    chat.counters.posts.inc();
    Ok(id)
}

/// Marks the room as read up to the message `up_to`, or to its end if that is None.
pub(crate) async fn read(
    chat: &Chat,
    user: UserId,
    room: RoomId,
    up_to: Option<MessageId>,
) -> Answer<()> {
    let (unread, up_to) = (chat.config.unread, up_to.unwrap_or(MessageId::MAX));
    chat.db.write(move |db| mark_read(db, unread, user, room, up_to)).await
}

#[derive(Deserialize)]
struct Draft {
    text: String,
}

async fn create(
    State(chat): State<Shared>,
    User(user): User,
    Path(room): Path<RoomId>,
    Json(draft): Json<Draft>,
) -> Answer<Json<Value>> {
    Ok(Json(json!({ "id": post(&chat, user, room, draft.text).await? })))
}

#[derive(Deserialize)]
struct Page {
    before: Option<MessageId>,
    limit: Option<u32>,
}

async fn history(
    State(chat): State<Shared>,
    User(user): User,
    Path(room): Path<RoomId>,
    Query(page): Query<Page>,
) -> Answer<Json<Value>> {
    let limit = page.limit.unwrap_or(HISTORY_PAGE);
    if limit > MAX_HISTORY_PAGE {
        let reason = format!("`limit` is at most {MAX_HISTORY_PAGE}; read on with `before`");
        return Err(Refusal::bad_request(reason));
    }
    let newest_first = move |db: &Connection| -> Answer<Vec<Message>> {
        require_member(db, user, room)?;
        let sql = "SELECT * FROM messages WHERE room = ? AND id < ? ORDER BY id DESC LIMIT ?";
        Ok(db.all(sql, [room, page.before.unwrap_or(MessageId::MAX), limit])?)
    };
    Ok(Json(json!({ "messages": chat.db.read(newest_first).await? })))
}

async fn read_all(
    State(chat): State<Shared>,
    User(user): User,
    Path(room): Path<RoomId>,
) -> Answer<StatusCode> {
    read(&chat, user, room, None).await.map(|()| StatusCode::NO_CONTENT)
}

async fn delete(
    State(chat): State<Shared>,
    User(user): User,
    Path(id): Path<MessageId>,
) -> Answer<StatusCode> {
    let unread = chat.config.unread;
    let room = chat.db.write(move |db| remove(db, unread, user, id)).await?;
    chat.publish(Event::Deleted { room, id }).await.map(|()| StatusCode::NO_CONTENT)
}
