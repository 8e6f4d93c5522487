//! The `each` design: every vote is sent to everyone, so n voters cost n² frames.

use super::Tally;
use crate::chat::event::Event;
use crate::chat::{Answer, Chat};

pub(crate) async fn announce(chat: &Chat, tally: Tally) -> Answer<()> {
    chat.publish(Event::Poll(tally)).await
}
