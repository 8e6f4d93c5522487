//! WebSocket (RFC 6455), as a handshake and a codec that holds no buffer while it is idle.

mod codec;
mod deflate;
mod handshake;

pub use codec::{Decoder, Message, encode};
pub use deflate::Deflate;
pub use handshake::upgrade;
