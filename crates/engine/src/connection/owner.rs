//! All that a connection knows of whoever opened it.

use std::rc::Rc;

use super::Connection;
use super::event_loop::EventLoop;
use chatstorm_core::failure::Failure;
use chatstorm_frame::Frame;
use chatstorm_protocol::Memory;
use chatstorm_scenario::step::{Place, Slot};

/// Except in `on_drop`, the connection's state is borrowed during these calls, so the owner must
/// not call back into the connection.
pub(crate) trait Owner {
    fn event_loop(&self) -> &EventLoop;
    /// A frame arrived at `at_us` on the connection in `slot`.
    fn on_frame(&self, frame: &Frame, slot: Slot, at_us: u64);
    /// The server refused something that no step is waiting for. The connection stays open.
    fn on_error(&self, place: &Place, failure: &Failure);
    /// The server may have lost what the connection with this id has sent so far.
    fn on_sends_unconfirmed(&self, connection: u64);
    /// The protocol of a connection that has ended leaves this for the next one in the same slot.
    fn keep_memory(&self, slot: Slot, memory: Memory);
    /// An open connection ended without being asked to, or the server complained while it closed.
    fn on_drop(self: Rc<Self>, connection: &Rc<Connection>, failure: Failure);
}
