//! Socket.IO v3 and v4 servers: revision 5 of its protocol, over Engine.IO 4.

mod polling;

use data_encoding::BASE64;
use serde::Deserialize;

use self::polling::Polling;
use super::heartbeat::Heartbeat;
use super::{
    Exchange, Link, Opening, Packet, Payload, Protocol, ProtocolSpec, Request, Sent, Ticket, ended,
    foreign, login_refused, one_or_all, quoted,
};
use crate::failure::Failure;
use crate::frame::{Content, Frame, json};

pub const SPEC: ProtocolSpec = ProtocolSpec {
    name: "socketio",
    abilities: &["send", "emit", "ack", "binary", "auth", "namespace", "polling"],
    open,
};

struct SocketIo {
    /// "/admin," for that namespace, and empty for the main one.
    prefix: Box<str>,
    /// The packet that joins the namespace, until it is sent.
    greeting: Option<Box<str>>,
    heartbeat: Heartbeat,
    max_bytes: u64,
    polling: Option<Box<Polling>>,
    gathering: Option<Box<Gathering>>,
    /// Whether nothing acknowledges the last event that was sent.
    may_be_in_flight: bool,
}

/// An event or an acknowledgement whose binary attachments are still coming.
struct Gathering {
    is_ack: bool,
    id: Option<u64>,
    missing: u64,
    bytes: Vec<u8>,
}

fn open(opening: &mut Opening) -> Result<Box<dyn Protocol>, Failure> {
    opening.default_path("/socket.io");
    let path = format!("{}/", opening.url.path().trim_end_matches('/'));
    opening.url.set_path(&path);
    opening.default_query("EIO", "4");
    opening.default_query("transport", "websocket");
    let prefix = match opening.namespace.as_deref().unwrap_or("").trim_start_matches('/') {
        "" => String::new(),
        name => format!("/{name},"),
    };
    let auth = Some(opening.auth_fields()?).filter(|fields| !fields.is_empty());
    let auth = auth.map(|fields| serde_json::Value::Object(fields).to_string()).unwrap_or_default();
    Ok(Box::new(SocketIo {
        greeting: Some(format!("40{prefix}{auth}").into()),
        prefix: prefix.into(),
        heartbeat: Heartbeat::NONE,
        max_bytes: opening.options.max_frame_bytes,
        polling: opening.options.polling.then(Box::default),
        gathering: None,
        may_be_in_flight: false,
    }))
}

fn unwrap_event(text: &str) -> Option<Content<'_>> {
    let items = json::items(text)?;
    let (name, rest) = items.split_first()?;
    Some(Content { event: json::text(name), json: one_or_all(rest) })
}

fn unwrap_ack(text: &str) -> Option<Content<'_>> {
    Some(Content { event: None, json: one_or_all(&json::items(text)?) })
}

fn unknown(packet: &str) -> Failure {
    foreign("a Socket.IO packet", packet)
}

impl SocketIo {
    /// One of Engine.IO's packets.
    #[inline]
    fn packet(&mut self, text: &str, link: &mut dyn Link) -> Result<(), Failure> {
        match text.split_at_checked(1).ok_or_else(|| unknown(text))? {
            ("4", message) => self.message(message, link)?,
            ("2", probe) => link.write(Packet::Text(&format!("3{probe}"))),
            ("0", terms) => self.opened(terms, link)?,
            ("1", _) => return Err(ended("")),
            ("3", _) => self.upgraded(link)?,
            ("6", _) => {}
            ("b", encoded) => {
                self.attach(&BASE64.decode(encoded.as_bytes()).map_err(|_| unknown(text))?, link)?;
            }
            _ => return Err(unknown(text)),
        }
        Ok(())
    }

    fn opened(&mut self, terms: &str, link: &mut dyn Link) -> Result<(), Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Terms {
            ping_interval: f64,
            ping_timeout: f64,
        }
        let terms: Terms = serde_json::from_str(terms).map_err(|_| unknown(terms))?;
        let patience_us = ((terms.ping_interval + terms.ping_timeout) * 1e3) as u64;
        self.heartbeat = Heartbeat::two_way(None, Some(patience_us).filter(|us| *us > 0));
        self.heartbeat.start(link.now_us());
        self.greeting.take().inspect(|greeting| link.write(Packet::Text(greeting)));
        Ok(())
    }

    /// The server has answered our probe of the WebSocket.
    fn upgraded(&mut self, link: &mut dyn Link) -> Result<(), Failure> {
        let Some(polling) = self.polling.take() else { return Ok(()) };
        link.write(Packet::Text("5"));
        polling.packets().try_for_each(|packet| self.packet(packet, link))
    }

    /// `<type>[<attachments>-][<namespace>,][<id>][<JSON>]`
    #[inline]
    fn message(&mut self, packet: &str, link: &mut dyn Link) -> Result<(), Failure> {
        let (kind, mut rest) = packet.split_at_checked(1).ok_or_else(|| unknown(packet))?;
        let mut missing = 0;
        if let "5" | "6" = kind {
            let (count, after) = rest.split_once('-').ok_or_else(|| unknown(packet))?;
            (missing, rest) = (count.parse().map_err(|_| unknown(packet))?, after);
        }
        let Some(rest) = rest.strip_prefix(&*self.prefix).filter(|rest| !rest.starts_with('/'))
        else {
            return Ok(());
        };
        let (id, payload) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let (is_ack, id) = (matches!(kind, "3" | "6"), id.parse().ok());
        match kind {
            _ if missing > 0 => {
                let bytes = payload.into();
                self.gathering = Some(Box::new(Gathering { is_ack, id, missing, bytes }));
            }
            "2" | "3" | "5" | "6" => self.deliver(is_ack, id, payload.as_bytes(), link),
            "0" => link.ready(),
            "1" => return Err(ended("it disconnected the socket")),
            "4" => return Err(login_refused(payload)),
            _ => return Err(unknown(packet)),
        }
        Ok(())
    }

    fn attach(&mut self, attachment: &[u8], link: &mut dyn Link) -> Result<(), Failure> {
        let Some(gathering) = &mut self.gathering else { return Ok(()) };
        gathering.bytes.push(Frame::END_OF_TEXT);
        gathering.bytes.extend_from_slice(attachment);
        gathering.missing -= 1;
        if gathering.bytes.len() as u64 > self.max_bytes {
            return Err(Failure::too_long(self.max_bytes));
        }
        if let Some(whole) = self.gathering.take_if(|gathering| gathering.missing == 0) {
            self.deliver(whole.is_ack, whole.id, &whole.bytes, link);
        }
        Ok(())
    }

    #[inline]
    fn deliver(&self, is_ack: bool, id: Option<u64>, bytes: &[u8], link: &mut dyn Link) {
        let frame = if is_ack {
            Frame::acknowledgement(bytes, unwrap_ack)
        } else {
            Frame::wrapped(bytes, unwrap_event)
        };
        link.frame(&frame);
        match id {
            Some(id) if is_ack => link.acknowledged(id, Ok(&frame)),
            Some(id) => link.write(Packet::Text(&format!("43{}{id}[]", self.prefix))),
            None => {}
        }
    }
}

impl Protocol for SocketIo {
    fn prepare(
        &mut self,
        opening: &mut Opening,
        reply: Option<&[u8]>,
    ) -> Result<Option<Exchange>, Failure> {
        let Some(polling) = &mut self.polling else { return Ok(None) };
        polling.next(opening, reply, &mut self.greeting)
    }

    fn start(&mut self, link: &mut dyn Link) {
        if self.polling.is_some() {
            link.write(Packet::Text("2probe"));
        }
    }

    fn receive(&mut self, packet: Packet, link: &mut dyn Link) -> Result<(), Failure> {
        self.heartbeat.heard(link.now_us());
        match packet {
            Packet::Text(text) => self.packet(text, link),
            Packet::Binary(bytes) => self.attach(bytes, link),
        }
    }

    fn send(
        &mut self,
        request: Request,
        ticket: Ticket,
        link: &mut dyn Link,
    ) -> Result<Sent, Failure> {
        let (name, arguments, attachment) = match request {
            Request::Frame(Payload::Bytes(bytes)) => ("message", "".into(), Some(bytes)),
            Request::Frame(payload) => ("message", payload.json(), None),
            Request::Event { name, arguments, attachment } => {
                (name, arguments[1..arguments.len() - 1].into(), attachment)
            }
            _ => unreachable!("not among its abilities"),
        };
        let (kind, placeholder) = match attachment {
            Some(_) => ("51-", r#",{"_placeholder":true,"num":0}"#),
            None => ("2", ""),
        };
        self.may_be_in_flight = !ticket.wants_ack;
        let id = if ticket.wants_ack { ticket.id.to_string() } else { String::new() };
        let (prefix, name) = (&self.prefix, quoted(name));
        let comma = if arguments.is_empty() { "" } else { "," };
        let packet = format!("4{kind}{prefix}{id}[{name}{comma}{arguments}{placeholder}]");
        link.write(Packet::Text(&packet));
        attachment.inspect(|bytes| link.write(Packet::Binary(bytes)));
        Ok(Sent::AsAsked)
    }

    fn deadline_us(&self) -> Option<u64> {
        self.heartbeat.deadline_us()
    }

    fn wake(&mut self, link: &mut dyn Link) -> Result<(), Failure> {
        self.heartbeat.beat(link.now_us())
    }

    /// The server drops the events that it reads together with a disconnect, so after one that may
    /// still be on its way, only the transport closes.
    fn leave(&mut self, link: &mut dyn Link) {
        if !self.may_be_in_flight {
            link.write(Packet::Text(&format!("41{}", self.prefix)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::transcript::Session;

    #[test]
    fn a_session_in_a_namespace() {
        let mut session = Session::open(&SPEC, |opening| {
            opening.namespace = Some("admin".into());
            opening.auth = Some(serde_json::json!({ "token": "t" }));
        });
        assert_eq!(
            session.opening.url.as_str(),
            "http://host/socket.io/?EIO=4&transport=websocket"
        );
        session.hear(&[
            r#"0{"sid":"s","pingInterval":300,"pingTimeout":200}"#,
            r#"40/admin,{"sid":"x"}"#,
            "2",
            r#"42["elsewhere"]"#,
            r#"42/admin,7["say",{"a":1}]"#,
            r#"43/admin,1["ok",2]"#,
        ]);
        session.ask(Request::Event { name: "join", arguments: r#"["a",1]"#, attachment: None });
        session.shows(&[
            r#"write 40/admin,{"token":"t"}"#,
            "ready",
            "write 3",
            r#"frame say {"a":1}"#,
            "write 43/admin,7[]",
            r#"frame ["ok",2]"#,
            r#"ack 1 ["ok",2]"#,
            r#"write 42/admin,1["join","a",1]"#,
        ]);
        assert_eq!(session.wait(), 500_000);
        session.shows(&["closed: the server's heartbeat stopped: it was silent for 500 ms"]);
    }

    #[test]
    fn an_event_and_its_attachments_are_one_frame() {
        let mut session = Session::open(&SPEC, |_| {});
        session.hear(&[r#"452-["file",1]"#]);
        session.hear_bytes(b"\xfe");
        session.shows(&[]);
        session.hear_bytes(b"two");
        session.shows(&["frame file 1"]);
    }
}
