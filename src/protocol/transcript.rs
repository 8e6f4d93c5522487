//! A link that writes down what a protocol does with it.

use super::{Link, Opening, Packet, Protocol, ProtocolSpec};
use crate::failure::Failure;
use crate::frame::Frame;

#[derive(Default)]
pub struct Transcript {
    pub now_us: u64,
    pub lines: Vec<String>,
}

impl Transcript {
    pub fn open(
        spec: &ProtocolSpec,
        adjust: impl FnOnce(&mut Opening),
    ) -> (Box<dyn Protocol>, Opening, Self) {
        let url = "http://host/".parse().unwrap();
        let mut opening = Opening { url, subprotocols: Vec::new(), auth: None, namespace: None };
        adjust(&mut opening);
        let (mut protocol, mut transcript) = ((spec.open)(&mut opening).unwrap(), Self::default());
        protocol.start(&mut transcript);
        (protocol, opening, transcript)
    }

    pub fn take(&mut self) -> Vec<String> {
        std::mem::take(&mut self.lines)
    }
}

fn describe(frame: &Frame) -> String {
    let event = frame.content().and_then(|content| content.event.clone()).unwrap_or_default();
    format!("{event} {}", frame.json().unwrap_or("-")).trim().to_owned()
}

impl Link for Transcript {
    fn now_us(&self) -> u64 {
        self.now_us
    }

    fn write(&mut self, packet: Packet) {
        self.lines.push(format!("write {}", String::from_utf8_lossy(packet.bytes())));
    }

    fn ready(&mut self) {
        self.lines.push("ready".into());
    }

    fn frame(&mut self, frame: &Frame) {
        self.lines.push(format!("frame {}", describe(frame)));
    }

    fn acknowledged(&mut self, ack: u64, reply: Result<&Frame, Failure>) {
        let reply = reply.map_or_else(|failure| format!("refused {}", failure.message), describe);
        self.lines.push(format!("ack {ack} {reply}"));
    }
}
