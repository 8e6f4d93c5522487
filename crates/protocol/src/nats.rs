//! The NATS client protocol. It has no acknowledgements, but the server answers a PING only after
//! handling everything before it, so a PING serves as one.

use std::collections::VecDeque;

use serde_json::json;

use super::heartbeat::Heartbeat;
use super::partial::Partial;
use super::{
    Link, Opening, Packet, Payload, Protocol, ProtocolSpec, Request, Sent, Ticket, UNASKED, ended,
    id_of, invalid, login_refused, refused,
};
use chatstorm_core::failure::Failure;
use chatstorm_frame::Frame;

pub(crate) const SPEC: ProtocolSpec = ProtocolSpec {
    name: "nats",
    abilities: &["subscribe", "publish", "ack", "binary", "auth", "heartbeat"],
    open,
};

const HEARTBEAT_US: u64 = 120_000_000;

struct Nats {
    /// The CONNECT command, held until the server's INFO arrives.
    greeting: Option<Box<str>>,
    is_ready: bool,
    partial: Partial,
    /// For each unanswered PING: the id of the request that it acknowledges, and that request's
    /// [`key`].
    pings: VecDeque<(u64, u64)>,
    heartbeat: Heartbeat,
}

fn open(opening: &mut Opening) -> Result<Box<dyn Protocol>, Failure> {
    let mut options = json!({
        "verbose": false, "pedantic": false, "headers": true, "protocol": 1,
        "lang": "rust", "name": "chatstorm", "version": env!("CARGO_PKG_VERSION"),
    });
    let login = opening.auth_only(["username", "password", "token", "jwt"])?;
    for (key, value) in ["user", "pass", "auth_token", "jwt"].into_iter().zip(login) {
        value.into_iter().for_each(|value| options[key] = value.into());
    }
    Ok(Box::new(Nats {
        greeting: Some(format!("CONNECT {options}\r\nPING\r\n").into()),
        is_ready: false,
        partial: Partial::new(opening.options.max_frame_bytes),
        pings: VecDeque::new(),
        heartbeat: Heartbeat::asking(opening.options.heartbeat_us.unwrap_or(HEARTBEAT_US)),
    }))
}

/// An id for matching an error to a request, since NATS errors name only the verb and the subject.
/// The top bit keeps it apart from the ids of tickets.
fn key(verb: &str, subject: &str) -> u64 {
    id_of((verb, subject)) | 1 << 63
}

/// Splits a line into the number at its end and the text before that number.
#[inline]
fn last_number(line: &[u8]) -> Option<(usize, &[u8])> {
    let line = line.trim_ascii_end();
    let (before, digits) = line.split_at(line.iter().rposition(|byte| !byte.is_ascii_digit())? + 1);
    Some((usize::try_from(str::from_utf8(digits).ok()?.parse::<u32>().ok()?).ok()?, before))
}

impl Nats {
    #[inline]
    fn first_packet(
        &mut self,
        bytes: &[u8],
        link: &mut dyn Link,
    ) -> Result<Option<usize>, Failure> {
        let Some(end) = memchr::memchr(b'\n', bytes) else { return Ok(None) };
        let (line, rest) = bytes.split_at(end + 1);
        let has_headers = line.starts_with(b"HMSG");
        if !has_headers && !line.starts_with(b"MSG") {
            self.control(String::from_utf8_lossy(line).trim_end(), link)?;
            return Ok(Some(line.len()));
        }
        let broken = || invalid("a NATS message", line);
        let (length, before) = last_number(line).ok_or_else(broken)?;
        let start = if has_headers { last_number(before).ok_or_else(broken)?.0 } else { 0 };
        if rest.len() < length + 2 {
            return Ok(None);
        }
        if rest[length..length + 2] != *b"\r\n" {
            return Err(broken());
        }
        link.frame(&Frame::bare(rest.get(start..length).ok_or_else(broken)?));
        Ok(Some(line.len() + length + 2))
    }

    fn control(&mut self, line: &str, link: &mut dyn Link) -> Result<(), Failure> {
        match line.split_once([' ', '\t']).unwrap_or((line, "")) {
            ("PING", _) => link.write(Packet::Binary(b"PONG\r\n")),
            ("PONG", _) if !self.is_ready => {
                self.is_ready = true;
                self.heartbeat.start(link.now_us());
                link.ready();
            }
            ("PONG", _) => {
                self.pings
                    .pop_front()
                    .inspect(|(id, _)| link.acknowledged(*id, Ok(&Frame::bare(b""))));
                if self.pings.is_empty() {
                    self.pings.shrink_to_fit();
                }
            }
            ("INFO", _) => {
                self.greeting.take().inspect(|it| link.write(Packet::Binary(it.as_bytes())));
            }
            ("+OK", _) => {}
            ("-ERR", words) => self.error(words.trim_matches('\''), link)?,
            _ => return Err(invalid("NATS", line)),
        }
        Ok(())
    }

    /// Handles `-ERR`. The server keeps the connection open after an error about a subject, and
    /// closes it after any other.
    fn error(&mut self, words: &str, link: &mut dyn Link) -> Result<(), Failure> {
        let denied = words.strip_prefix("Permissions Violation for ").and_then(|rest| {
            let (verb, rest) = rest.split_once(" to \"")?;
            Some(key(verb, rest.split_once('"')?.0))
        });
        let oldest = self.pings.front().copied();
        let lower = words.to_lowercase();
        let id = match denied {
            _ if !self.is_ready => return Err(login_refused(words)),
            Some(key) => oldest.filter(|(_, its)| *its == key).map_or(key, |(id, _)| id),
            None if lower.contains("subject") || lower.contains("subscription") => {
                oldest.map_or(UNASKED, |(id, _)| id)
            }
            None if lower.contains("payload") => return Err(refused(words)),
            None => return Err(ended(words)),
        };
        link.acknowledged(id, Err(refused(words)));
        Ok(())
    }
}

impl Protocol for Nats {
    fn receive(&mut self, packet: Packet, link: &mut dyn Link) -> Result<(), Failure> {
        self.heartbeat.heard(link.now_us());
        let partial = std::mem::take(&mut self.partial);
        let may_end = |new: &[u8]| new.contains(&b'\n');
        self.partial =
            partial.feed(packet.bytes(), may_end, |bytes| self.first_packet(bytes, link))?;
        Ok(())
    }

    fn send(
        &mut self,
        request: Request,
        ticket: Ticket,
        link: &mut dyn Link,
    ) -> Result<Sent, Failure> {
        let (topic, key, mut bytes) = match request {
            // The id is derived from the subject. The server ignores a repeated id, so subscribing
            // twice delivers nothing twice.
            Request::Subscribe { topic, .. } => {
                let key = key("Subscription", topic);
                (topic, key, format!("SUB {topic} {}\r\n", key as u32).into_bytes())
            }
            Request::Unsubscribe { topic, .. } => (
                topic,
                UNASKED,
                format!("UNSUB {}\r\n", key("Subscription", topic) as u32).into_bytes(),
            ),
            Request::Publish { topic, data, .. } => {
                let body = data.map_or(&[][..], Payload::bytes);
                let head = format!("PUB {topic} {}\r\n", body.len());
                (topic, key("Publish", topic), [head.as_bytes(), body, b"\r\n"].concat())
            }
            _ => unreachable!("not among its abilities"),
        };
        if topic.is_empty() || topic.contains(char::is_whitespace) {
            return Err(Failure::scenario(format!(
                "{topic:?} is no NATS subject, which is one word"
            )));
        }
        if ticket.wants_ack {
            bytes.extend_from_slice(b"PING\r\n");
            self.pings.push_back((ticket.id, key));
        }
        link.write(Packet::Binary(&bytes));
        Ok(if ticket.wants_ack { Sent::AsAsked } else { Sent::Refusable(key) })
    }

    fn deadline_us(&self) -> Option<u64> {
        self.heartbeat.deadline_us()
    }

    fn wake(&mut self, link: &mut dyn Link) -> Result<(), Failure> {
        self.heartbeat.beat(link.now_us())?;
        self.pings.push_back((UNASKED, 0));
        link.write(Packet::Binary(b"PING\r\n"));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transcript::Session;

    #[test]
    fn packets_span_and_share_messages() {
        let stream = b"INFO {}\r\nPONG\r\nMSG a 1 4\r\nb\r\nc\r\nPING\r\n\
            HMSG a 1 reply 12 14\r\nNATS/1.0\r\n\r\nhi\r\n-ERR 'Stale Connection'\r\n";
        let closed = "closed: the server ended the session: Stale Connection";
        Session::in_any_pieces(&SPEC, stream, &["ready", "frame b\r\nc", "frame hi", closed]);
    }

    #[test]
    fn a_subject_cannot_add_a_command() {
        let mut session = Session::open(&SPEC, |_| {});
        session.ask(Request::Publish { topic: "a 0\r\n", event: None, data: None });
        session.shows(&[r#"scenario: "a 0\r\n" is no NATS subject, which is one word"#]);
    }
}
