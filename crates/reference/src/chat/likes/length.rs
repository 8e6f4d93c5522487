//! The `length` design: sends `{"length": n}` in place of the array of likes. A JavaScript client
//! that reads `likes.length` needs no change.

use super::Envelope;
use crate::chat::event::Render;

pub fn render(envelope: Envelope) -> Render {
    let frame = envelope.serialise(serde_json::json!({ "length": envelope.liked.count }));
    Box::new(move || frame.clone())
}
