//! Joins a connection's protocol to the carrier below it and to the owner above it.

use super::Connection;
use super::carrier::Sink;
use super::state::{Phase, State};
use chatstorm_core::failure::Failure;
use chatstorm_core::result::ErrorKind;
use chatstorm_frame::Frame;
use chatstorm_protocol::{Link, Packet, Protocol};

/// A server that pings but does not read gets no more pongs once this much waits to be written.
const MAX_PONG_BACKLOG_BYTES: usize = 1 << 20;

/// What a protocol acts through.
pub(crate) struct ProtocolLink<'a> {
    pub state: &'a mut State,
    pub connection: &'a Connection,
}

impl ProtocolLink<'_> {
    /// On a shared socket, lets the protocol of each namespace act on what has just arrived.
    fn each_namespace(
        &mut self,
        mut act: impl FnMut(&mut dyn Protocol, &mut dyn Link) -> Result<(), Failure>,
    ) {
        let Some(namespaces) = self.state.namespaces.take() else { return };
        for namespace in &namespaces.present {
            let io = &mut *namespace.io.borrow_mut();
            if io.socket_share().failure.is_some() {
                continue;
            }
            io.state.arrived_us = self.state.arrived_us;
            let link = &mut ProtocolLink { state: &mut io.state, connection: namespace };
            if let Err(failure) = act(&mut *io.protocol, link) {
                io.fail_namespace(failure);
            }
            self.state.take_writes_of(&mut io.state);
        }
        self.state.namespaces = Some(namespaces);
    }
}

impl Link for ProtocolLink<'_> {
    fn now_us(&self) -> u64 {
        self.state.arrived_us
    }

    fn write(&mut self, packet: Packet) {
        let encoder = self.state.encoder;
        self.state.queue(|out| encoder.encode(packet, out));
    }

    fn ready(&mut self) {
        if let Phase::Starting = self.state.phase {
            (self.state.phase, self.state.ready_us) = (Phase::Open, self.state.arrived_us);
            self.state.wake_waiting();
            self.each_namespace(|protocol, link| {
                protocol.start(link);
                Ok(())
            });
        }
    }

    fn mark_sends_unconfirmed(&mut self) {
        self.connection.owner.on_sends_unconfirmed(self.connection.id);
    }

    fn hang_up(&mut self) {
        if let Phase::Leaving { until_us } = &mut self.state.phase {
            *until_us = 0;
            self.state.wake_reader();
        }
    }

    fn pass_on(&mut self, packet: Packet) {
        self.each_namespace(|protocol, link| protocol.receive(packet, link));
    }

    #[inline]
    fn frame(&mut self, frame: &Frame) {
        self.connection.owner.on_frame(frame, self.connection.slot, self.state.arrived_us);
    }

    fn acknowledged(&mut self, id: u64, reply: Result<&Frame, Failure>) {
        let at_us = self.state.arrived_us;
        let reply = reply.map(|frame| move || (frame.keep(), at_us));
        if let Some(failure) = self.state.requests.answer(id, reply) {
            let Connection { owner, place, may_close, .. } = self.connection;
            if failure.kind != ErrorKind::Closed || !may_close {
                owner.on_error(place, &failure);
            }
        }
        self.state.wake_waiting();
    }
}

/// Hands what a carrier decodes to the protocol.
pub(crate) struct ProtocolSink<'a> {
    pub protocol: &'a mut dyn Protocol,
    pub link: ProtocolLink<'a>,
}

impl Sink for ProtocolSink<'_> {
    #[inline]
    fn packet(&mut self, packet: Packet) -> Result<(), Failure> {
        self.protocol.receive(packet, &mut self.link)
    }

    fn answer(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        if self.link.state.backlog_bytes() < MAX_PONG_BACKLOG_BYTES {
            self.link.state.queue(write);
        }
    }
}
