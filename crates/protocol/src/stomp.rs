//! STOMP 1.2: a command, headers, an empty line, and a body that a NUL ends.

use memchr::memchr;

use super::heartbeat::Heartbeat;
use super::partial::Partial;
use super::{
    Link, Opening, Packet, Payload, Protocol, ProtocolSpec, Request, Sent, Ticket, ended, id_of,
    invalid, login_refused, refused,
};
use chatstorm_core::failure::Failure;
use chatstorm_frame::Frame;

pub(crate) const SPEC: ProtocolSpec = ProtocolSpec {
    name: "stomp",
    abilities: &["subscribe", "publish", "ack", "binary", "auth", "heartbeat"],
    open,
};

const HEARTBEAT_US: u64 = 10_000_000;
/// The receipt that DISCONNECT asks for, and how long a server gets to send it.
const GOODBYE: &str = "goodbye";
const GOODBYE_US: u64 = 2_000_000;
const MAX_COMMAND_BYTES: usize = "CONNECTED\r".len();

struct Stomp {
    /// The CONNECT frame, until it is sent.
    greeting: Option<Box<str>>,
    partial: Partial,
    /// The heartbeat interval that we offered, until the server has answered CONNECT.
    offered_ms: Option<u64>,
    heartbeat: Heartbeat,
    /// False while the server may be Spring's simple broker, which sends a receipt only for
    /// DISCONNECT.
    sends_receipts: bool,
    has_said_goodbye: bool,
}

fn open(opening: &mut Opening) -> Result<Box<dyn Protocol>, Failure> {
    opening.default_path("/ws");
    opening.offer("v12.stomp");
    let offered_ms = opening.options.heartbeat_us.unwrap_or(HEARTBEAT_US).div_ceil(1000);
    let mut headers = opening.auth_texts()?;
    if headers.is_empty() {
        headers = ["login", "passcode"].map(|key| (key.into(), "guest".into())).into();
    }
    if !headers.iter().any(|(key, _)| key == "host") {
        headers.push(("host".into(), "/".into()));
    }
    let mut greeting =
        format!("CONNECT\naccept-version:1.2\nheart-beat:{offered_ms},{offered_ms}\n");
    for (key, value) in &headers {
        // CONNECT is the one frame that has no escapes.
        if format!("{key}{value}").contains(['\r', '\n', '\0']) || key.contains(':') {
            return Err(Failure::scenario("STOMP's `auth` cannot hold a line break"));
        }
        let key = match key.as_str() {
            "username" => "login",
            "password" => "passcode",
            other => other,
        };
        greeting += &format!("{key}:{value}\n");
    }
    Ok(Box::new(Stomp {
        greeting: Some(format!("{greeting}\n\0").into()),
        partial: Partial::new(opening.options.max_frame_bytes),
        offered_ms: Some(offered_ms),
        heartbeat: Heartbeat::NONE,
        sends_receipts: false,
        has_said_goodbye: false,
    }))
}

/// Splits off the first line, without its line ending.
#[inline]
fn split_line(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = memchr(b'\n', bytes)?;
    Some((bytes[..at].strip_suffix(b"\r").unwrap_or(&bytes[..at]), &bytes[at + 1..]))
}

/// Where a header is repeated, the first counts.
fn header<'a>(mut head: &'a [u8], name_and_colon: &str) -> Option<&'a str> {
    while let Some((line, rest)) = split_line(head) {
        if let Some(value) = line.strip_prefix(name_and_colon.as_bytes()) {
            return str::from_utf8(value).ok();
        }
        head = rest;
    }
    None
}

fn destination(topic: &str) -> String {
    let escaped =
        topic.replace('\\', r"\\").replace('\r', r"\r").replace('\n', r"\n").replace(':', r"\c");
    format!("destination:{}{escaped}\n", if topic.starts_with('/') { "" } else { "/topic/" })
}

fn subscription(topic: &str) -> String {
    format!("id:{}\n", id_of(topic) as u32)
}

impl Stomp {
    #[inline]
    fn first_frame(&mut self, bytes: &[u8], link: &mut dyn Link) -> Result<Option<usize>, Failure> {
        let mut first_line = bytes.iter().take_while(|byte| **byte != b'\n').enumerate();
        if !first_line.all(|(at, byte)| {
            at < MAX_COMMAND_BYTES && (byte.is_ascii_uppercase() || *byte == b'\r')
        }) {
            return Err(invalid("a STOMP frame", bytes));
        }
        let Some((command, head)) = split_line(bytes) else { return Ok(None) };
        if command.is_empty() {
            return Ok(Some(bytes.len() - head.len()));
        }
        let (mut rest, mut declared) = (head, None);
        loop {
            let Some((line, after)) = split_line(rest) else { return Ok(None) };
            rest = after;
            if line.is_empty() {
                break;
            }
            declared = declared.or(line.strip_prefix(b"content-length:"));
        }
        let declared = declared.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        let length = declared.or_else(|| memchr(0, rest));
        let Some(length) = length.filter(|length| *length < rest.len()) else { return Ok(None) };
        if rest[length] != 0 {
            return Err(invalid("a STOMP frame of its `content-length`", bytes));
        }
        match command {
            b"MESSAGE" => link.frame(&Frame::bare(&rest[..length])),
            _ => self.control(command, &head[..head.len() - rest.len()], &rest[..length], link)?,
        }
        Ok(Some(bytes.len() - rest.len() + length + 1))
    }

    fn control(
        &mut self,
        command: &[u8],
        head: &[u8],
        body: &[u8],
        link: &mut dyn Link,
    ) -> Result<(), Failure> {
        match command {
            b"CONNECTED" => {
                let ours_ms = self.offered_ms.take().unwrap_or_default();
                let (sends, wants) =
                    header(head, "heart-beat:").and_then(|it| it.split_once(',')).unzip();
                let agreed_us = |theirs: Option<&str>| {
                    let theirs_ms = theirs?.trim().parse::<u64>().ok().filter(|ms| *ms > 0)?;
                    Some(theirs_ms.max(ours_ms).saturating_mul(1000))
                };
                let timeout_us = agreed_us(sends).map(Heartbeat::timeout_for);
                self.heartbeat = Heartbeat::two_way(agreed_us(wants), timeout_us);
                self.heartbeat.start(link.now_us());
                // Spring's simple broker is recognised by sending neither of these headers.
                self.sends_receipts =
                    header(head, "server:").or(header(head, "session:")).is_some();
                link.ready();
            }
            b"RECEIPT" if header(head, "receipt-id:") == Some(GOODBYE) => link.hang_up(),
            b"RECEIPT" => {
                self.sends_receipts = true;
                let id = header(head, "receipt-id:").and_then(|id| id.parse().ok());
                link.acknowledged(id.unwrap_or_default(), Ok(&Frame::bare(body)));
            }
            // RabbitMQ sends this error for a message that crossed our UNSUBSCRIBE, and keeps the
            // connection open.
            b"ERROR" if header(head, "message:") == Some("Subscription not found") => {}
            // Old versions of Spring answer every DISCONNECT with this error.
            b"ERROR"
                if self.has_said_goodbye && header(head, "message:") == Some("Session closed.") =>
            {
                return Err(ended(""));
            }
            // The server closes after any error.
            b"ERROR" => {
                let message = header(head, "message:").unwrap_or_default().replace(r"\c", ":");
                let words = [message.as_bytes(), body].join(&b' ');
                return Err(if self.offered_ms.is_some() {
                    login_refused(words)
                } else {
                    refused(words)
                });
            }
            _ => return Err(invalid("a STOMP frame", command)),
        }
        Ok(())
    }
}

impl Protocol for Stomp {
    fn start(&mut self, link: &mut dyn Link) {
        self.greeting.take().inspect(|greeting| link.write(Packet::Text(greeting)));
    }

    fn receive(&mut self, packet: Packet, link: &mut dyn Link) -> Result<(), Failure> {
        self.heartbeat.heard(link.now_us());
        let partial = std::mem::take(&mut self.partial);
        let may_end = |new: &[u8]| new.contains(&0);
        self.partial =
            partial.feed(packet.bytes(), may_end, |bytes| self.first_frame(bytes, link))?;
        Ok(())
    }

    fn send(
        &mut self,
        request: Request,
        Ticket { id, wants_ack }: Ticket,
        link: &mut dyn Link,
    ) -> Result<Sent, Failure> {
        let (head, body) = match request {
            Request::Subscribe { topic, .. } => {
                (format!("SUBSCRIBE\n{}{}", subscription(topic), destination(topic)), &[][..])
            }
            Request::Unsubscribe { topic, .. } => {
                (format!("UNSUBSCRIBE\n{}", subscription(topic)), &[][..])
            }
            Request::Publish { topic, data, .. } => {
                let (kind, body) = match data.unwrap_or(Payload::Text("")) {
                    Payload::Text(text) => ("text/plain", text.as_bytes()),
                    Payload::Json(json) => ("application/json", json.as_bytes()),
                    Payload::Bytes(bytes) => ("application/octet-stream", bytes),
                };
                let (to, length) = (destination(topic), body.len());
                (format!("SEND\n{to}content-type:{kind}\ncontent-length:{length}\n"), body)
            }
            _ => unreachable!("not among its abilities"),
        };
        let receipt = if wants_ack { format!("receipt:{id}\n") } else { String::new() };
        let frame = [head.as_bytes(), receipt.as_bytes(), b"\n", body, b"\0"].concat();
        link.write(str::from_utf8(&frame).map_or(Packet::Binary(&frame), Packet::Text));
        Ok(if wants_ack && !self.sends_receipts { Sent::PerhapsAnswered } else { Sent::AsAsked })
    }

    fn deadline_us(&self) -> Option<u64> {
        self.heartbeat.deadline_us()
    }

    fn wake(&mut self, link: &mut dyn Link) -> Result<(), Failure> {
        self.heartbeat.beat(link.now_us())?;
        link.write(Packet::Text("\n"));
        Ok(())
    }

    /// Sends DISCONNECT and waits for its receipt, which shows that the server has handled
    /// everything before it. Spring answers a DISCONNECT that asks for no receipt with an error.
    fn leave(&mut self, link: &mut dyn Link) -> Option<u64> {
        if std::mem::replace(&mut self.has_said_goodbye, true) {
            return None;
        }
        link.write(Packet::Text(&format!("DISCONNECT\nreceipt:{GOODBYE}\n\n\0")));
        Some(link.now_us() + GOODBYE_US)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transcript::Session;

    #[test]
    fn frames_span_and_share_messages() {
        let stream = b"CONNECTED\r\nversion:1.2\r\n\r\n\0\n\r\nMESSAGE\ncontent-length:3\ncontent-length:1\n\na\0b\0\
            MESSAGE\n\nplain\n\ntext\0\nRECEIPT\nreceipt-id:7\n\n\0";
        Session::in_any_pieces(
            &SPEC,
            stream,
            &["ready", "frame a\0b", "frame plain\n\ntext", "ack 7"],
        );
    }

    #[test]
    fn a_message_that_crosses_an_unsubscribe_is_no_refusal() {
        let stream = b"ERROR\nmessage:Subscription not found\n\nT_1\0MESSAGE\n\nnext\0";
        Session::in_any_pieces(&SPEC, stream, &["frame next"]);
    }

    #[test]
    fn the_goodbye_waits_for_its_receipt() {
        let mut session = Session::open(&SPEC, |_| {});
        session.forget();
        assert_eq!(session.leave(), Some(GOODBYE_US));
        session.hear(&["RECEIPT\nreceipt-id:goodbye\n\n\0"]);
        assert_eq!(session.leave(), None);
        session.shows(&["write DISCONNECT\nreceipt:goodbye\n\n\0", "hang up"]);
    }

    #[test]
    fn the_slower_side_sets_the_heartbeat_and_a_topic_cannot_add_a_header() {
        let mut session = Session::open(&SPEC, |_| {});
        session.hear(&["CONNECTED\nheart-beat:0,20000\n\n\0"]);
        assert_eq!(session.wait(), 20_000_000);
        session.ask(Request::Subscribe { topic: "a\nack:client", data: None, qos: 0 });
        session.shows(&[
            "write CONNECT\naccept-version:1.2\nheart-beat:10000,10000\nlogin:guest\npasscode:guest\nhost:/\n\n\0",
            "ready",
            "write \n",
            &format!("write SUBSCRIBE\n{}destination:/topic/a\\nack\\cclient\nreceipt:1\n\n\0", subscription("a\nack:client")),
        ]);
    }
}
