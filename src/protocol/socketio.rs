//! Socket.IO v4 servers: revision 5 of its protocol, over Engine.IO 4's WebSocket transport.

use serde::Deserialize;
use serde_json::Value;

use super::{Link, Opening, Packet, Protocol, ProtocolSpec, Request};
use crate::failure::{Failure, excerpt};
use crate::frame::{Content, Frame, json};
use crate::result::ErrorKind;

pub const SPEC: ProtocolSpec =
    ProtocolSpec { name: "socketio", abilities: &["send", "emit", "auth", "namespace"], open };

struct SocketIo {
    /// "/admin," for that namespace, and empty for the main one.
    prefix: Box<str>,
    auth: Option<Box<str>>,
    /// The server's ping interval and timeout together: the longest that it may stay silent.
    patience_us: u64,
    heard_us: u64,
}

fn open(opening: &mut Opening) -> Result<Box<dyn Protocol>, Failure> {
    let path = match opening.url.path().trim_end_matches('/') {
        "" => "/socket.io/".to_owned(),
        path => format!("{path}/"),
    };
    opening.url.set_path(&path);
    for (key, value) in [("EIO", "4"), ("transport", "websocket")] {
        if !opening.url.query_pairs().any(|(given, _)| given == key) {
            opening.url.query_pairs_mut().append_pair(key, value);
        }
    }
    let prefix = match opening.namespace.as_deref().unwrap_or("").trim_start_matches('/') {
        "" => String::new(),
        name => format!("/{name},"),
    };
    if opening.auth.as_ref().is_some_and(|auth| !auth.is_object()) {
        return Err(Failure::scenario("Socket.IO's `auth` is a mapping, such as `{ token: … }`"));
    }
    let auth = opening.auth.as_ref().map(|auth| auth.to_string().into());
    Ok(Box::new(SocketIo { prefix: prefix.into(), auth, patience_us: 0, heard_us: 0 }))
}

/// One argument stands for itself, and several for their list, as `data` and `args` send them.
fn arguments<'a>(arguments: &[&'a str]) -> std::borrow::Cow<'a, str> {
    match arguments {
        [only] => (*only).into(),
        all => format!("[{}]", all.join(",")).into(),
    }
}

fn unwrap_event(text: &str) -> Option<Content<'_>> {
    let items = json::items(text)?;
    let (name, rest) = items.split_first()?;
    Some(Content { event: json::text(name), json: arguments(rest) })
}

fn unwrap_ack(text: &str) -> Option<Content<'_>> {
    Some(Content { event: None, json: arguments(&json::items(text)?) })
}

fn unknown(packet: &str) -> Failure {
    Failure::protocol(format!("not a Socket.IO packet: {}", excerpt(packet.as_bytes())))
}

impl SocketIo {
    fn opened(&mut self, terms: &str, link: &mut dyn Link) -> Result<(), Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Terms {
            ping_interval: f64,
            ping_timeout: f64,
        }
        let terms: Terms = serde_json::from_str(terms).map_err(|_| unknown(terms))?;
        self.patience_us = ((terms.ping_interval + terms.ping_timeout) * 1e3) as u64;
        link.write(Packet::Text(&format!(
            "40{}{}",
            self.prefix,
            self.auth.take().unwrap_or_default()
        )));
        Ok(())
    }

    /// `<type>[<attachments>-][<namespace>,][<ack>][<JSON>]`
    fn message(&mut self, packet: &str, link: &mut dyn Link) -> Result<(), Failure> {
        let (kind, mut rest) = packet.split_at_checked(1).ok_or_else(|| unknown(packet))?;
        if let "5" | "6" = kind {
            rest = rest.split_once('-').ok_or_else(|| unknown(packet))?.1;
        }
        let Some(rest) = rest.strip_prefix(&*self.prefix).filter(|rest| !rest.starts_with('/'))
        else {
            return Ok(());
        };
        let (ack, payload) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        match kind {
            "2" | "5" => {
                link.frame(&Frame::wrapped(payload.as_bytes(), unwrap_event));
                if !ack.is_empty() {
                    link.write(Packet::Text(&format!("43{}{ack}[]", self.prefix)));
                }
            }
            "3" | "6" => {
                let reply = Frame::wrapped(payload.as_bytes(), unwrap_ack);
                link.frame(&reply);
                link.acknowledged(ack.parse().map_err(|_| unknown(packet))?, Ok(&reply));
            }
            "0" => link.ready(),
            "1" => {
                return Err(Failure::new(ErrorKind::Closed, "the server disconnected the socket"));
            }
            "4" => {
                let words = excerpt(payload.as_bytes());
                return Err(Failure::new(
                    ErrorKind::Handshake,
                    format!("the server refused the socket: {words}"),
                ));
            }
            _ => return Err(unknown(packet)),
        }
        Ok(())
    }
}

impl Protocol for SocketIo {
    fn receive(&mut self, packet: Packet, link: &mut dyn Link) -> Result<(), Failure> {
        self.heard_us = link.now_us();
        let Packet::Text(text) = packet else {
            // An event's binary attachment.
            link.frame(&Frame::bare(packet.bytes()));
            return Ok(());
        };
        match text.split_at_checked(1).ok_or_else(|| unknown(text))? {
            ("4", message) => self.message(message, link)?,
            ("2", probe) => link.write(Packet::Text(&format!("3{probe}"))),
            ("0", terms) => self.opened(terms, link)?,
            ("1", _) => {
                return Err(Failure::new(ErrorKind::Closed, "the server closed the session"));
            }
            ("3" | "6", _) => {}
            _ => return Err(unknown(text)),
        }
        Ok(())
    }

    fn send(
        &mut self,
        request: Request,
        ack: Option<u64>,
        link: &mut dyn Link,
    ) -> Result<(), Failure> {
        let items = match request {
            Request::Frame { payload, is_json: true } => format!("\"message\",{payload}]"),
            Request::Frame { payload, .. } => format!("\"message\",{}]", Value::from(payload)),
            Request::Event { name, arguments: "[]" } => format!("{}]", Value::from(name)),
            Request::Event { name, arguments } => {
                format!("{},{}", Value::from(name), &arguments[1..])
            }
        };
        let ack = ack.map(|ack| ack.to_string()).unwrap_or_default();
        link.write(Packet::Text(&format!("42{}{ack}[{items}", self.prefix)));
        Ok(())
    }

    fn deadline_us(&self) -> Option<u64> {
        (self.patience_us > 0).then(|| self.heard_us.saturating_add(self.patience_us))
    }

    fn wake(&mut self, _: &mut dyn Link) -> Result<(), Failure> {
        Err(Failure::new(ErrorKind::Closed, "the server's heartbeat stopped"))
    }

    fn leave(&mut self, link: &mut dyn Link) {
        link.write(Packet::Text(&format!("41{}", self.prefix)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::transcript::Transcript;

    #[test]
    fn a_session_in_a_namespace() {
        let (mut socket, opening, mut link) = Transcript::open(&SPEC, |opening| {
            opening.namespace = Some("admin".into());
            opening.auth = Some(serde_json::json!({ "token": "t" }));
        });
        assert_eq!(opening.url.as_str(), "http://host/socket.io/?EIO=4&transport=websocket");
        for packet in [
            r#"0{"sid":"s","pingInterval":300,"pingTimeout":200}"#,
            r#"40/admin,{"sid":"x"}"#,
            "2",
            r#"42["elsewhere"]"#,
            r#"42/admin,7["say",{"a":1}]"#,
            r#"43/admin,1["ok",2]"#,
        ] {
            socket.receive(Packet::Text(packet), &mut link).unwrap();
        }
        socket
            .send(Request::Event { name: "join", arguments: r#"["a",1]"# }, Some(2), &mut link)
            .unwrap();
        let expected = [
            r#"write 40/admin,{"token":"t"}"#,
            "ready",
            "write 3",
            r#"frame say {"a":1}"#,
            "write 43/admin,7[]",
            r#"frame ["ok",2]"#,
            r#"ack 1 ["ok",2]"#,
            r#"write 42/admin,2["join","a",1]"#,
        ];
        assert_eq!(link.take(), expected);
        assert_eq!(socket.deadline_us(), Some(500_000));
        assert_eq!(socket.wake(&mut link).unwrap_err().kind, ErrorKind::Closed);
    }
}
