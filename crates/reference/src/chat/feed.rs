//! Turns the backplane's events into frames: live ones for a node's hub, and replayed ones for a
//! client that resumes.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::ws::Utf8Bytes;
use axum::http::StatusCode;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::event::{Cursor, Event, Render, shared};
use super::hub::Hub;
use super::{Answer, Chat, RoomId, likes, unavailable};
use crate::refusal::Refusal;

const RETRY: Duration = Duration::from_millis(100);

/// Dispatches every event to `hub`, in order. After a failure it resumes from the last event
/// handled.
pub(crate) async fn follow(chat: Arc<Chat>, hub: Arc<Mutex<Hub>>) {
    let backplane = chat.backplane.for_waiting();
    let mut renderer = Renderer::default();
    let mut position = Cursor::default();
    loop {
        let dispatch_batch = async {
            for (cursor, event) in backplane.wait_after(position).await? {
                if let Some(render) = renderer.render(&chat, cursor, &event).await? {
                    hub.lock().unwrap().dispatch(cursor, &event, &render);
                }
                position = cursor;
            }
            Answer::Ok(())
        };
        match dispatch_batch.await {
            // Yielding lets the connections write their frames before their outboxes fill up.
            Ok(()) => tokio::task::yield_now().await,
            Err(_) => tokio::time::sleep(RETRY).await,
        }
    }
}

/// Returns the frames of `rooms` from just after `after` up to and including `until`. `rooms` must
/// be sorted.
pub(crate) async fn replay(
    chat: &Chat,
    rooms: &[RoomId],
    mut after: Cursor,
    until: Cursor,
) -> Answer<Vec<Utf8Bytes>> {
    if !chat.backplane.reaches_back_to(after).await.map_err(unavailable)? {
        let reason = "that cursor is too old; connect without `after` and reload the history";
        return Err(Refusal::new(StatusCode::GONE, reason));
    }
    let mut renderer = Renderer::default();
    let mut frames = Vec::new();
    while after < until {
        let entries = chat.backplane.read_after(after).await.map_err(unavailable)?;
        after = entries.last().map_or(until, |(last, _)| *last);
        for (cursor, event) in entries {
            // The greeting lists the user's rooms, so changes of membership need no replay.
            let is_news = !matches!(*event, Event::Joined { .. } | Event::Left { .. });
            if is_news && cursor <= until && rooms.binary_search(&event.room()).is_ok() {
                frames.extend(renderer.render(chat, cursor, &event).await?.map(|render| render()));
            }
        }
    }
    Ok(frames)
}

/// Makes frames from events. Two nodes may publish vote or like counts out of order, so this
/// remembers the highest count of each poll and message.
#[derive(Default)]
struct Renderer {
    votes: FxHashMap<u32, u32>,
    likes: FxHashMap<u32, u32>,
}

impl Renderer {
    /// Returns None if the event's count is out of date because a higher one came first.
    async fn render(
        &mut self,
        chat: &Chat,
        cursor: Cursor,
        event: &Event,
    ) -> Answer<Option<Render>> {
        #[derive(Serialize)]
        struct Frame<'a> {
            #[serde(flatten)]
            event: &'a Event,
            cursor: Cursor,
        }
        Ok(match event {
            Event::Likes(liked) => {
                let render = likes::render(chat, cursor, *liked).await?;
                is_highest(&mut self.likes, liked.message, liked.count).then_some(render)
            }
            Event::Poll(tally) if !is_highest(&mut self.votes, tally.poll, tally.total) => None,
            _ => Some(shared(&Frame { event, cursor })),
        })
    }
}

fn is_highest(highest: &mut FxHashMap<u32, u32>, key: u32, count: u32) -> bool {
    let highest = highest.entry(key).or_default();
    *highest = count.max(*highest);
    *highest == count
}
