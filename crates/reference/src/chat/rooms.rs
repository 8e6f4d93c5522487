//! Rooms and who is in them.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, put};
use axum::{Json, Router};
use rusqlite::Connection;
use serde::Deserialize;
use serde_json::{Value, json};

use super::access::require_user;
use super::db::Queries;
use super::event::Event;
use super::user::User;
use super::{Answer, RoomId, Shared, UserId, now_ms, unread};
use crate::refusal::Refusal;

const MAX_NAME_CHARS: usize = 100;

pub(crate) fn routes() -> Router<Shared> {
    Router::new()
        .route("/rooms", get(list).post(create))
        .route("/rooms/{room}/membership", put(enter).delete(exit))
}

/// The user's rooms, sorted.
pub(crate) fn of(db: &Connection, user: UserId) -> Answer<Vec<RoomId>> {
    require_user(db, user)?;
    let rooms = db.all("SELECT room FROM members WHERE user = ? ORDER BY room", [user])?;
    Ok(rooms.into_iter().map(|(room,)| room).collect())
}

/// Adds a user to a room, with nothing unread. Joining twice changes nothing.
pub(crate) fn join(
    db: &Connection,
    unread: &dyn unread::Design,
    user: UserId,
    room: RoomId,
) -> Answer<()> {
    require_user(db, user)?;
    let last: Option<(u32,)> = db.first("SELECT last_message FROM rooms WHERE id = ?", [room])?;
    let (last,) = last.ok_or_else(|| Refusal::not_found(format!("no room {room}")))?;
    if db.run("INSERT OR IGNORE INTO members VALUES (?, ?, ?)", [user, room, last])? > 0 {
        unread.moved(db, user, room)?;
    }
    Ok(())
}

pub(crate) fn leave(
    db: &Connection,
    unread: &dyn unread::Design,
    user: UserId,
    room: RoomId,
) -> Answer<()> {
    db.run("DELETE FROM members WHERE user = ? AND room = ?", [user, room])?;
    Ok(unread.moved(db, user, room)?)
}

async fn list(State(chat): State<Shared>, User(user): User) -> Answer<Json<Value>> {
    Ok(Json(json!({ "rooms": chat.db.read(move |db| of(db, user)).await? })))
}

#[derive(Deserialize)]
struct NewRoom {
    name: String,
    #[serde(default)]
    members: Vec<UserId>,
}

async fn create(
    State(chat): State<Shared>,
    User(creator): User,
    Json(NewRoom { name, mut members }): Json<NewRoom>,
) -> Answer<Json<Value>> {
    if name.chars().count() > MAX_NAME_CHARS {
        return Err(Refusal::bad_request(format!(
            "a name has at most {MAX_NAME_CHARS} characters"
        )));
    }
    members.push(creator);
    members.sort_unstable();
    members.dedup();
    let (unread, founders) = (chat.config.unread, members.clone());
    let found = move |db: &Connection| {
        db.run("INSERT INTO rooms DEFAULT VALUES", [])?;
        let room = db.last_insert_rowid().try_into()?;
        founders.into_iter().try_for_each(|user| join(db, unread, user, room))?;
        Ok(room)
    };
    let room = chat.db.write(found).await?;
    chat.room_list.add(room, name, now_ms()).await?;
    for user in members {
        chat.publish(Event::Joined { room, user }).await?;
    }
    Ok(Json(json!({ "id": room })))
}

/// Every node follows the backplane in order, so a change of membership that is on it takes effect
/// before anything that is posted after the reply. It is published for a member too, whose first
/// join may not have reached the backplane.
async fn enter(
    State(chat): State<Shared>,
    User(user): User,
    Path(room): Path<RoomId>,
) -> Answer<StatusCode> {
    let unread = chat.config.unread;
    chat.db.write(move |db| join(db, unread, user, room)).await?;
    chat.publish(Event::Joined { room, user }).await.map(|()| StatusCode::NO_CONTENT)
}

async fn exit(
    State(chat): State<Shared>,
    User(user): User,
    Path(room): Path<RoomId>,
) -> Answer<StatusCode> {
    let unread = chat.config.unread;
    chat.db.write(move |db| leave(db, unread, user, room)).await?;
    chat.publish(Event::Left { room, user }).await.map(|()| StatusCode::NO_CONTENT)
}
