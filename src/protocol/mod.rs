//! Chat protocols, each a state machine with no I/O. Adding one is a file and a line in the table.

mod socketio;
mod websocket;

use url::Url;

use crate::failure::Failure;
use crate::frame::Frame;

/// The first is the default.
pub static PROTOCOLS: &[ProtocolSpec] = &[websocket::SPEC, socketio::SPEC];

#[derive(Debug)]
pub struct ProtocolSpec {
    pub name: &'static str,
    /// The steps and the options of `connect` that it has, of those that not every protocol has.
    pub abilities: &'static [&'static str],
    /// Makes the state for one connection, and adds what it needs to the upgrade.
    pub open: fn(&mut Opening) -> Result<Box<dyn Protocol>, Failure>,
}

/// What a `connect` step asks for.
pub struct Opening {
    pub url: Url,
    pub subprotocols: Vec<String>,
    pub auth: Option<serde_json::Value>,
    pub namespace: Option<String>,
}

/// One message of the transport. It may hold several packets of the protocol, or part of one.
#[derive(Clone, Copy, Debug)]
pub enum Packet<'a> {
    Text(&'a str),
    Binary(&'a [u8]),
}

impl<'a> Packet<'a> {
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Binary(bytes) => bytes,
        }
    }
}

/// What a step asks to send.
#[derive(Clone, Copy, Debug)]
pub enum Request<'a> {
    /// `is_json` tells a mapping or a list from a string.
    Frame { payload: &'a str, is_json: bool },
    /// `arguments` is a JSON array.
    Event { name: &'a str, arguments: &'a str },
}

/// What a protocol can do to its connection and its user.
pub trait Link {
    fn now_us(&self) -> u64;
    fn write(&mut self, packet: Packet);
    /// The protocol's own handshake is done, so `connect` is.
    fn ready(&mut self);
    fn frame(&mut self, frame: &Frame);
    /// The server answered the request that was sent with this `ack`.
    fn acknowledged(&mut self, ack: u64, reply: Result<&Frame, Failure>);
}

/// An error from `receive` or `wake` ends the connection.
pub trait Protocol {
    /// The transport is open.
    fn start(&mut self, _link: &mut dyn Link) {}

    fn receive(&mut self, packet: Packet, link: &mut dyn Link) -> Result<(), Failure>;

    fn send(
        &mut self,
        request: Request,
        ack: Option<u64>,
        link: &mut dyn Link,
    ) -> Result<(), Failure>;

    /// When it next needs `wake`.
    fn deadline_us(&self) -> Option<u64> {
        None
    }

    fn wake(&mut self, _link: &mut dyn Link) -> Result<(), Failure> {
        Ok(())
    }

    /// The user is about to close the connection.
    fn leave(&mut self, _link: &mut dyn Link) {}
}

#[cfg(test)]
mod transcript;
