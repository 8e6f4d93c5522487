//! A connection's own state: where it stands, what waits to be written, and who waits for it.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use tokio::io::AsyncWrite;

use super::Connection;
use super::requests::Requests;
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
    Closing {
        deadline_us: u64,
    },
    /// It ended before it was open.
    Refused(Box<Failure>),
    Ended,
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
    deflate: Option<Deflate>,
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

    /// Nothing may follow our close.
    pub fn queue(&mut self, message: Message) {
        if matches!(self.phase, Phase::Starting | Phase::Open) {
            encode(message, self.deflate, &mut self.outbox);
        }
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
        }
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
            let Connection { user, place, id, .. } = self.connection;
            user.error(place, &failure);
            // A channel that has ended takes what was on its way to it, as a connection does.
            if failure.kind == ErrorKind::Closed {
                user.worker.recorder.borrow_mut().audit.connection_dropped(*id);
            }
        }
        self.wire.wake_waiting();
    }
}
