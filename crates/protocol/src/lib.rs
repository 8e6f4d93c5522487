//! Chat protocols, each a state machine with no I/O. To add one, write its file and list it in
//! [`PROTOCOLS`].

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
use chatstorm_core::failure::{Failure, excerpt};
use chatstorm_core::result::ErrorKind;
use chatstorm_frame::{Frame, json};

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

/// How long a user stays connected after its last message, on servers that drop unhandled messages
/// when a client leaves and never say when they have handled them.
const LINGER_US: u64 = 1_000_000;

#[derive(Debug)]
pub struct ProtocolSpec {
    pub name: &'static str,
    /// The steps and options that this protocol supports, among those that not every protocol does.
    pub abilities: &'static [&'static str],
    /// Creates the state for one connection, and adds the protocol's needs to the opening request.
    pub open: fn(&mut Opening) -> Result<Box<dyn Protocol>, Failure>,
}

/// One message of the carrier. It may hold several of the protocol's frames, or part of one.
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

/// The data that a step sends, once its template has been rendered.
#[derive(Clone, Copy, Debug)]
pub enum Payload<'a> {
    Text(&'a str),
    /// The JSON of any value other than a string.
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

/// What a step asks to send. A protocol gets only the requests that its `abilities` list.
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
    /// `data` is the same as in the subscription.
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

/// Identifies one request on a connection.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    /// Ids count from 1.
    pub id: u64,
    /// Whether the step waits for an acknowledgement.
    pub wants_ack: bool,
}

/// Which answers the server may give to a request that was sent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sent {
    /// An acknowledgement comes if the ticket wants one, and otherwise nothing comes.
    AsAsked,
    /// A refusal may come under this id, but success may be silent.
    Refusable(u64),
    /// An acknowledgement or a refusal always comes, whether or not the ticket wants one.
    AlwaysAnswered,
    /// The ticket wants an acknowledgement, but this server may not send any.
    PerhapsAnswered,
}

/// What a protocol can do to its connection and its user.
pub trait Link {
    fn now_us(&self) -> u64;
    fn write(&mut self, packet: Packet);
    /// Reports that the protocol's own handshake is done, which completes the `connect` step.
    fn ready(&mut self);
    fn frame(&mut self, frame: &Frame);
    /// Reports the server's answer to the request with this id. A refusal is an error even if no
    /// step waits for it. With the id [`UNASKED`], the error belongs to the connection.
    fn acknowledged(&mut self, id: u64, reply: Result<&Frame, Failure>);
    /// Reports that a channel has ended. As after a dropped connection, the messages in flight may
    /// never have arrived, so they count as unconfirmed.
    fn mark_sends_unconfirmed(&mut self) {}
    /// Reports that what [`Protocol::leave`] waits for has arrived. This does nothing if `leave`
    /// has not been called.
    fn hang_up(&mut self) {}
    /// Gives a packet to each of the connections that share this socket.
    fn pass_on(&mut self, _packet: Packet) {}
}

/// A protocol in two layers, so that several connections can share one socket.
pub struct Halves {
    /// The layer that runs the socket, and passes its packets on to the connections.
    pub socket: Box<dyn Protocol>,
    /// The layer for one connection. It is started when the socket is ready, and has no deadlines.
    pub guest: Box<dyn Protocol>,
}

/// The id for an error that answers no request.
pub const UNASKED: u64 = 0;

/// One connection's protocol state. An error from `receive` or `wake` ends the connection.
pub trait Protocol {
    /// Returns the next HTTP request to make before connecting, given the reply to the previous
    /// one, or None when ready.
    fn prepare(
        &mut self,
        _opening: &mut Opening,
        _reply: Option<&[u8]>,
    ) -> Result<Option<Exchange>, Failure> {
        Ok(None)
    }

    /// Splits a protocol whose namespaces share a socket into its two layers. Only the layers are
    /// used afterwards.
    fn split(&mut self) -> Option<Halves> {
        None
    }

    /// Called once the carrier is open.
    fn start(&mut self, _link: &mut dyn Link) {}

    fn receive(&mut self, packet: Packet, link: &mut dyn Link) -> Result<(), Failure>;

    fn send(
        &mut self,
        request: Request,
        ticket: Ticket,
        link: &mut dyn Link,
    ) -> Result<Sent, Failure>;

    /// When [`Self::wake`] must next be called.
    fn deadline_us(&self) -> Option<u64> {
        None
    }

    fn wake(&mut self, _link: &mut dyn Link) -> Result<(), Failure> {
        Ok(())
    }

    /// Called when the user is about to close the connection. Returns a time if the carrier must
    /// stay open until then. It is then called again at that time, or after [`Link::hang_up`].
    fn leave(&mut self, _link: &mut dyn Link) -> Option<u64> {
        None
    }

    /// Called after a drop. Returns what the next connection needs in order to resume.
    fn remember(&mut self) -> Option<Memory> {
        None
    }
}

/// Derives an id from a value, so that a later request can derive the same id without storing it.
pub fn id_of(what: impl Hash) -> u64 {
    FxBuildHasher.hash_one(what)
}

/// Text as a JSON string.
fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// Returns a single argument by itself and several as a JSON list, matching how `data` and `args`
/// send them.
fn one_or_all<'a>(arguments: &[&'a str]) -> Cow<'a, str> {
    match arguments {
        [only] => (*only).into(),
        all => format!("[{}]", all.join(",")).into(),
    }
}

fn text_field<'a>(json: &'a str, name: &str) -> Option<Cow<'a, str>> {
    json::field(json, name).and_then(json::text)
}

/// A failure whose message is `what`, followed by an excerpt of the server's own words.
#[cold]
fn with_excerpt(kind: ErrorKind, what: &str, words: impl AsRef<[u8]>) -> Failure {
    match excerpt(words.as_ref()).trim() {
        "" => Failure::new(kind, what),
        words => Failure::new(kind, format!("{what}: {words}")),
    }
}

fn login_refused(words: impl AsRef<[u8]>) -> Failure {
    with_excerpt(ErrorKind::Handshake, "the server refused the login", words)
}

fn refused(words: impl AsRef<[u8]>) -> Failure {
    with_excerpt(ErrorKind::Refused, "the server refused", words)
}

fn ended(words: impl AsRef<[u8]>) -> Failure {
    with_excerpt(ErrorKind::Closed, "the server ended the session", words)
}

/// The failure for one channel that the server ended while the connection stays open.
fn channel_ended(how: &str, words: impl AsRef<[u8]>) -> Failure {
    with_excerpt(ErrorKind::Closed, &format!("the server {how}"), words)
}

fn not_subscribed() -> Failure {
    Failure::scenario("this connection has no such subscription; `subscribe` first")
}

fn invalid(protocol: &str, bytes: impl AsRef<[u8]>) -> Failure {
    with_excerpt(ErrorKind::Protocol, &format!("this is not {protocol}"), bytes)
}

#[cfg(test)]
mod transcript;
