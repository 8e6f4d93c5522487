//! The `batched` design: the first vote starts a timer, and then one frame carries the combined
//! result.

use std::sync::Mutex;

use rustc_hash::FxHashSet;

use super::{PollId, tally};
use crate::chat::Shared;
use crate::chat::event::Event;

/// The polls whose timer is running.
#[derive(Default)]
pub(crate) struct Timers(Mutex<FxHashSet<PollId>>);

pub(crate) fn announce(chat: &Shared, poll: PollId) {
    if !chat.poll_timers.0.lock().unwrap().insert(poll) {
        return;
    }
    let chat = chat.clone();
    tokio::spawn(async move {
        tokio::time::sleep(chat.config.poll_batch).await;
        // Clear the timer before counting, so that a vote too late for this frame starts the next
        // timer.
        chat.poll_timers.0.lock().unwrap().remove(&poll);
        let publish = async {
            let tally = chat.db.read(move |db| tally(db, poll)).await?;
            chat.publish(Event::Poll(tally)).await
        };
        if publish.await.is_err() {
            announce(&chat, poll);
        }
    });
}
