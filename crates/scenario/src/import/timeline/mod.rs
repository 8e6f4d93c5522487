//! Puts a recording's requests, connections and frames in order of time.

mod socketio;

use std::borrow::Cow;

use indexmap::IndexMap;
use url::{Position, Url};

pub(crate) use self::socketio::OWN_QUERY;
use super::LeftOut;
use super::har::{BINARY, Entry, Message, TEXT};
use super::select::{Kept, is_socketio};

/// An index into [`Timeline::sockets`].
pub(crate) type SocketId = usize;

pub(crate) struct Event<'a> {
    pub at_ms: f64,
    pub what: What<'a>,
}

pub(crate) enum What<'a> {
    Request(Kept<'a>),
    Open(SocketId),
    Send(SocketId, &'a str),
    /// The frame's bytes are in base64.
    SendBinary(SocketId, &'a str),
    /// A Socket.IO event and its acknowledgement, each as a JSON array.
    Emit {
        on: SocketId,
        event: String,
        answer: Option<String>,
    },
    Receive(SocketId, Cow<'a, str>),
    Close(SocketId),
}

pub(crate) struct Socket<'a> {
    pub entry: &'a Entry<'a>,
    pub url: Url,
    pub namespace: String,
    /// The Socket.IO `auth` payload, as JSON.
    pub auth: String,
    /// When the socket last sent or received anything.
    pub last_ms: f64,
}

#[derive(Default)]
pub(crate) struct Timeline<'a> {
    pub events: Vec<Event<'a>>,
    pub sockets: Vec<Socket<'a>>,
    pub is_socketio: bool,
    /// The origin of the first socket, or else of most requests.
    pub target: String,
}

/// A URL's origin, with `ws` written as `http`, because one target serves both.
pub(crate) fn origin(url: &Url) -> String {
    let scheme = if matches!(url.scheme(), "https" | "wss") { "https" } else { "http" };
    format!("{scheme}://{}", &url[Position::BeforeHost..Position::AfterPort])
}

impl Entry<'_> {
    /// When the request started. Recordings round this down to a whole millisecond, so 1 ms is
    /// added to keep a request after the frame that caused it.
    pub(super) fn at_ms(&self) -> f64 {
        self.started_ms + 1.0
    }

    /// The entry's frames with their times, adjusted so that they never go backwards.
    pub(super) fn frames(&self) -> impl Iterator<Item = (f64, &Message)> {
        let frames = self.messages.iter().filter(|it| it.is_sent() || it.direction == "receive");
        frames.scan(self.at_ms(), |at_ms, frame| {
            *at_ms = at_ms.max(frame.at_ms());
            Some((*at_ms, frame))
        })
    }
}

impl<'a> Timeline<'a> {
    pub(crate) fn of(kept: Vec<Kept<'a>>, left_out: &mut LeftOut) -> Self {
        let (sessions, rest): (Vec<_>, _) = kept.into_iter().partition(|it| is_socketio(&it.url));
        let mut timeline = Self::default();
        socketio::add(&mut timeline, &sessions, left_out);
        timeline.is_socketio = !timeline.sockets.is_empty();

        let mut requests = IndexMap::<String, usize>::new();
        for Kept { entry, url } in rest {
            if !entry.is_websocket() {
                *requests.entry(origin(&url)).or_default() += 1;
                timeline.add(entry.at_ms(), What::Request(Kept { entry, url }));
            } else if timeline.is_socketio {
                left_out.add("plain WebSockets beside Socket.IO, as a scenario has one protocol");
            } else if entry.response.status.is_some_and(|status| status >= 300) {
                left_out.add("WebSockets that the server refused");
            } else {
                let socket = timeline.open(entry.at_ms(), entry, url);
                for (at_ms, frame @ Message { data, .. }) in entry.frames() {
                    let what = match (frame.opcode.unwrap_or(TEXT), frame.is_sent()) {
                        (TEXT, true) => What::Send(socket, data),
                        (TEXT, false) => What::Receive(socket, data.into()),
                        (BINARY, true) => What::SendBinary(socket, data),
                        _ => continue,
                    };
                    timeline.add(at_ms, what);
                }
            }
        }
        timeline.events.sort_by(|a, b| a.at_ms.total_cmp(&b.at_ms));
        let busiest = requests.into_iter().rev().max_by_key(|(_, count)| *count).map(|it| it.0);
        let first = timeline.sockets.first().map(|socket| origin(&socket.url));
        timeline.target = first.or(busiest).unwrap_or_default();
        timeline
    }

    pub(crate) fn open(&mut self, at_ms: f64, entry: &'a Entry, url: Url) -> SocketId {
        let (namespace, auth) = Default::default();
        self.sockets.push(Socket { entry, url, namespace, auth, last_ms: at_ms });
        self.add(at_ms, What::Open(self.sockets.len() - 1));
        self.sockets.len() - 1
    }

    pub(crate) fn add(&mut self, at_ms: f64, what: What<'a>) {
        if let What::Send(on, _)
        | What::SendBinary(on, _)
        | What::Emit { on, .. }
        | What::Receive(on, _)
        | What::Close(on) = what
        {
            self.sockets[on].last_ms = self.sockets[on].last_ms.max(at_ms);
        }
        self.events.push(Event { at_ms, what });
    }
}
