//! Server-sent events, as the HTML standard's `EventSource` reads them.

use std::borrow::Cow;

use hyper::header::{self, HeaderName};
use memchr::memchr2;

use super::heartbeat::Heartbeat;
use super::partial::Partial;
use super::{
    Carrier, Link, Memory, Opening, Packet, Protocol, ProtocolSpec, Request, Sent, Ticket,
};
use chatstorm_core::failure::Failure;
use chatstorm_frame::{Content, Frame};

pub(crate) const SPEC: ProtocolSpec =
    ProtocolSpec { name: "sse", abilities: &["auth", "heartbeat", "connect.ready"], open };

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

struct Sse {
    partial: Partial,
    /// The id of the last event. It is kept only for a user who reconnects.
    last_id: Option<Vec<u8>>,
    heartbeat: Heartbeat,
}

fn open(opening: &mut Opening) -> Result<Box<dyn Protocol>, Failure> {
    opening.carrier = Carrier::EventStream;
    opening.headers.push((header::ACCEPT, "text/event-stream".into()));
    opening.headers.push((header::CACHE_CONTROL, "no-cache".into()));
    if let [Some(token)] = opening.auth_only(["token"])? {
        opening.bear(&token);
    }
    let last_id: Vec<u8> = opening.recall().unwrap_or_default();
    if !last_id.is_empty() {
        let name = HeaderName::from_static("last-event-id");
        opening.headers.push((name, String::from_utf8_lossy(&last_id).into_owned()));
    }
    Ok(Box::new(Sse {
        partial: Partial::new(opening.options.max_frame_bytes),
        last_id: opening.may_resume.then_some(last_id),
        heartbeat: Heartbeat::two_way(
            None,
            opening.options.heartbeat_us.map(Heartbeat::timeout_for),
        ),
    }))
}

/// Returns the line's value if the line sets this field, and otherwise None.
#[inline]
fn value<'a>(line: &'a [u8], field: &str) -> Option<&'a [u8]> {
    match line.strip_prefix(field.as_bytes())? {
        [b':', b' ', value @ ..] | [b':', value @ ..] | value @ [] => Some(value),
        _ => None,
    }
}

fn has_empty_line(bytes: &[u8]) -> bool {
    bytes.windows(2).any(|pair| matches!(pair, b"\n\n" | b"\n\r" | b"\r\r"))
}

fn unwrap(text: &str) -> Option<Content<'_>> {
    let values = |field| {
        let lines = text.split(['\r', '\n']);
        lines.filter_map(move |line| str::from_utf8(value(line.as_bytes(), field)?).ok())
    };
    let data = values("data").map(Cow::from).reduce(|all, line| format!("{all}\n{line}").into())?;
    let event = values("event").next_back().filter(|name| !name.is_empty());
    Some(Content { event: Some(event.unwrap_or("message").into()), json: data })
}

impl Sse {
    /// Handles the first event, which is all lines up to an empty one, and returns its length. If
    /// the final CRLF is split between two reads, its LF is later read as an empty event, which is
    /// harmless.
    #[inline]
    fn first_event(&mut self, bytes: &[u8], link: &mut dyn Link) -> Option<usize> {
        let event = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
        let (mut rest, mut has_data, mut id) = (event, false, None);
        loop {
            let (line, after) = rest.split_at(memchr2(b'\n', b'\r', rest)?);
            rest = after.strip_prefix(b"\r\n").unwrap_or(&after[1..]);
            if line.is_empty() {
                if let Some((last_id, id)) = self.last_id.as_mut().zip(id) {
                    <[u8]>::clone_into(id, last_id);
                }
                if has_data {
                    link.frame(&Frame::wrapped(&event[..event.len() - after.len()], unwrap));
                }
                return Some(bytes.len() - rest.len());
            }
            has_data |= value(line, "data").is_some();
            id = value(line, "id").or(id);
        }
    }
}

impl Protocol for Sse {
    fn start(&mut self, link: &mut dyn Link) {
        self.heartbeat.start(link.now_us());
        link.ready();
    }

    fn receive(&mut self, packet: Packet, link: &mut dyn Link) -> Result<(), Failure> {
        self.heartbeat.heard(link.now_us());
        let partial = std::mem::take(&mut self.partial);
        self.partial = partial
            .feed(packet.bytes(), has_empty_line, |bytes| Ok(self.first_event(bytes, link)))?;
        Ok(())
    }

    fn send(&mut self, _: Request, _: Ticket, _: &mut dyn Link) -> Result<Sent, Failure> {
        unreachable!("not among its abilities")
    }

    fn deadline_us(&self) -> Option<u64> {
        self.heartbeat.deadline_us()
    }

    fn wake(&mut self, link: &mut dyn Link) -> Result<(), Failure> {
        self.heartbeat.beat(link.now_us())
    }

    fn remember(&mut self) -> Option<Memory> {
        Some(std::rc::Rc::new(self.last_id.take()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transcript::Session;

    #[test]
    fn events_span_and_share_chunks_with_any_line_end() {
        let stream = "\u{feff}data: 1\n\n: hi\n\nevent:said\r\ndata: a\r\ndata\r\ndata:  b\r\n\r\ndatum: x\r\rdata:2\r\r";
        let expected = ["ready", "frame message 1", "frame said a\n\n b", "frame message 2"];
        Session::in_any_pieces(&SPEC, stream.as_bytes(), &expected);
    }

    #[test]
    fn the_next_connection_names_the_last_whole_event() {
        let mut first = Session::open(&SPEC, |opening| opening.may_resume = true);
        first.hear(&["id: 7\ndata: a\n\ndata: b\n\nid: 8\ndata: cut"]);
        let next = Session::open(&SPEC, |opening| opening.memory = first.protocol.remember());
        assert_eq!(next.opening.headers.last().unwrap().1, "7");
    }
}
