//! A user's chat connection. Its own task always reads it; steps write to it from theirs.

mod reader;
mod wire;

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use self::wire::{Line, Phase, Wire};
use super::user::User;
use crate::failure::Failure;
use crate::frame::KeptFrame;
use crate::protocol::{Protocol, Request};
use crate::scenario::step::{Connect, Place, Slot};
use crate::transport::Stream;
use crate::transport::websocket::{Decoder, Message};

/// How long a server gets to answer our close.
const CLOSE_TIMEOUT_US: u64 = 5_000_000;

pub struct Connection {
    pub id: u64,
    pub slot: Slot,
    pub may_close: bool,
    /// The `connect` step, which a drop is reported against.
    pub place: Place,
    user: Rc<User>,
    io: RefCell<Io>,
}

struct Io {
    /// None once it has ended.
    stream: Option<Stream>,
    decoder: Decoder,
    protocol: Box<dyn Protocol>,
    wire: Wire,
}

/// The connection has ended; where that was a fault, it has been reported.
pub struct Ended;

impl Connection {
    /// Takes over a stream that has just become a WebSocket. `early_bytes` came with the upgrade.
    pub fn open(
        user: &Rc<User>,
        step: &Connect,
        place: &Place,
        mut stream: Stream,
        mut protocol: Box<dyn Protocol>,
        early_bytes: Vec<u8>,
    ) -> Rc<Self> {
        stream.time_arrivals();
        let mut wire = Wire::new(user.worker.clock.now_us());
        protocol.start(&mut Line { wire: &mut wire, user, slot: step.slot });
        let io = Io {
            stream: Some(stream),
            decoder: Decoder::new(step.max_frame_bytes),
            protocol,
            wire,
        };
        let connection = Rc::new(Self {
            id: user.worker.new_id(),
            slot: step.slot,
            may_close: step.may_close,
            place: place.clone(),
            user: user.clone(),
            io: RefCell::new(io),
        });
        user.worker.open_connections.update(|open| open + 1);
        let (reader, mut early_bytes) = (connection.clone(), Some(early_bytes));
        tokio::task::spawn_local(poll_fn(move |cx| reader.poll_io(cx, early_bytes.take())));
        connection
    }

    /// Waits until `answer` has one. It is asked whenever the connection's state changes.
    fn until<T>(&self, mut answer: impl FnMut(&mut Wire) -> Option<T>) -> impl Future<Output = T> {
        poll_fn(move |cx| {
            let wire = &mut self.io.borrow_mut().wire;
            answer(wire).map_or_else(|| wire.wait(cx.waker()), Poll::Ready)
        })
    }

    /// Resolves when the protocol's own handshake is done, with the time of that.
    pub async fn ready(&self) -> Result<u64, Failure> {
        self.until(|wire| match &wire.phase {
            Phase::Starting => None,
            Phase::Refused(failure) => Some(Err((**failure).clone())),
            _ => Some(Ok(wire.ready_us)),
        })
        .await
    }

    pub fn is_open(&self) -> bool {
        matches!(self.io.borrow().wire.phase, Phase::Open)
    }

    /// Queues a request and writes what the socket takes. With `ack`, [`Self::reply`] has the answer.
    pub fn send(&self, request: Request, ack: bool) -> Result<Option<u64>, Failure> {
        let io = &mut *self.io.borrow_mut();
        let ack = ack.then(|| io.wire.expect_reply());
        io.protocol.send(
            request,
            ack,
            &mut Line { wire: &mut io.wire, user: &self.user, slot: self.slot },
        )?;
        io.write_now();
        Ok(ack)
    }

    pub fn is_flushed(&self) -> bool {
        self.io.borrow().wire.is_flushed()
    }

    /// Resolves when the socket has taken all that was queued.
    pub async fn flushed(&self) -> Result<(), Ended> {
        self.until(|wire| match wire.phase {
            Phase::Ended => Some(Err(Ended)),
            _ => wire.is_flushed().then_some(Ok(())),
        })
        .await
    }

    /// The acknowledgement, and when it came.
    pub async fn reply(&self, ack: u64) -> Result<Result<(KeptFrame, u64), Failure>, Ended> {
        self.until(|wire| {
            wire.take_reply(ack)
                .map(Ok)
                .or(matches!(wire.phase, Phase::Ended).then_some(Err(Ended)))
        })
        .await
    }

    pub fn forget_reply(&self, ack: u64) {
        self.io.borrow_mut().wire.forget_reply(ack);
    }

    pub fn pause_reading(&self, until_us: u64) {
        let wire = &mut self.io.borrow_mut().wire;
        wire.paused_until_us = until_us;
        wire.wake_reader();
    }

    /// Says goodbye, and reads on until the server does: closing a socket with unread bytes would
    /// reset it, and take our last frames with it.
    pub fn close(&self) {
        let io = &mut *self.io.borrow_mut();
        match io.wire.phase {
            Phase::Open => io.protocol.leave(&mut Line {
                wire: &mut io.wire,
                user: &self.user,
                slot: self.slot,
            }),
            Phase::Starting => {}
            _ => return,
        }
        io.wire.queue(Message::Close(Some((1000, ""))));
        io.wire.phase =
            Phase::Closing { deadline_us: self.user.worker.clock.now_us() + CLOSE_TIMEOUT_US };
        io.wire.paused_until_us = 0;
        io.write_now();
        io.wire.wake_reader();
    }

    /// Resolves once a closing connection has closed.
    pub async fn closed(&self) {
        self.until(|wire| matches!(wire.phase, Phase::Ended | Phase::Refused(_)).then_some(()))
            .await;
    }
}

impl Io {
    /// Writes from a step's task. What is left, and any error, is the reader's to deal with.
    fn write_now(&mut self) {
        let Some(stream) = &mut self.stream else { return };
        if !matches!(
            self.wire.flush(stream, &mut Context::from_waker(Waker::noop())),
            Poll::Ready(Ok(()))
        ) {
            self.wire.wake_reader();
        }
    }
}
