//! Reads a thread's connections as their sockets become ready. Letting tokio wake a task for each
//! frame missed the cache three times: in the runtime's readiness state, the task and its queue.
//!
//! Across the change that brought this poller, with a few smaller ones, the CPU time per delivery fell
//! from 0.37 to 0.29 µs in the `burst` benchmark, and from 7.1 to 6.7 µs in `steady`. Those are
//! medians of five rounds on a machine where single rounds often differ by 30%.

use std::cell::RefCell;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::rc::{Rc, Weak};
use std::task::{Context, Waker};
use std::time::Duration;

use mio::event::Event;
use mio::{Events, Token};
use slab::Slab;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::Connection;
use chatstorm_transport::Socket;

/// The same number as tokio takes at a time. After a stall, all that has arrived is then read
/// before any step can time out.
const MAX_EVENTS: usize = 1024;

pub(crate) struct Poller {
    // Declared first, so that it leaves the runtime before its descriptor closes.
    has_events: AsyncFd<RawFd>,
    sockets: RefCell<mio::Poll>,
    /// Indexed by token. Each connection comes with the waker of its task.
    connections: RefCell<Slab<(Weak<Connection>, Waker)>>,
}

impl Poller {
    pub(crate) fn new() -> io::Result<Self> {
        let sockets = mio::Poll::new()?;
        // SAFETY: `sockets` keeps the descriptor open for as long as `has_events` exists.
        let has_events =
            unsafe { AsyncFd::register_with_interest(sockets.as_raw_fd(), Interest::READABLE) }?;
        Ok(Self { has_events, sockets: RefCell::new(sockets), connections: RefCell::default() })
    }

    pub(super) fn add(&self, connection: &Rc<Connection>, task: &Waker) -> Token {
        Token(self.connections.borrow_mut().insert((Rc::downgrade(connection), task.clone())))
    }

    pub(super) fn watch(&self, socket: &mut Socket, token: Token) -> io::Result<()> {
        socket.move_to(self.sockets.borrow().registry(), token)
    }

    pub(super) fn remove(&self, token: Token) {
        self.connections.borrow_mut().remove(token.0);
    }

    /// Calls `on_event` for each socket that becomes ready, with the context of its connection's task.
    pub(crate) async fn drive(&self, on_event: impl Fn(&Rc<Connection>, &Event, &mut Context)) {
        let mut events = Events::with_capacity(MAX_EVENTS);
        loop {
            let mut ready = self.has_events.readable().await.expect("the runtime is running");
            let polled = self.sockets.borrow_mut().poll(&mut events, Some(Duration::ZERO));
            self.serve(&events, &on_event);
            if polled.is_ok() && events.iter().count() < MAX_EVENTS {
                ready.clear_ready();
            } else {
                tokio::task::yield_now().await;
            }
        }
    }

    fn serve(&self, events: &Events, on_event: impl Fn(&Rc<Connection>, &Event, &mut Context)) {
        let connections = self.connections.borrow();
        for event in events {
            let Some((connection, task)) = connections.get(event.token().0) else { continue };
            if let Some(connection) = connection.upgrade() {
                on_event(&connection, event, &mut Context::from_waker(task));
            }
        }
    }
}
