//! Polls. The designs differ in when the room hears of a vote.

mod batched;
mod each;

use axum::extract::{Path, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use rusqlite::Connection;
use serde::Deserialize;
use serde_json::{Value, json};

use super::access::require_member;
use super::db::Queries;
use super::event::Tally;
use super::user::User;
use super::{Answer, PollId, RoomId, Shared, UserId};
use crate::refusal::Refusal;
pub(crate) use batched::Timers;

#[derive(Clone, Copy)]
pub(crate) enum Design {
    Batched,
    Each,
}

pub(crate) const DESIGNS: &[(&str, Design)] =
    &[("batched", Design::Batched), ("each", Design::Each)];

const MAX_OPTIONS: usize = 20;

pub(crate) fn routes() -> Router<Shared> {
    Router::new().route("/rooms/{room}/polls", post(create)).route("/polls/{poll}", get(show))
}

pub(crate) async fn vote(chat: &Shared, user: UserId, poll: PollId, choice: u32) -> Answer<()> {
    let record = move |db: &Connection| {
        require_member(db, user, room_of(db, poll)?)?;
        if db.run("INSERT OR IGNORE INTO voters VALUES (?, ?)", [poll, user])? == 0 {
            return Err(Refusal::conflict(format!("user {user} has voted already")));
        }
        let count = "UPDATE poll_options SET votes = votes + 1 WHERE poll = ? AND choice = ?";
        if db.run(count, [poll, choice])? == 0 {
            return Err(Refusal::bad_request(format!("poll {poll} has no choice {choice}")));
        }
        tally(db, poll)
    };
    let tally = chat.db.write(record).await?;
    match chat.config.polls {
        Design::Each => each::announce(chat, tally).await?,
        Design::Batched => batched::announce(chat, poll),
    }
    Ok(())
}

fn room_of(db: &Connection, poll: PollId) -> Answer<RoomId> {
    let room = db.first("SELECT room FROM polls WHERE id = ?", [poll])?;
    room.map(|(room,)| room).ok_or_else(|| Refusal::not_found(format!("no poll {poll}")))
}

fn tally(db: &Connection, poll: PollId) -> Answer<Tally> {
    let rows = db.all("SELECT votes FROM poll_options WHERE poll = ? ORDER BY choice", [poll])?;
    let counts: Vec<u32> = rows.into_iter().map(|(votes,)| votes).collect();
    Ok(Tally { room: room_of(db, poll)?, poll, total: counts.iter().sum(), counts })
}

#[derive(Deserialize)]
struct NewPoll {
    question: String,
    options: Vec<String>,
}

async fn create(
    State(chat): State<Shared>,
    User(user): User,
    Path(room): Path<RoomId>,
    Json(NewPoll { question, options }): Json<NewPoll>,
) -> Answer<Json<Value>> {
    if !(2..=MAX_OPTIONS).contains(&options.len()) {
        return Err(Refusal::bad_request(format!("a poll has 2 to {MAX_OPTIONS} options")));
    }
    let insert = move |db: &Connection| {
        require_member(db, user, room)?;
        db.run("INSERT INTO polls (room, question) VALUES (?, ?)", (room, question))?;
        let poll = db.last_insert_rowid();
        for (choice, label) in (0..).zip(options) {
            db.run("INSERT INTO poll_options VALUES (?, ?, ?, 0)", (poll, choice, label))?;
        }
        Ok(poll)
    };
    Ok(Json(json!({ "id": chat.db.write(insert).await? })))
}

async fn show(
    State(chat): State<Shared>,
    User(user): User,
    Path(poll): Path<PollId>,
) -> Answer<Json<Tally>> {
    let look = move |db: &Connection| {
        require_member(db, user, room_of(db, poll)?)?;
        tally(db, poll)
    };
    chat.db.read(look).await.map(Json)
}
