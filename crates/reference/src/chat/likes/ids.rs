//! The `ids` design: sends the whole array of likes, serialised again for each recipient, as
//! `send(JSON.stringify(…))` in a loop does.

use super::Envelope;
use crate::chat::event::Render;

pub fn render(envelope: Envelope, users: Vec<String>) -> Render {
    Box::new(move || envelope.serialise(&users))
}
