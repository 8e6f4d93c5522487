//! The operators of the bundled `support-desk` scenario.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::prelude::*;

const TAKEN: u16 = 409;

#[derive(Deserialize)]
struct Page {
    rooms: Vec<Room>,
}

#[derive(Deserialize)]
struct Room {
    id: u64,
    status: String,
}

pub(crate) fn operator() -> Scenario {
    let scenario = scenario!("Operator").register_transaction(transaction!(serve_a_room));
    scenario
        .set_wait_time(Duration::from_millis(50), Duration::from_millis(150))
        .expect("short to long")
}

async fn serve_a_room(user: &mut GooseUser) -> TransactionResult {
    for room in longest_waiting(user).await? {
        // Another operator may have seen the same page.
        if move_room(user, room, "new", "in-progress").await? {
            Chat::current().run("join", json!({ "room": room })).await?;
            open_room(user, room).await?;
            Chat::current().run("answer", json!({ "room": room })).await?;
            move_room(user, room, "in-progress", "done").await?;
            break;
        }
    }
    Ok(())
}

/// Returns the last few new rooms, the longest waiting first. The list starts with the new rooms,
/// latest post first, so these are on the last page that has any.
async fn longest_waiting(user: &mut GooseUser) -> Result<Vec<u64>, Box<TransactionError>> {
    let mut waiting = Vec::new();
    for page in 0.. {
        let Page { rooms } = user
            .get_named(&format!("/room-list?page={page}"), "list_page")
            .await?
            .response?
            .json()
            .await?;
        let new: Vec<u64> =
            rooms.iter().filter(|room| room.status == "new").map(|room| room.id).rev().collect();
        let is_last = new.len() < rooms.len() || rooms.is_empty();
        if !new.is_empty() {
            waiting = new;
        }
        if is_last {
            break;
        }
    }
    Ok(waiting)
}

async fn open_room(user: &mut GooseUser, room: u64) -> TransactionResult {
    let builder =
        user.get_request_builder(&GooseMethod::Get, &format!("/rooms/{room}/messages"))?;
    let builder = builder.header("X-User", Chat::current().user_id());
    let request = GooseRequest::builder().name("open_room").set_request_builder(builder).build();
    user.request(request).await?.response?.bytes().await?;
    Ok(())
}

/// Changes a room's status. Returns false if its status was no longer `from`.
async fn move_room(
    user: &mut GooseUser,
    room: u64,
    from: &str,
    to: &str,
) -> Result<bool, Box<TransactionError>> {
    let builder = user.get_request_builder(&GooseMethod::Put, &format!("/rooms/{room}/status"))?;
    let builder = builder.json(&json!({ "from": from, "status": to }));
    let mut reply = user
        .request(GooseRequest::builder().name("set_status").set_request_builder(builder).build())
        .await?;
    let moved = reply.request.success;
    if reply.request.status_code == TAKEN {
        user.set_success(&mut reply.request)?;
    }
    Ok(moved)
}
