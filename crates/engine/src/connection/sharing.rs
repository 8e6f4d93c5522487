//! Several of a user's connections on one socket, as Socket.IO's namespaces are in a browser.
//!
//! The socket is a connection too, but one that no step can name. The connections that use it are
//! called its namespaces. They have no stream of their own: the socket passes every packet on to
//! each of them, and writes for them.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use super::state::{Namespaces, Phase, State};
use super::{Connection, Framing, Io, SocketShare};
use chatstorm_core::failure::Failure;
use chatstorm_core::result::ErrorKind;
use chatstorm_protocol::Protocol;
use chatstorm_scenario::step::{Connect, Place};

/// Decides which shared sockets a connection can use.
#[derive(Clone, Copy)]
pub(crate) struct ShareKey {
    /// A hash of all that the connection would have opened a socket of its own with.
    pub socket: u64,
    /// A hash of the namespace's name.
    pub namespace: u64,
}

impl Namespaces {
    pub(super) fn fail(&self, failure: &Failure) {
        self.present.iter().for_each(|it| it.io.borrow_mut().fail_namespace(failure.clone()));
    }
}

impl Connection {
    /// Turns a connection that has just opened into a shared socket.
    pub(crate) fn share(&self, share_key: ShareKey) {
        let namespaces =
            Namespaces { socket: share_key.socket, names: Vec::new(), present: Vec::new() };
        self.io.borrow_mut().state.namespaces = Some(Box::new(namespaces));
    }

    /// The socket that this connection is a namespace of, if any.
    pub(crate) fn shared_socket(&self) -> Option<Rc<Self>> {
        match &self.io.borrow().framing {
            Framing::Shared(share) => Some(share.socket.clone()),
            _ => None,
        }
    }

    pub(crate) fn has_room_for(&self, share_key: ShareKey) -> bool {
        let state = &self.io.borrow().state;
        let fits = |it: &Namespaces| {
            it.socket == share_key.socket && !it.names.contains(&share_key.namespace)
        };
        state.phase.is_in_use() && state.namespaces.as_deref().is_some_and(fits)
    }

    /// Opens a connection on this socket.
    pub(crate) fn open_namespace(
        self: &Rc<Self>,
        id: u64,
        share_key: ShareKey,
        step: &Connect,
        place: &Place,
        protocol: Box<dyn Protocol>,
    ) -> Rc<Self> {
        let framing =
            Framing::Shared(Box::new(SocketShare { socket: self.clone(), failure: None }));
        let state = State::new(self.event_loop().clock.now_us(), self.io.borrow().state.encoder);
        let namespace = Self::new(
            self.owner.clone(),
            id,
            step,
            place,
            Io { stream: None, framing, protocol, state },
        );
        if let Some(namespaces) = &mut self.io.borrow_mut().state.namespaces {
            namespaces.names.push(share_key.namespace);
            namespaces.present.push(namespace.clone());
        }
        // A socket that is not open yet starts its namespaces when its own handshake is done.
        if self.is_open() {
            let io = &mut *namespace.io.borrow_mut();
            namespace.act(io, |protocol, link| protocol.start(link));
            io.write_now();
        }
        tokio::task::spawn_local(namespace.clone().run_namespace(self.clone()));
        namespace
    }

    /// A namespace's own task, which waits to end it. The socket closes with its last namespace.
    async fn run_namespace(self: Rc<Self>, socket: Rc<Self>) {
        let leaves_at_us = poll_fn(|cx| {
            let io = &mut *self.io.borrow_mut();
            io.state.reader = Some(cx.waker().clone());
            let has_failed = io.socket_share().failure.is_some();
            match io.state.phase {
                Phase::Starting | Phase::Open if !has_failed => Poll::Pending,
                Phase::Leaving { until_us } => Poll::Ready(Some(until_us)),
                _ => Poll::Ready(None),
            }
        })
        .await;
        if let Some(until_us) = leaves_at_us.filter(|_| socket.has_namespaces_in_use()) {
            self.event_loop().timer.sleep_until(until_us).await;
            let io = &mut *self.io.borrow_mut();
            self.begin_closing(io);
            io.write_now();
        }
        if !socket.has_namespaces_in_use() {
            socket.close();
            // The server may send an error just as we close, and that must still be reported.
            if self.io.borrow_mut().socket_share().failure.is_none() {
                socket.closed().await;
            }
        }
        if let Some(namespaces) = &mut socket.io.borrow_mut().state.namespaces {
            namespaces.present.retain(|namespace| !Rc::ptr_eq(namespace, &self));
        }
        let mut io = self.io.borrow_mut();
        let failure = io.socket_share().failure.take();
        self.end(io, failure.unwrap_or_else(|| Failure::new(ErrorKind::Closed, "the user left")));
    }

    pub(super) fn has_namespaces_in_use(&self) -> bool {
        let socket = self.io.borrow();
        socket.state.namespaces.iter().flat_map(|namespaces| &namespaces.present).any(|namespace| {
            let io = &mut *namespace.io.borrow_mut();
            io.state.phase.is_in_use() && io.socket_share().failure.is_none()
        })
    }
}
