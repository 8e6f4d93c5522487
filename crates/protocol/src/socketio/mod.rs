//! Socket.IO v3 and v4 servers: revision 5 of its protocol, over Engine.IO 4.

mod engine;
mod namespace;
mod polling;
mod recovery;

use percent_encoding::percent_decode_str;

use self::engine::{Engine, Incoming};
use self::namespace::Namespace;
pub use self::recovery::offset_of;
use super::{
    Exchange, Halves, Link, Memory, Opening, Packet, Protocol, ProtocolSpec, Request, Sent, Ticket,
    invalid,
};
use chatstorm_core::failure::Failure;
use chatstorm_core::result::ErrorKind;

pub(crate) const SPEC: ProtocolSpec = ProtocolSpec {
    name: "socketio",
    abilities: &["send", "emit", "ack", "binary", "auth", "namespace", "polling"],
    open,
};

const SUPPORTED: &str = "only Socket.IO 3 and 4 (EIO=4) are supported";

/// One namespace on a socket of its own.
struct SocketIo {
    engine: Engine,
    namespace: Namespace,
}

fn open(opening: &mut Opening) -> Result<Box<dyn Protocol>, Failure> {
    if let Some((_, asked)) = opening.url.query_pairs().find(|(key, it)| key == "EIO" && it != "4")
    {
        return Err(Failure::scenario(format!("the URL asks for EIO={asked}, and {SUPPORTED}")));
    }
    let path = opening.url.path().trim_matches('/');
    opening.path_may_be_namespace =
        opening.namespace.is_none() && !path.is_empty() && !path.ends_with("socket.io");
    if opening.path_may_be_namespace && opening.takes_path_as_namespace {
        opening.namespace = Some(percent_decode_str(path).decode_utf8_lossy().into());
        opening.url.set_path("/");
    }
    opening.default_path("/socket.io");
    let path = format!("{}/", opening.url.path().trim_end_matches('/'));
    opening.url.set_path(&path);
    opening.default_query("EIO", "4");
    opening.default_query("transport", "websocket");
    let name = opening.namespace.take().unwrap_or_default().trim_start_matches('/').to_owned();
    let namespace = Namespace::new(&name, opening)?;
    opening.namespace = Some(name);
    Ok(Box::new(SocketIo { engine: Engine::new(opening.options.polling), namespace }))
}

fn unknown(packet: &str) -> Failure {
    invalid("a Socket.IO packet", packet)
}

#[cold]
fn too_old() -> Failure {
    let words = format!("the server speaks Socket.IO version 2 or older, and {SUPPORTED}");
    Failure::new(ErrorKind::Handshake, words)
}

impl Protocol for SocketIo {
    fn prepare(
        &mut self,
        opening: &mut Opening,
        reply: Option<&[u8]>,
    ) -> Result<Option<Exchange>, Failure> {
        let Some(polling) = &mut self.engine.polling else { return Ok(None) };
        polling.next(opening, reply, &mut self.namespace.greeting)
    }

    fn split(&mut self) -> Option<Halves> {
        Some(Halves {
            socket: Box::new(std::mem::replace(&mut self.engine, Engine::new(false))),
            guest: Box::new(std::mem::take(&mut self.namespace)),
        })
    }

    fn start(&mut self, link: &mut dyn Link) {
        self.engine.start(link);
    }

    fn receive(&mut self, packet: Packet, link: &mut dyn Link) -> Result<(), Failure> {
        self.engine.hear(packet, link, &mut |incoming, link| match incoming {
            Incoming::Message(packet) => self.namespace.receive(packet, link),
            Incoming::Opened => {
                self.namespace.start(link);
                Ok(())
            }
        })
    }

    fn send(
        &mut self,
        request: Request,
        ticket: Ticket,
        link: &mut dyn Link,
    ) -> Result<Sent, Failure> {
        self.namespace.send(request, ticket, link)
    }

    fn deadline_us(&self) -> Option<u64> {
        self.engine.deadline_us()
    }

    fn wake(&mut self, link: &mut dyn Link) -> Result<(), Failure> {
        self.engine.wake(link)
    }

    /// The server drops events that it reads together with a disconnect packet. So if an event may
    /// still be in flight, no such packet is sent and only the transport is closed.
    fn leave(&mut self, link: &mut dyn Link) -> Option<u64> {
        match self.namespace.unconfirmed_at_us {
            Some(_) => None,
            None => self.namespace.leave(link),
        }
    }

    fn remember(&mut self) -> Option<Memory> {
        self.namespace.remember()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transcript::Session;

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
    fn a_failed_attempt_to_recover_keeps_the_session_for_the_next() {
        let offset = format!("{}-0", jiff::Timestamp::now().as_millisecond());
        let mut first = Session::open(&SPEC, |_| {});
        first.hear(&[
            r#"40{"sid":"s","pid":"p"}"#,
            &format!(r#"42["said",1,"{offset}"]"#),
            r#"42["typing","ann"]"#,
        ]);
        first.shows(&["ready", "frame said 1", r#"frame typing "ann""#]);
        let mut failed = Session::open(&SPEC, |it| it.memory = first.protocol.remember());
        let mut next = Session::open(&SPEC, |it| it.memory = failed.protocol.remember());
        next.hear(&[r#"0{"pingInterval":1,"pingTimeout":1}"#]);
        next.shows(&[&format!(r#"write 40{{"pid":"p","offset":"{offset}"}}"#)]);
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
