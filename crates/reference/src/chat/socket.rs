//! A client's WebSocket: the greeting, what it missed, live frames and its commands.

use std::sync::{Arc, Mutex};

use axum::extract::ws::{CloseFrame, Message, Utf8Bytes, WebSocket, close_code};
use axum::extract::{Query, State, WebSocketUpgrade};
use axum::response::Response;
use futures_util::stream::SplitSink;
use futures_util::{SinkExt, StreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::event::{Cursor, serialise};
use super::hub::{ConnectionId, Hub, Outgoing};
use super::user::User;
use super::{Answer, Chat, MessageId, RoomId, UserId, feed, likes, messages, polls, rooms};
use crate::refusal::Refusal;

/// The library's default of 128 KiB would cost 2 GiB at 15,000 connections.
const READ_BUFFER: usize = 1024;
const WRITE_BUFFER: usize = 8 * 1024;
const MAX_COMMAND: usize = 128 * 1024;

#[derive(Deserialize)]
pub(crate) struct Resume {
    after: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Command {
    Post { room: RoomId, text: String },
    Read { room: RoomId, message: Option<MessageId> },
    Like { message: MessageId },
    Vote { poll: u32, choice: u32 },
}

/// A connection's registration in the hub, which is removed when this is dropped.
struct Session {
    chat: Arc<Chat>,
    hub: Arc<Mutex<Hub>>,
    id: ConnectionId,
    user: UserId,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.hub.lock().unwrap().close(self.id);
    }
}

pub(crate) async fn connect(
    State((chat, hub)): State<(Arc<Chat>, Arc<Mutex<Hub>>)>,
    User(user): User,
    Query(resume): Query<Resume>,
    upgrade: WebSocketUpgrade,
) -> Answer<Response> {
    let after = resume.after.as_deref().map(str::parse::<Cursor>).transpose();
    let after = after.map_err(|why| Refusal::bad_request(format!("`after` is {why}")))?;
    let restarted = chat.restarts.next();
    // Register before reading the rooms, so that a join or a leave in between is not missed.
    let (id, live) = hub.lock().unwrap().open(user);
    let session = Session { chat, hub, id, user };
    let rooms = session.chat.db.read(move |db| rooms::of(db, user)).await?;
    let (rooms, live_from) = session.hub.lock().unwrap().admit(id, rooms);
    let after = after.unwrap_or(live_from);
    let mut first = vec![serialise(&json!({ "type": "hello", "rooms": rooms, "cursor": after }))];
    if after < live_from {
        first.extend(feed::replay(&session.chat, &rooms, after, live_from).await?);
    }
    let upgrade = upgrade
        .read_buffer_size(READ_BUFFER)
        .write_buffer_size(WRITE_BUFFER)
        .max_frame_size(MAX_COMMAND)
        .max_message_size(MAX_COMMAND);
    // The client's previous node may have been further along the backplane than this one.
    let seen = after.max(live_from);
    Ok(upgrade.on_upgrade(async move |socket: WebSocket| {
        let (sink, mut commands) = socket.split();
        let mut writer = tokio::spawn(async move {
            tokio::select! {
                biased;
                () = restarted => {}
                _ = write(sink, first, seen, live) => {}
            }
        });
        loop {
            tokio::select! {
                _ = &mut writer => return,
                frame = commands.next() => match frame {
                    Some(Ok(Message::Text(text))) => session.answer(&text).await,
                    Some(Ok(_)) => {}
                    Some(Err(_)) | None => return writer.abort(),
                },
            }
        }
    }))
}

async fn write(
    mut sink: SplitSink<WebSocket, Message>,
    first: Vec<Utf8Bytes>,
    seen: Cursor,
    mut live: mpsc::Receiver<Outgoing>,
) -> Result<(), axum::Error> {
    for frame in first {
        sink.feed(Message::Text(frame)).await?;
    }
    loop {
        // Flush only when the queue is empty, so that frames which have piled up share a system
        // call.
        if live.is_empty() {
            sink.flush().await?;
        }
        match live.recv().await {
            Some((Some(cursor), _)) if cursor <= seen => {}
            Some((_, frame)) => sink.feed(Message::Text(frame)).await?,
            None => break,
        }
    }
    let close = CloseFrame { code: close_code::AGAIN, reason: "too far behind".into() };
    sink.send(Message::Close(Some(close))).await
}

impl Session {
    /// Runs a command. A failure always gets a reply, but a success gets one only if the command
    /// has a `ref`.
    async fn answer(&self, text: &str) {
        let command: Value = serde_json::from_str(text).unwrap_or_default();
        let reference = command.get("ref");
        let reply = match self.execute(&command).await {
            Ok(()) if reference.is_none() => return,
            Ok(()) => json!({ "type": "ok", "ref": reference }),
            Err(refusal) => json!({ "type": "error", "ref": reference, "error": refusal.reason }),
        };
        self.hub.lock().unwrap().reply(self.id, serialise(&reply));
    }

    async fn execute(&self, command: &Value) -> Answer<()> {
        let command = Command::deserialize(command)
            .map_err(|why| Refusal::bad_request(format!("not a JSON command: {why}")))?;
        let (chat, user) = (&self.chat, self.user);
        match command {
            Command::Post { room, text } => messages::post(chat, user, room, text).await.map(drop),
            Command::Read { room, message } => messages::read(chat, user, room, message).await,
            Command::Like { message } => likes::like(chat, user, message).await.map(drop),
            Command::Vote { poll, choice } => polls::vote(chat, user, poll, choice).await,
        }
    }
}
