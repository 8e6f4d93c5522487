//! Bare WebSocket: each message is a frame.

use super::{Link, Packet, Protocol, ProtocolSpec, Request};
use crate::failure::Failure;
use crate::frame::Frame;

pub const SPEC: ProtocolSpec =
    ProtocolSpec { name: "websocket", abilities: &["send"], open: |_| Ok(Box::new(Bare)) };

struct Bare;

impl Protocol for Bare {
    fn start(&mut self, link: &mut dyn Link) {
        link.ready();
    }

    fn receive(&mut self, packet: Packet, link: &mut dyn Link) -> Result<(), Failure> {
        link.frame(&Frame::bare(packet.bytes()));
        Ok(())
    }

    fn send(
        &mut self,
        request: Request,
        _: Option<u64>,
        link: &mut dyn Link,
    ) -> Result<(), Failure> {
        let Request::Frame { payload, .. } = request else {
            unreachable!("not among its abilities")
        };
        link.write(Packet::Text(payload));
        Ok(())
    }
}
