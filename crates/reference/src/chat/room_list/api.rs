//! The room list over HTTP.

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, put};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Status;
use crate::chat::{Answer, RoomId, Shared};
use crate::refusal::Refusal;

const PAGE_SIZE: u32 = 50;

pub(in crate::chat) fn routes() -> Router<Shared> {
    Router::new().route("/room-list", get(page)).route("/rooms/{room}/status", put(set_status))
}

#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    page: u32,
}

async fn page(
    State(chat): State<Shared>,
    Query(Page { page }): Query<Page>,
) -> Answer<Json<Value>> {
    let offset = page.checked_mul(PAGE_SIZE);
    let offset = offset.ok_or_else(|| Refusal::bad_request("`page` is too large"))?;
    Ok(Json(json!({ "rooms": chat.room_list.page(offset, PAGE_SIZE).await? })))
}

#[derive(Deserialize)]
struct Change {
    status: Status,
    from: Option<Status>,
}

async fn set_status(
    State(chat): State<Shared>,
    Path(room): Path<RoomId>,
    Json(Change { status, from }): Json<Change>,
) -> Answer<StatusCode> {
    chat.room_list.set_status(room, status, from).await.map(|()| StatusCode::NO_CONTENT)
}
