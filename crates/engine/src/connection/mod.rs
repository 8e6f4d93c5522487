//! One chat connection. The thread's poller reads it at all times, and steps write to it from their
//! own tasks. It knows nothing of users: all that happens on it is reported to its [`Owner`].

pub(crate) mod carrier;
mod event_loop;
mod link;
mod owner;
mod poller;
mod reader;
mod requests;
mod sharing;
mod state;

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use self::carrier::{Accepted, Decoder, Encoder};
pub(crate) use self::event_loop::EventLoop;
use self::link::ProtocolLink;
pub(crate) use self::owner::Owner;
pub(crate) use self::requests::OnRefusal;
use self::requests::Reply;
pub(crate) use self::sharing::ShareKey;
use self::state::{Phase, State};

use chatstorm_core::failure::Failure;
use chatstorm_protocol::{Carrier, Protocol, Request, Sent, Ticket};
use chatstorm_scenario::step::{Connect, Place, Slot};
use chatstorm_transport::Stream;

/// How long a server gets to answer our close.
const CLOSE_TIMEOUT_US: u64 = 5_000_000;
/// How long a user stays connected to hear a refusal, in protocols that send nothing on success.
const REFUSAL_US: u64 = 250_000;

pub(crate) struct Connection {
    pub id: u64,
    pub slot: Slot,
    pub may_close: bool,
    /// The `connect` step, which a drop is reported against.
    pub place: Place,
    /// The owner usually holds the connection too, and lets go of it on a close or a drop. This is
    /// not a `Weak`, because a connection that is closing must still report what arrives.
    owner: Rc<dyn Owner>,
    io: RefCell<Io>,
}

struct Io {
    /// None once the connection has ended, and for a namespace of a shared socket.
    stream: Option<Stream>,
    framing: Framing,
    protocol: Box<dyn Protocol>,
    state: State,
}

enum Framing {
    /// The connection has a stream of its own, which this decodes.
    Own(Decoder),
    /// The connection is one namespace of a shared socket.
    Shared(Box<SocketShare>),
}

/// What a namespace has in place of a stream.
struct SocketShare {
    socket: Rc<Connection>,
    /// Why the namespace must end. Its own task takes this and ends it.
    failure: Option<Failure>,
}

/// A stream on which a carrier has finished its handshake.
pub(crate) struct OpenStream {
    pub stream: Stream,
    pub carrier: Carrier,
    pub accepted: Accepted<Decoder>,
}

/// The connection has ended. If that was a fault, it has already been reported.
pub(crate) struct Ended;

impl Connection {
    /// `id` must be unique in the run.
    pub(crate) fn open(
        owner: Rc<dyn Owner>,
        id: u64,
        step: &Connect,
        place: &Place,
        OpenStream { stream, carrier, accepted }: OpenStream,
        protocol: Box<dyn Protocol>,
    ) -> Rc<Self> {
        let Accepted { decoder, deflate, early_bytes } = accepted;
        let state = State::new(owner.event_loop().clock.now_us(), Encoder { carrier, deflate });
        let io = Io { stream: Some(stream), framing: Framing::Own(decoder), protocol, state };
        let connection = Self::new(owner, id, step, place, io);
        connection.act(&mut connection.io.borrow_mut(), |protocol, link| protocol.start(link));
        tokio::task::spawn_local(connection.clone().run(early_bytes));
        connection
    }

    fn new(owner: Rc<dyn Owner>, id: u64, step: &Connect, place: &Place, io: Io) -> Rc<Self> {
        owner.event_loop().open_connections.update(|open| open + 1);
        let (slot, may_close) = (step.slot, step.may_close);
        Rc::new(Self { id, slot, may_close, place: place.clone(), owner, io: RefCell::new(io) })
    }

    fn event_loop(&self) -> &EventLoop {
        self.owner.event_loop()
    }

    /// Calls the protocol for something other than an arrival. During the call, the protocol's
    /// clock shows the present time and not that of the last read.
    #[inline]
    fn act<T>(
        &self,
        io: &mut Io,
        act: impl FnOnce(&mut dyn Protocol, &mut ProtocolLink) -> T,
    ) -> T {
        let arrived_us =
            std::mem::replace(&mut io.state.arrived_us, self.event_loop().clock.now_us());
        let outcome =
            act(&mut *io.protocol, &mut ProtocolLink { state: &mut io.state, connection: self });
        // The call may have made the connection ready. A greeting that was already on its way must
        // not seem to be older than that, or the steps after `connect` would not see it.
        io.state.arrived_us = arrived_us.max(io.state.ready_us);
        outcome
    }

    /// Waits until `answer` returns a value. It is called whenever the connection's state changes.
    fn until<T>(&self, mut answer: impl FnMut(&mut State) -> Option<T>) -> impl Future<Output = T> {
        poll_fn(move |cx| {
            let state = &mut self.io.borrow_mut().state;
            answer(state).map_or_else(|| state.wait(cx.waker()), Poll::Ready)
        })
    }

    /// Waits for the protocol's own handshake, and returns the time at which it finished.
    pub(crate) async fn ready(&self) -> Result<u64, Failure> {
        self.until(|state| match &state.phase {
            Phase::Starting => None,
            Phase::Refused(failure) => Some(Err((**failure).clone())),
            _ => Some(Ok(state.ready_us)),
        })
        .await
    }

    pub(crate) fn is_open(&self) -> bool {
        matches!(self.io.borrow().state.phase, Phase::Open)
    }

    /// Queues a request, writes what the socket takes, and returns its id. With `wants_ack`,
    /// [`Self::reply`] has the answer.
    pub(crate) fn send(&self, request: Request, wants_ack: bool) -> Result<(u64, Sent), Failure> {
        let io = &mut *self.io.borrow_mut();
        let id = io.state.requests.next_id();
        if wants_ack {
            io.state.requests.await_reply(id);
        }
        let ticket = Ticket { id, wants_ack };
        let sent = self.act(io, |protocol, link| protocol.send(request, ticket, link));
        io.write_now();
        sent.map(|sent| (id, sent)).inspect_err(|_| io.state.requests.forget_reply(id))
    }

    /// Has `on_refusal` called if the server refuses a request whose step does not wait for an
    /// answer.
    pub(crate) fn allow_refusal(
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
            (&mut self.io.borrow_mut().state.requests, self.event_loop().clock.now_us());
        requests.allow_refusal(id, now_us, (usual_us, timeout_us), on_refusal());
    }

    /// Whether closing now could hide a refusal.
    pub(crate) fn is_answer_due(&self) -> bool {
        self.io.borrow().state.requests.is_answer_due(self.event_loop().clock.now_us())
    }

    pub(crate) fn is_flushed(&self) -> bool {
        self.shared_socket().as_deref().unwrap_or(self).io.borrow().state.is_flushed()
    }

    /// Resolves when the socket has taken all that was queued.
    pub(crate) async fn flushed(&self) -> Result<(), Ended> {
        let outcome = |state: &mut State| match state.phase {
            Phase::Ended => Some(Err(Ended)),
            _ => state.is_flushed().then_some(Ok(())),
        };
        self.shared_socket().as_deref().unwrap_or(self).until(outcome).await
    }

    pub(crate) fn await_reply(&self, id: u64) {
        self.io.borrow_mut().state.requests.await_reply(id);
    }

    pub(crate) async fn reply(&self, id: u64) -> Result<Reply, Ended> {
        self.until(|state| {
            let has_ended = matches!(state.phase, Phase::Ended);
            state.requests.take_reply(id).map(Ok).or(has_ended.then_some(Err(Ended)))
        })
        .await
    }

    /// Resolves when [`Self::reply`] would, but does not take the reply.
    pub(crate) async fn answered(&self, id: u64) {
        let has_ended = |state: &State| matches!(state.phase, Phase::Ended);
        self.until(|state| (state.requests.has_reply(id) || has_ended(state)).then_some(())).await;
    }

    pub(crate) fn forget_reply(&self, id: u64) {
        self.io.borrow_mut().state.requests.forget_reply(id);
    }

    pub(crate) fn pause_reading(&self, until_us: u64) {
        let socket = self.shared_socket();
        let state = &mut socket.as_deref().unwrap_or(self).io.borrow_mut().state;
        state.paused_until_us = until_us;
        state.wake_reader();
    }

    /// Sends a close, and reads on until the server closes too. Closing a socket with unread bytes
    /// would reset it, and our last frames could be lost.
    pub(crate) fn close(&self) {
        let io = &mut *self.io.borrow_mut();
        if !io.state.phase.is_in_use() {
            return;
        }
        self.begin_closing(io);
        io.state.paused_until_us = 0;
        io.write_now();
        io.state.wake_reader();
    }

    /// Queues the carrier's close message, unless the protocol needs the connection a while longer.
    fn begin_closing(&self, io: &mut Io) {
        let stays_until_us = match io.state.phase {
            Phase::Starting => None,
            _ => self.act(io, |protocol, link| protocol.leave(link)),
        };
        if let Some(until_us) = stays_until_us {
            io.state.phase = Phase::Leaving { until_us };
            return;
        }
        let patience_us = if io.queue_close(1000) { CLOSE_TIMEOUT_US } else { 0 };
        io.state.phase =
            Phase::Closing { deadline_us: self.event_loop().clock.now_us() + patience_us };
    }

    /// Hangs up without a close message, as a device that loses its network does.
    pub(crate) fn cut(&self) {
        {
            let state = &mut self.io.borrow_mut().state;
            if state.phase.is_in_use() {
                (state.phase, state.paused_until_us) = (Phase::Closing { deadline_us: 0 }, 0);
                state.wake_reader();
            }
        }
        self.shared_socket()
            .filter(|it| !it.has_namespaces_in_use())
            .inspect(|socket| socket.cut());
    }

    /// Resolves once a closing connection has closed.
    pub(crate) async fn closed(&self) {
        self.until(|state| matches!(state.phase, Phase::Ended | Phase::Refused(_)).then_some(()))
            .await;
    }
}

impl Io {
    /// Returns whether there is a close message: some carriers have none, and the namespaces of a
    /// shared socket leave that to the socket.
    fn queue_close(&mut self, code: u16) -> bool {
        let Framing::Own(_) = self.framing else { return false };
        let Some(message) = self.state.encoder.close_message(code) else { return false };
        self.state.queue(|out| out.extend(message));
        true
    }

    fn socket_share(&mut self) -> &mut SocketShare {
        let Framing::Shared(share) = &mut self.framing else { unreachable!("only namespaces ask") };
        share
    }

    fn fail_namespace(&mut self, failure: Failure) {
        self.socket_share().failure.get_or_insert(failure);
        self.state.wake_reader();
    }

    /// Writes what the socket takes without waiting. The connection's own task writes the rest, and
    /// deals with any error.
    fn write_now(&mut self) {
        if let Framing::Shared(share) = &self.framing {
            let socket = &mut *share.socket.io.borrow_mut();
            socket.state.take_writes_of(&mut self.state);
            return socket.write_now();
        }
        let Some(stream) = &mut self.stream else { return };
        if !matches!(
            self.state.flush(stream, &mut Context::from_waker(Waker::noop())),
            Poll::Ready(Ok(()))
        ) {
            self.state.wake_reader();
        }
    }
}
