//! The whole array, serialised once. That saves the CPU and none of the bytes.

use super::Envelope;
use crate::reference::chat::UserId;
use crate::reference::chat::event::Render;

pub fn render(envelope: Envelope, users: Vec<UserId>) -> Render {
    let frame = envelope.serialise(users);
    Box::new(move || frame.clone())
}
