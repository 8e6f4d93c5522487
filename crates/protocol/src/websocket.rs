//! Bare WebSocket: each message is a frame.

use super::{Link, Packet, Payload, Protocol, ProtocolSpec, Request, Sent, Ticket};
use chatstorm_core::failure::Failure;
use chatstorm_frame::Frame;

pub(crate) const SPEC: ProtocolSpec = ProtocolSpec {
    name: "websocket",
    abilities: &["send", "binary"],
    open: |_| Ok(Box::new(Bare)),
};

struct Bare;

impl Protocol for Bare {
    fn start(&mut self, link: &mut dyn Link) {
        link.ready();
    }

    fn receive(&mut self, packet: Packet, link: &mut dyn Link) -> Result<(), Failure> {
        link.frame(&Frame::bare(packet.bytes()));
        Ok(())
    }

    fn send(&mut self, request: Request, _: Ticket, link: &mut dyn Link) -> Result<Sent, Failure> {
        link.write(match request {
            Request::Frame(Payload::Text(text) | Payload::Json(text)) => Packet::Text(text),
            Request::Frame(Payload::Bytes(bytes)) => Packet::Binary(bytes),
            _ => unreachable!("not among its abilities"),
        });
        Ok(Sent::AsAsked)
    }
}
