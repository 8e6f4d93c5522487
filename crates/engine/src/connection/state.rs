//! A connection's own state: its phase, the bytes that wait to be written, and the tasks that wait
//! for it to change.

use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use tokio::io::AsyncWrite;

use super::Connection;
use super::carrier::Encoder;
use super::requests::Requests;
use crate::timer::Key;
use chatstorm_core::failure::Failure;
use chatstorm_transport::Stream;

/// What a shared socket knows of the namespaces that use it.
pub(crate) struct Namespaces {
    /// A hash of all that the socket was opened with.
    pub socket: u64,
    /// A hash of each name that has been used. As in the official client, a socket never carries
    /// the same namespace twice, not even after that namespace has left.
    pub names: Vec<u64>,
    pub present: Vec<Rc<Connection>>,
}

pub(crate) enum Phase {
    /// The protocol's own handshake is under way.
    Starting,
    Open,
    /// The user has asked to close, but the protocol needs the connection until this time.
    Leaving {
        until_us: u64,
    },
    Closing {
        deadline_us: u64,
    },
    /// The connection ended before the protocol's handshake was done.
    Refused(Box<Failure>),
    Ended,
}

impl Phase {
    /// Whether the connection is starting or open, so neither closing nor ended.
    pub(crate) fn is_in_use(&self) -> bool {
        matches!(self, Self::Starting | Self::Open)
    }
}

pub(crate) struct State {
    pub phase: Phase,
    /// When the bytes that are being read arrived.
    pub arrived_us: u64,
    pub ready_us: u64,
    pub paused_until_us: u64,
    pub reader: Option<Waker>,
    /// The timer entry that wakes the connection's task for its next deadline.
    pub alarm: Option<Key>,
    pub requests: Requests,
    /// How many of the unwritten bytes are answers to the server, such as pongs.
    pub unread_answer_bytes: u32,
    /// Set only on a shared socket.
    pub namespaces: Option<Box<Namespaces>>,
    pub encoder: Encoder,
    write_buffer: Vec<u8>,
    written: usize,
    waiting: Vec<Waker>,
}

impl State {
    pub(crate) fn new(now_us: u64, encoder: Encoder) -> Self {
        Self {
            phase: Phase::Starting,
            arrived_us: now_us,
            ready_us: now_us,
            paused_until_us: 0,
            reader: None,
            alarm: None,
            write_buffer: Vec::new(),
            written: 0,
            unread_answer_bytes: 0,
            requests: Requests::default(),
            namespaces: None,
            encoder,
            waiting: Vec::new(),
        }
    }

    pub(crate) fn wait<T>(&mut self, waker: &Waker) -> Poll<T> {
        if !self.waiting.iter().any(|known| known.will_wake(waker)) {
            self.waiting.push(waker.clone());
        }
        Poll::Pending
    }

    pub(crate) fn wake_waiting(&mut self) {
        std::mem::take(&mut self.waiting).into_iter().for_each(Waker::wake);
    }

    pub(crate) fn wake_reader(&self) {
        self.reader.iter().for_each(Waker::wake_by_ref);
    }

    /// Lets `write` append to the bytes that wait to be written.
    pub(crate) fn queue(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        if self.may_write() {
            write(&mut self.write_buffer);
        }
    }

    /// Moves the bytes that one of this socket's namespaces has queued to the socket's own queue.
    pub(crate) fn take_writes_of(&mut self, namespace: &mut Self) {
        let queued = std::mem::take(&mut namespace.write_buffer);
        if self.may_write() {
            self.write_buffer.extend(queued);
        }
    }

    /// Nothing may follow our close.
    fn may_write(&self) -> bool {
        matches!(self.phase, Phase::Starting | Phase::Open | Phase::Leaving { .. })
    }

    pub(crate) fn backlog_bytes(&self) -> usize {
        self.write_buffer.len() - self.written
    }

    #[inline]
    pub(crate) fn is_flushed(&self) -> bool {
        self.write_buffer.is_empty()
    }

    pub(crate) fn flush(&mut self, stream: &mut Stream, cx: &mut Context) -> Poll<io::Result<()>> {
        while self.written < self.write_buffer.len() {
            match ready!(Pin::new(&mut *stream).poll_write(cx, &self.write_buffer[self.written..]))?
            {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                length => {
                    self.written += length;
                    self.unread_answer_bytes =
                        self.unread_answer_bytes.saturating_sub(length as u32);
                }
            }
        }
        ready!(Pin::new(stream).poll_flush(cx))?;
        self.discard_writes();
        Poll::Ready(Ok(()))
    }

    pub(crate) fn discard_writes(&mut self) {
        (self.write_buffer, self.written) = (Vec::new(), 0);
        self.wake_waiting();
    }
}
