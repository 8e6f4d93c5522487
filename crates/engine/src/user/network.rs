//! A user as the network code sees it: the owner of connections, and the caller of HTTP requests.

use std::rc::Rc;
use std::time::Duration;

use super::User;
use super::arrivals::Route;
use crate::connection::{Connection, EventLoop, Owner};
use chatstorm_audit::Source;
use chatstorm_core::failure::Failure;
use chatstorm_frame::Frame;
use chatstorm_protocol::Memory;
use chatstorm_scenario::step::{Place, Slot};
use chatstorm_transport::{Caller, Dialer};

impl Owner for User {
    fn event_loop(&self) -> &EventLoop {
        &self.thread.event_loop
    }

    fn on_frame(&self, frame: &Frame, slot: Slot, at_us: u64) {
        self.receive(
            frame,
            Route { from: Some(slot), is_reply: false, source: Source::Live, at_us },
        );
    }

    fn on_error(&self, place: &Place, failure: &Failure) {
        self.error(place, failure);
    }

    fn on_sends_unconfirmed(&self, connection: u64) {
        self.thread.recorder.borrow_mut().audit.connection_dropped(connection);
    }

    fn keep_memory(&self, slot: Slot, memory: Memory) {
        self.extras().memories.borrow_mut().insert(slot, memory);
    }

    fn on_drop(self: Rc<Self>, connection: &Rc<Connection>, failure: Failure) {
        self.handle_drop(connection, failure);
    }
}

impl Caller for User {
    fn dialer(&self) -> &Dialer {
        &self.thread.network.dialer
    }

    /// The user's position among the users of its target.
    fn turn(&self) -> usize {
        self.id as usize / (self.thread.shared.plan.more_targets.len() + 1)
    }

    fn pause(&self, length: Duration) -> impl Future<Output = ()> {
        self.thread.timer().sleep_until(self.thread.clock.now_us() + length.as_micros() as u64)
    }
}
