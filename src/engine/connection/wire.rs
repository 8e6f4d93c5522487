//! A connection's own state: where it stands, what waits to be written, and who waits for it.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use tokio::io::AsyncWrite;

use super::Connection;
use super::requests::Requests;
use super::sharing::Guests;
use crate::audit::Source;
use crate::engine::timer::Key;
use crate::engine::user::Route;
use crate::failure::Failure;
use crate::frame::Frame;
use crate::protocol::{Link, Packet};
use crate::result::ErrorKind;
use crate::transport::Stream;
use crate::transport::websocket::{Deflate, Message, encode};

pub enum Phase {
    /// The protocol's own handshake is under way.
    Starting,
    Open,
    /// The user has left, and the protocol needs the transport until then.
    Leaving {
        until_us: u64,
    },
    Closing {
        deadline_us: u64,
    },
    /// It ended before it was open.
    Refused(Box<Failure>),
    Ended,
}

impl Phase {
    /// Whether the user has yet to leave.
    pub fn is_in_use(&self) -> bool {
        matches!(self, Self::Starting | Self::Open)
    }
}

pub struct Wire {
    pub phase: Phase,
    /// When the bytes that are being read arrived.
    pub arrived_us: u64,
    pub ready_us: u64,
    pub paused_until_us: u64,
    pub reader: Option<Waker>,
    /// The reader's place in the timer.
    pub alarm: Option<Key>,
    pub requests: Requests,
    /// How much of the backlog the server asked for itself.
    pub unread_answer_bytes: u32,
    /// On a socket that connections share.
    pub guests: Option<Box<Guests>>,
    pub deflate: Option<Deflate>,
    outbox: Vec<u8>,
    written: usize,
    waiting: Vec<Waker>,
}

impl Wire {
    pub fn new(now_us: u64, deflate: Option<Deflate>) -> Self {
        Self {
            phase: Phase::Starting,
            arrived_us: now_us,
            ready_us: now_us,
            paused_until_us: 0,
            reader: None,
            alarm: None,
            outbox: Vec::new(),
            written: 0,
            unread_answer_bytes: 0,
            requests: Requests::default(),
            guests: None,
            deflate,
            waiting: Vec::new(),
        }
    }

    pub fn wait<T>(&mut self, waker: &Waker) -> Poll<T> {
        if !self.waiting.iter().any(|known| known.will_wake(waker)) {
            self.waiting.push(waker.clone());
        }
        Poll::Pending
    }

    pub fn wake_waiting(&mut self) {
        std::mem::take(&mut self.waiting).into_iter().for_each(Waker::wake);
    }

    pub fn wake_reader(&self) {
        self.reader.iter().for_each(Waker::wake_by_ref);
    }

    pub fn queue(&mut self, message: Message) {
        if self.may_write() {
            encode(message, self.deflate, &mut self.outbox);
        }
    }

    /// Queues what a guest of this socket has queued.
    pub fn take_outbox_of(&mut self, guest: &mut Self) {
        let queued = std::mem::take(&mut guest.outbox);
        if self.may_write() {
            self.outbox.extend(queued);
        }
    }

    /// Nothing may follow our close.
    fn may_write(&self) -> bool {
        matches!(self.phase, Phase::Starting | Phase::Open | Phase::Leaving { .. })
    }

    pub fn backlog_bytes(&self) -> usize {
        self.outbox.len() - self.written
    }

    #[inline]
    pub fn is_flushed(&self) -> bool {
        self.outbox.is_empty()
    }

    pub fn flush(&mut self, stream: &mut Stream, cx: &mut Context) -> Poll<io::Result<()>> {
        while self.written < self.outbox.len() {
            match ready!(Pin::new(&mut *stream).poll_write(cx, &self.outbox[self.written..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                length => {
                    self.written += length;
                    self.unread_answer_bytes =
                        self.unread_answer_bytes.saturating_sub(length as u32);
                }
            }
        }
        ready!(Pin::new(stream).poll_flush(cx))?;
        self.discard_outbox();
        Poll::Ready(Ok(()))
    }

    pub fn discard_outbox(&mut self) {
        (self.outbox, self.written) = (Vec::new(), 0);
        self.wake_waiting();
    }
}

/// What a protocol is given to act through.
pub struct Line<'a> {
    pub wire: &'a mut Wire,
    pub connection: &'a Connection,
}

impl Link for Line<'_> {
    fn now_us(&self) -> u64 {
        self.wire.arrived_us
    }

    fn write(&mut self, packet: Packet) {
        self.wire.queue(match packet {
            Packet::Text(text) => Message::Text(text),
            Packet::Binary(bytes) => Message::Binary(bytes),
        });
    }

    fn ready(&mut self) {
        if let Phase::Starting = self.wire.phase {
            (self.wire.phase, self.wire.ready_us) = (Phase::Open, self.wire.arrived_us);
            self.wire.wake_waiting();
            self.wire.tell_guests(|guest, link| {
                guest.start(link);
                Ok(())
            });
        }
    }

    fn doubt_what_was_sent(&mut self) {
        let Connection { user, id, .. } = self.connection;
        user.worker.recorder.borrow_mut().audit.connection_dropped(*id);
    }

    fn hang_up(&mut self) {
        if let Phase::Leaving { until_us } = &mut self.wire.phase {
            *until_us = 0;
            self.wire.wake_reader();
        }
    }

    fn pass_on(&mut self, packet: Packet) {
        self.wire.tell_guests(|guest, link| guest.receive(packet, link));
    }

    #[inline]
    fn frame(&mut self, frame: &Frame) {
        let (from, at_us) = (Some(self.connection.slot), self.wire.arrived_us);
        self.connection
            .user
            .receive(frame, Route { from, is_reply: false, source: Source::Live, at_us });
    }

    fn acknowledged(&mut self, id: u64, reply: Result<&Frame, Failure>) {
        let at_us = self.wire.arrived_us;
        let reply = reply.map(|frame| move || (frame.keep(), at_us));
        if let Some(failure) = self.wire.requests.answer(id, reply) {
            let Connection { user, place, may_close, .. } = self.connection;
            if failure.kind != ErrorKind::Closed || !may_close {
                user.error(place, &failure);
            }
        }
        self.wire.wake_waiting();
    }
}
