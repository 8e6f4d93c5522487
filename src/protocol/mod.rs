//! Chat protocols, each a state machine with no I/O. Adding one is a file and a line in the table.

mod actioncable;
mod graphql;
mod heartbeat;
mod mqtt;
mod nats;
mod opening;
mod partial;
mod phoenix;
mod signalr;
mod socketio;
mod sse;
mod stomp;
mod websocket;
mod yjs;

use std::borrow::Cow;
use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;
use serde_json::Value;

pub use self::opening::{Carrier, Exchange, Memory, Opening, Options};
pub use self::socketio::offset_of as socketio_offset;
use crate::failure::{Failure, excerpt};
use crate::frame::{Frame, json};
use crate::result::ErrorKind;

/// The first is the default.
pub static PROTOCOLS: &[ProtocolSpec] = &[
    websocket::SPEC,
    socketio::SPEC,
    phoenix::SPEC,
    actioncable::SPEC,
    signalr::SPEC,
    graphql::SPEC,
    stomp::SPEC,
    mqtt::SPEC,
    nats::SPEC,
    sse::SPEC,
    yjs::SPEC,
];

/// How long after its last message a user stays, where the server drops what it has not yet handled
/// when the user leaves, and nothing says when it has.
const LINGER_US: u64 = 1_000_000;

#[derive(Debug)]
pub struct ProtocolSpec {
    pub name: &'static str,
    /// The steps and the options that it has, of those that not every protocol has.
    pub abilities: &'static [&'static str],
    /// Makes the state for one connection, and adds what it needs to the upgrade.
    pub open: fn(&mut Opening) -> Result<Box<dyn Protocol>, Failure>,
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

/// What a step has rendered.
#[derive(Clone, Copy, Debug)]
pub enum Payload<'a> {
    Text(&'a str),
    /// Anything but a string.
    Json(&'a str),
    Bytes(&'a [u8]),
}

impl<'a> Payload<'a> {
    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::Text(text) | Self::Json(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }

    fn json(self) -> Cow<'a, str> {
        match self {
            Self::Json(json) => json.into(),
            other => quoted(&String::from_utf8_lossy(other.bytes())).into(),
        }
    }
}

/// What a step asks to send. A protocol is only asked for what its abilities name.
#[derive(Clone, Copy, Debug)]
pub enum Request<'a> {
    Frame(Payload<'a>),
    /// `arguments` is a JSON array, and `attachment` one more argument after those.
    Event {
        name: &'a str,
        arguments: &'a str,
        attachment: Option<&'a [u8]>,
    },
    Subscribe {
        topic: &'a str,
        data: Option<Payload<'a>>,
        qos: u8,
    },
    /// With the `data` that it was subscribed with.
    Unsubscribe {
        topic: &'a str,
        data: Option<Payload<'a>>,
    },
    Publish {
        topic: &'a str,
        event: Option<&'a str>,
        data: Option<Payload<'a>>,
    },
}

/// Tells one request of a connection from the others.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    /// From 1.
    pub id: u64,
    /// Whether the step waits for an acknowledgement.
    pub wants_ack: bool,
}

/// What may come of a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sent {
    /// An acknowledgement, if the ticket wants one, and otherwise nothing.
    AsAsked,
    /// A refusal under this id, though nothing need come if all is well.
    Refusable(u64),
    /// An acknowledgement or a refusal, whether or not the ticket wants one.
    AlwaysAnswered,
    /// The acknowledgement that the ticket wants, unless this server sends none.
    PerhapsAnswered,
}

/// What a protocol can do to its connection and its user.
pub trait Link {
    fn now_us(&self) -> u64;
    fn write(&mut self, packet: Packet);
    /// The protocol's own handshake is done, so `connect` is.
    fn ready(&mut self);
    fn frame(&mut self, frame: &Frame);
    /// The server answered the request with this id. A refusal is an error whether or not a step
    /// waits for it, and under [`UNASKED`] it is one of the connection.
    fn acknowledged(&mut self, id: u64, reply: Result<&Frame, Failure>);
    /// A channel has ended, and may have taken what was on its way to it, as a drop does.
    fn doubt_what_was_sent(&mut self) {}
    /// What [`Protocol::leave`] waits for has come. Before that call, this does nothing.
    fn hang_up(&mut self) {}
    /// Gives a packet to each of the connections that share this socket.
    fn pass_on(&mut self, _packet: Packet) {}
}

/// A protocol in two layers, so that several connections can share one socket.
pub struct Halves {
    /// Runs the socket, and passes its packets on.
    pub socket: Box<dyn Protocol>,
    /// One connection's part. It is started when the socket is ready, and has no deadlines.
    pub guest: Box<dyn Protocol>,
}

/// The id of no request.
pub const UNASKED: u64 = 0;

/// An error from `receive` or `wake` ends the connection.
pub trait Protocol {
    /// The next HTTP request that must come before connecting, given the reply to the last.
    fn prepare(
        &mut self,
        _opening: &mut Opening,
        _reply: Option<&[u8]>,
    ) -> Result<Option<Exchange>, Failure> {
        Ok(None)
    }

    /// Takes it apart, in a protocol whose namespaces share a socket. Only the halves are used then.
    fn split(&mut self) -> Option<Halves> {
        None
    }

    /// The transport is open.
    fn start(&mut self, _link: &mut dyn Link) {}

    fn receive(&mut self, packet: Packet, link: &mut dyn Link) -> Result<(), Failure>;

    fn send(
        &mut self,
        request: Request,
        ticket: Ticket,
        link: &mut dyn Link,
    ) -> Result<Sent, Failure>;

    /// When it next needs `wake`.
    fn deadline_us(&self) -> Option<u64> {
        None
    }

    fn wake(&mut self, _link: &mut dyn Link) -> Result<(), Failure> {
        Ok(())
    }

    /// The user is about to close the connection. Returns a time if the transport must stay open
    /// until then, and is called again at that time or after [`Link::hang_up`].
    fn leave(&mut self, _link: &mut dyn Link) -> Option<u64> {
        None
    }

    /// The connection has dropped: what the next one needs to go on from here.
    fn remember(&mut self) -> Option<Memory> {
        None
    }
}

/// An id that a later request can work out again, so that none has to be kept.
pub fn id_of(what: impl Hash) -> u64 {
    FxBuildHasher.hash_one(what)
}

/// Text as a JSON string.
fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// One argument stands for itself, and several for their list, as `data` and `args` send them.
fn one_or_all<'a>(arguments: &[&'a str]) -> Cow<'a, str> {
    match arguments {
        [only] => (*only).into(),
        all => format!("[{}]", all.join(",")).into(),
    }
}

fn text_field<'a>(json: &'a str, name: &str) -> Option<Cow<'a, str>> {
    json::field(json, name).and_then(json::text)
}

/// What happened, followed by the server's own words.
#[cold]
fn saying(kind: ErrorKind, what: &str, words: impl AsRef<[u8]>) -> Failure {
    match excerpt(words.as_ref()).trim() {
        "" => Failure::new(kind, what),
        words => Failure::new(kind, format!("{what}: {words}")),
    }
}

fn login_refused(words: impl AsRef<[u8]>) -> Failure {
    saying(ErrorKind::Handshake, "the server refused the login", words)
}

fn refused(words: impl AsRef<[u8]>) -> Failure {
    saying(ErrorKind::Refused, "the server refused", words)
}

fn ended(words: impl AsRef<[u8]>) -> Failure {
    saying(ErrorKind::Closed, "the server ended the session", words)
}

/// The connection goes on without it.
fn channel_ended(how: &str, words: impl AsRef<[u8]>) -> Failure {
    saying(ErrorKind::Closed, &format!("the server {how}"), words)
}

fn not_subscribed() -> Failure {
    Failure::scenario("this connection has no such subscription; `subscribe` first")
}

fn foreign(protocol: &str, bytes: impl AsRef<[u8]>) -> Failure {
    saying(ErrorKind::Protocol, &format!("this is not {protocol}"), bytes)
}

#[cfg(test)]
mod transcript;
