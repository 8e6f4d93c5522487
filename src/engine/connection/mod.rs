//! A user's chat connection. The worker's poller always reads it; steps write to it from their tasks.

mod framing;
mod poller;
mod reader;
mod requests;
mod sharing;
mod wire;

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use self::framing::Framing;
pub use self::framing::{Carried, Reached};
pub use self::poller::Poller;
pub use self::requests::OnRefusal;
use self::requests::Reply;
pub use self::sharing::Berth;
use self::wire::{Line, Phase, Wire};
use super::user::User;
use crate::failure::Failure;
use crate::protocol::{Protocol, Request, Sent, Ticket};
use crate::scenario::step::{Connect, Place, Slot};
use crate::transport::Stream;
use crate::transport::websocket::Message;

/// How long a server gets to answer our close.
const CLOSE_TIMEOUT_US: u64 = 5_000_000;
/// How long a user stays to hear a refusal, where nothing comes if all is well.
const REFUSAL_US: u64 = 250_000;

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
    framing: Framing,
    protocol: Box<dyn Protocol>,
    wire: Wire,
}

/// The connection has ended; where that was a fault, it has been reported.
pub struct Ended;

impl Connection {
    pub fn open(
        user: &Rc<User>,
        step: &Connect,
        place: &Place,
        Carried { stream, framing, deflate, early_bytes }: Carried,
        protocol: Box<dyn Protocol>,
    ) -> Rc<Self> {
        let wire = Wire::new(user.worker.clock.now_us(), deflate);
        let io = Io { stream: Some(stream), framing, protocol, wire };
        let connection = Self::new(user, step, place, io);
        connection.act(&mut connection.io.borrow_mut(), |protocol, line| protocol.start(line));
        tokio::task::spawn_local(connection.clone().attend(early_bytes));
        connection
    }

    fn new(user: &Rc<User>, step: &Connect, place: &Place, io: Io) -> Rc<Self> {
        user.worker.open_connections.update(|open| open + 1);
        Rc::new(Self {
            id: user.worker.new_id(),
            slot: step.slot,
            may_close: step.may_close,
            place: place.clone(),
            user: user.clone(),
            io: RefCell::new(io),
        })
    }

    /// Has the protocol do something of its own accord, with its clock at the present.
    #[inline]
    fn act<T>(&self, io: &mut Io, act: impl FnOnce(&mut dyn Protocol, &mut Line) -> T) -> T {
        let arrived_us =
            std::mem::replace(&mut io.wire.arrived_us, self.user.worker.clock.now_us());
        let outcome = act(&mut *io.protocol, &mut Line { wire: &mut io.wire, connection: self });
        io.wire.arrived_us = arrived_us;
        outcome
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

    /// Queues a request, writes what the socket takes, and returns its id. With `wants_ack`,
    /// [`Self::reply`] has the answer.
    pub fn send(&self, request: Request, wants_ack: bool) -> Result<(u64, Sent), Failure> {
        let io = &mut *self.io.borrow_mut();
        let id = io.wire.requests.next_id();
        if wants_ack {
            io.wire.requests.await_reply(id);
        }
        let ticket = Ticket { id, wants_ack };
        let sent = self.act(io, |protocol, line| protocol.send(request, ticket, line));
        io.write_now();
        sent.map(|sent| (id, sent)).inspect_err(|_| io.wire.requests.forget_reply(id))
    }

    /// For a request whose step does not wait to hear that it was refused.
    pub fn allow_refusal(
        &self,
        id: u64,
        sent: Sent,
        timeout_us: u64,
        on_refusal: impl FnOnce() -> OnRefusal,
    ) {
        let (id, usual_us) = match sent {
            Sent::AsAsked | Sent::PerhapsAnswered => return,
            Sent::Refusable(id) => (id, REFUSAL_US),
            Sent::AlwaysAnswered => (id, timeout_us),
        };
        let (requests, now_us) =
            (&mut self.io.borrow_mut().wire.requests, self.user.worker.clock.now_us());
        requests.allow_refusal(id, now_us, (usual_us, timeout_us), on_refusal());
    }

    /// Whether closing now could hide a refusal.
    pub fn is_answer_due(&self) -> bool {
        self.io.borrow().wire.requests.is_answer_due(self.user.worker.clock.now_us())
    }

    pub fn is_flushed(&self) -> bool {
        self.shared_socket().as_deref().unwrap_or(self).io.borrow().wire.is_flushed()
    }

    /// Resolves when the socket has taken all that was queued.
    pub async fn flushed(&self) -> Result<(), Ended> {
        let outcome = |wire: &mut Wire| match wire.phase {
            Phase::Ended => Some(Err(Ended)),
            _ => wire.is_flushed().then_some(Ok(())),
        };
        self.shared_socket().as_deref().unwrap_or(self).until(outcome).await
    }

    pub fn await_reply(&self, id: u64) {
        self.io.borrow_mut().wire.requests.await_reply(id);
    }

    pub async fn reply(&self, id: u64) -> Result<Reply, Ended> {
        self.until(|wire| {
            let has_ended = matches!(wire.phase, Phase::Ended);
            wire.requests.take_reply(id).map(Ok).or(has_ended.then_some(Err(Ended)))
        })
        .await
    }

    /// Resolves when [`Self::reply`] would, and leaves the reply for it.
    pub async fn answered(&self, id: u64) {
        let has_ended = |wire: &Wire| matches!(wire.phase, Phase::Ended);
        self.until(|wire| (wire.requests.has_reply(id) || has_ended(wire)).then_some(())).await;
    }

    pub fn forget_reply(&self, id: u64) {
        self.io.borrow_mut().wire.requests.forget_reply(id);
    }

    pub fn pause_reading(&self, until_us: u64) {
        let socket = self.shared_socket();
        let wire = &mut socket.as_deref().unwrap_or(self).io.borrow_mut().wire;
        wire.paused_until_us = until_us;
        wire.wake_reader();
    }

    /// Says goodbye, and reads on until the server does: closing a socket with unread bytes would
    /// reset it, and take our last frames with it.
    pub fn close(&self) {
        let io = &mut *self.io.borrow_mut();
        if !io.wire.phase.is_in_use() {
            return;
        }
        self.take_leave(io);
        io.wire.paused_until_us = 0;
        io.write_now();
        io.wire.wake_reader();
    }

    /// Closes the transport, unless the protocol needs it for a while yet.
    fn take_leave(&self, io: &mut Io) {
        let stays_until_us = match io.wire.phase {
            Phase::Starting => None,
            _ => self.act(io, |protocol, line| protocol.leave(line)),
        };
        if let Some(until_us) = stays_until_us {
            io.wire.phase = Phase::Leaving { until_us };
            return;
        }
        let patience_us = if io.say_goodbye(1000) { CLOSE_TIMEOUT_US } else { 0 };
        io.wire.phase =
            Phase::Closing { deadline_us: self.user.worker.clock.now_us() + patience_us };
    }

    /// Hangs up with no goodbye, as a device that loses its network does.
    pub fn cut(&self) {
        {
            let wire = &mut self.io.borrow_mut().wire;
            if wire.phase.is_in_use() {
                (wire.phase, wire.paused_until_us) = (Phase::Closing { deadline_us: 0 }, 0);
                wire.wake_reader();
            }
        }
        self.shared_socket().filter(|it| !it.has_guests_in_use()).inspect(|socket| socket.cut());
    }

    /// Resolves once a closing connection has closed.
    pub async fn closed(&self) {
        self.until(|wire| matches!(wire.phase, Phase::Ended | Phase::Refused(_)).then_some(()))
            .await;
    }
}

impl Io {
    /// Returns whether there is such a thing: an event stream is only hung up on.
    fn say_goodbye(&mut self, code: u16) -> bool {
        let is_websocket = matches!(self.framing, Framing::WebSocket(_));
        if is_websocket {
            self.wire.queue(Message::Close(Some((code, ""))));
        }
        is_websocket
    }

    /// Writes from a step's task. What is left, and any error, is the reader's to deal with.
    fn write_now(&mut self) {
        if let Framing::Guest(stay) = &self.framing {
            return stay.write(&mut self.wire);
        }
        let Some(stream) = &mut self.stream else { return };
        if !matches!(
            self.wire.flush(stream, &mut Context::from_waker(Waker::noop())),
            Poll::Ready(Ok(()))
        ) {
            self.wire.wake_reader();
        }
    }
}
