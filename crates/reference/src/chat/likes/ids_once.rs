//! The `ids-once` design: sends the whole array of likes, serialised once. Compared with `ids`,
//! this saves CPU but no bytes.

use super::Envelope;
use crate::chat::event::Render;

pub fn render(envelope: Envelope, users: Vec<String>) -> Render {
    let frame = envelope.serialise(users);
    Box::new(move || frame.clone())
}
