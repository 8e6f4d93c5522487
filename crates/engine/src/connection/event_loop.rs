//! What all the connections of one thread share.

use std::cell::{Cell, RefCell};
use std::io;

use super::poller::Poller;
use crate::clock::Clock;
use crate::timer::Timer;

const READ_BUFFER_BYTES: usize = 128 << 10;

pub(crate) struct EventLoop {
    pub timer: Timer,
    pub(super) clock: Clock,
    pub(super) poller: Poller,
    /// Every connection reads into this buffer, so that an idle connection holds none.
    pub(super) read_buffer: RefCell<Box<[u8]>>,
    pub(super) open_connections: Cell<u64>,
}

impl EventLoop {
    pub(crate) fn new(clock: Clock) -> io::Result<Self> {
        Ok(Self {
            timer: Timer::new(clock)?,
            clock,
            poller: Poller::new()?,
            read_buffer: RefCell::new(vec![0; READ_BUFFER_BYTES].into()),
            open_connections: Cell::new(0),
        })
    }

    /// Reads each connection as its socket becomes ready. It never returns.
    pub(crate) async fn read_sockets(&self) {
        self.poller.drive(|connection, event, cx| connection.on_event(self, event, cx)).await;
    }

    pub(crate) fn has_open_connections(&self) -> bool {
        self.open_connections.get() > 0
    }
}
