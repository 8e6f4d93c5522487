//! The `each` design: every vote is sent to everyone, so n voters cost n² frames.

use super::Tally;
use crate::reference::chat::event::Event;
use crate::reference::chat::{Answer, Chat};

pub async fn announce(chat: &Chat, tally: Tally) -> Answer<()> {
    chat.publish(Event::Poll(tally)).await
}
