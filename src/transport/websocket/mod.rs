//! WebSocket (RFC 6455), as a handshake and a codec that holds no buffer while it is idle.

mod codec;
mod handshake;

pub use codec::{Decoder, Message, encode};
pub use handshake::{Upgraded, upgrade};
