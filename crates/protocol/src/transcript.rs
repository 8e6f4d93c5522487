//! A test harness that runs a protocol on a fake link, and records everything that the protocol
//! does.

use super::{Link, Opening, Packet, Protocol, ProtocolSpec, Request, Ticket};
use chatstorm_core::failure::Failure;
use chatstorm_frame::Frame;

#[derive(Default)]
struct Transcript {
    now_us: u64,
    lines: Vec<String>,
}

pub(crate) struct Session {
    pub protocol: Box<dyn Protocol>,
    pub opening: Opening,
    link: Transcript,
    requests: u64,
}

impl Session {
    pub(crate) fn open(spec: &ProtocolSpec, adjust: impl FnOnce(&mut Opening)) -> Self {
        let mut opening = Opening::new("http://host/".parse().unwrap());
        adjust(&mut opening);
        let (mut protocol, mut link) = ((spec.open)(&mut opening).unwrap(), Transcript::default());
        protocol.start(&mut link);
        Self { protocol, opening, link, requests: 0 }
    }

    /// Checks that a stream of packets gives the same result however it is split into messages.
    pub(crate) fn in_any_pieces(spec: &ProtocolSpec, stream: &[u8], expected: &[&str]) {
        for size in 1..=stream.len() {
            let mut session = Self::open(spec, |_| {});
            stream.chunks(size).for_each(|piece| session.hear_bytes(piece));
            session.link.lines.retain(|line| !line.starts_with("write"));
            assert_eq!(session.link.lines, expected, "in pieces of {size}");
        }
    }

    pub(crate) fn hear(&mut self, messages: &[&str]) {
        for message in messages {
            let outcome = self.protocol.receive(Packet::Text(message), &mut self.link);
            self.note(outcome);
        }
    }

    pub(crate) fn hear_bytes(&mut self, message: &[u8]) {
        let outcome = self.protocol.receive(Packet::Binary(message), &mut self.link);
        self.note(outcome);
    }

    /// Sends a request that wants an acknowledgement.
    pub(crate) fn ask(&mut self, request: Request) {
        self.requests += 1;
        let ticket = Ticket { id: self.requests, wants_ack: true };
        let outcome = self.protocol.send(request, ticket, &mut self.link);
        self.note(outcome.map(drop));
    }

    pub(crate) fn leave(&mut self) -> Option<u64> {
        self.protocol.leave(&mut self.link)
    }

    /// Advances the clock to the protocol's deadline, wakes the protocol, and returns that time.
    pub(crate) fn wait(&mut self) -> u64 {
        self.link.now_us = self.protocol.deadline_us().unwrap();
        let outcome = self.protocol.wake(&mut self.link);
        self.note(outcome);
        self.link.now_us
    }

    /// Checks what has happened since the last check.
    #[track_caller]
    pub(crate) fn shows(&mut self, expected: &[&str]) {
        assert_eq!(std::mem::take(&mut self.link.lines), expected);
    }

    pub(crate) fn forget(&mut self) {
        self.link.lines.clear();
    }

    fn note(&mut self, outcome: Result<(), Failure>) {
        self.link.lines.extend(outcome.err().as_ref().map(explain));
    }
}

fn explain(failure: &Failure) -> String {
    format!("{}: {}", failure.kind, failure.message)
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

    fn hang_up(&mut self) {
        self.lines.push("hang up".into());
    }

    fn frame(&mut self, frame: &Frame) {
        self.lines.push(format!("frame {}", describe(frame)));
    }

    fn acknowledged(&mut self, id: u64, reply: Result<&Frame, Failure>) {
        let reply = reply.map_or_else(|failure| explain(&failure), describe);
        self.lines.push(format!("ack {id} {reply}").trim_end().to_owned());
    }
}
