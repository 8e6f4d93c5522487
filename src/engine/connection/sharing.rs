//! Several of a user's connections on one socket, as Socket.IO's namespaces are in a browser.
//!
//! The socket is a connection too, but one that no step can name. The connections that use it are
//! its guests. They have no stream: the socket passes every packet on to each, and writes for them.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use super::framing::Framing;
use super::wire::{Line, Phase, Wire};
use super::{Connection, Io};
use crate::failure::Failure;
use crate::protocol::{Link, Protocol};
use crate::result::ErrorKind;
use crate::scenario::step::{Connect, Place};

/// Which sockets a connection can use.
#[derive(Clone, Copy)]
pub struct Berth {
    /// A hash of all that its own socket would have been opened with.
    pub socket: u64,
    /// A hash of its namespace.
    pub namespace: u64,
}

/// What a shared socket knows of its guests.
pub struct Guests {
    socket: u64,
    /// As in the official client, a socket carries no namespace twice, not even after it has left.
    namespaces: Vec<u64>,
    present: Vec<Rc<Connection>>,
}

/// What a guest has in place of a stream.
pub struct Stay {
    socket: Rc<Connection>,
    /// Why it must end, until its own task has seen to that.
    failure: Option<Failure>,
}

impl Stay {
    /// Writes what the guest has queued.
    pub(super) fn write(&self, guest: &mut Wire) {
        let socket = &mut *self.socket.io.borrow_mut();
        socket.wire.take_outbox_of(guest);
        socket.write_now();
    }
}

impl Io {
    fn stay(&mut self) -> &mut Stay {
        let Framing::Guest(stay) = &mut self.framing else { unreachable!("only guests ask") };
        stay
    }

    fn fail_guest(&mut self, failure: Failure) {
        self.stay().failure.get_or_insert(failure);
        self.wire.wake_reader();
    }
}

impl Guests {
    pub(super) fn fail(&self, failure: &Failure) {
        self.present.iter().for_each(|guest| guest.io.borrow_mut().fail_guest(failure.clone()));
    }
}

impl Wire {
    /// Has each guest's protocol act on what has just reached this socket.
    pub(super) fn tell_guests(
        &mut self,
        mut act: impl FnMut(&mut dyn Protocol, &mut dyn Link) -> Result<(), Failure>,
    ) {
        let Some(guests) = self.guests.take() else { return };
        for guest in &guests.present {
            let io = &mut *guest.io.borrow_mut();
            if io.stay().failure.is_some() {
                continue;
            }
            io.wire.arrived_us = self.arrived_us;
            let line = &mut Line { wire: &mut io.wire, connection: guest };
            if let Err(failure) = act(&mut *io.protocol, line) {
                io.fail_guest(failure);
            }
            self.take_outbox_of(&mut io.wire);
        }
        self.guests = Some(guests);
    }
}

impl Connection {
    /// Makes a connection that has just opened a socket for guests.
    pub fn share(&self, berth: Berth) {
        let guests = Guests { socket: berth.socket, namespaces: Vec::new(), present: Vec::new() };
        self.io.borrow_mut().wire.guests = Some(Box::new(guests));
    }

    /// The socket that it is a guest of.
    pub fn shared_socket(&self) -> Option<Rc<Self>> {
        match &self.io.borrow().framing {
            Framing::Guest(stay) => Some(stay.socket.clone()),
            _ => None,
        }
    }

    pub fn has_room_for(&self, berth: Berth) -> bool {
        let wire = &self.io.borrow().wire;
        let fits =
            |it: &Guests| it.socket == berth.socket && !it.namespaces.contains(&berth.namespace);
        wire.phase.is_in_use() && wire.guests.as_deref().is_some_and(fits)
    }

    /// Opens a connection on this socket.
    pub fn take_guest(
        self: &Rc<Self>,
        berth: Berth,
        step: &Connect,
        place: &Place,
        protocol: Box<dyn Protocol>,
    ) -> Rc<Self> {
        let framing = Framing::Guest(Box::new(Stay { socket: self.clone(), failure: None }));
        let wire = Wire::new(self.user.worker.clock.now_us(), self.io.borrow().wire.deflate);
        let guest =
            Self::new(&self.user, step, place, Io { stream: None, framing, protocol, wire });
        if let Some(guests) = &mut self.io.borrow_mut().wire.guests {
            guests.namespaces.push(berth.namespace);
            guests.present.push(guest.clone());
        }
        // Otherwise the socket starts it, once its own handshake is done.
        if self.is_open() {
            let io = &mut *guest.io.borrow_mut();
            guest.act(io, |protocol, line| protocol.start(line));
            io.write_now();
        }
        tokio::task::spawn_local(guest.clone().attend_as_guest(self.clone()));
        guest
    }

    /// A guest's own task, which sees to its end. The socket closes with the last of them.
    async fn attend_as_guest(self: Rc<Self>, socket: Rc<Self>) {
        let leaves_at_us = poll_fn(|cx| {
            let io = &mut *self.io.borrow_mut();
            io.wire.reader = Some(cx.waker().clone());
            let has_failed = io.stay().failure.is_some();
            match io.wire.phase {
                Phase::Starting | Phase::Open if !has_failed => Poll::Pending,
                Phase::Leaving { until_us } => Poll::Ready(Some(until_us)),
                _ => Poll::Ready(None),
            }
        })
        .await;
        if let Some(until_us) = leaves_at_us.filter(|_| socket.has_guests_in_use()) {
            self.user.worker.timer.sleep_until(until_us).await;
            let io = &mut *self.io.borrow_mut();
            self.take_leave(io);
            io.write_now();
        }
        if !socket.has_guests_in_use() {
            socket.close();
            // The server's complaint may cross our close.
            if self.io.borrow_mut().stay().failure.is_none() {
                socket.closed().await;
            }
        }
        if let Some(guests) = &mut socket.io.borrow_mut().wire.guests {
            guests.present.retain(|guest| !Rc::ptr_eq(guest, &self));
        }
        let mut io = self.io.borrow_mut();
        let failure = io.stay().failure.take();
        self.end(io, failure.unwrap_or_else(|| Failure::new(ErrorKind::Closed, "the user left")));
    }

    pub(super) fn has_guests_in_use(&self) -> bool {
        let socket = self.io.borrow();
        socket.wire.guests.iter().flat_map(|guests| &guests.present).any(|guest| {
            let io = &mut *guest.io.borrow_mut();
            io.wire.phase.is_in_use() && io.stay().failure.is_none()
        })
    }
}
