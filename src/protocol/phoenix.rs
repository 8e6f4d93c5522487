//! Phoenix Channels, version 2 of its serializer: `[join_ref, ref, topic, event, payload]`.

use data_encoding::BASE64_NOPAD;

use super::heartbeat::Heartbeat;
use super::{
    Link, Opening, Packet, Payload, Protocol, ProtocolSpec, Request, Sent, Ticket, UNASKED,
    foreign, not_subscribed, quoted, refused, saying, text_field,
};
use crate::failure::Failure;
use crate::frame::{Content, Frame, json};
use crate::result::ErrorKind;

pub const SPEC: ProtocolSpec = ProtocolSpec {
    name: "phoenix",
    abilities: &[
        "subscribe",
        "subscribe.data",
        "publish",
        "event",
        "emit",
        "ack",
        "auth",
        "heartbeat",
    ],
    open,
};

const HEARTBEAT_US: u64 = 30_000_000;

struct Phoenix {
    /// Each topic with its `join_ref`, the latest last.
    joined: Vec<(Box<str>, u64)>,
    heartbeat: Heartbeat,
}

fn open(opening: &mut Opening) -> Result<Box<dyn Protocol>, Failure> {
    opening.default_path("/socket");
    let socket = opening.url.path().trim_end_matches('/').trim_end_matches("/websocket");
    let path = format!("{socket}/websocket");
    opening.url.set_path(&path);
    for (key, value) in opening.auth_texts()? {
        if key == "authToken" {
            opening.offer("phoenix");
            opening
                .offer(&format!("base64url.bearer.phx.{}", BASE64_NOPAD.encode(value.as_bytes())));
        } else {
            opening.default_query(&key, &value);
        }
    }
    opening.default_query("vsn", "2.0.0");
    let heartbeat = Heartbeat::asking(opening.options.heartbeat_us.unwrap_or(HEARTBEAT_US));
    Ok(Box::new(Phoenix { joined: Vec::new(), heartbeat }))
}

fn parts(text: &str) -> Option<[&str; 5]> {
    json::items(text)?.try_into().ok()
}

fn unwrap(text: &str) -> Option<Content<'_>> {
    let [.., event, payload] = parts(text)?;
    let event = json::text(event)?;
    let payload = if event == "phx_reply" { json::field(payload, "response")? } else { payload };
    Some(Content { event: Some(event), json: payload.into() })
}

fn number(reference: &str) -> Option<u64> {
    reference.trim_matches('"').parse().ok()
}

impl Phoenix {
    /// A message that may be one of Phoenix's own.
    fn control(&mut self, text: &str, link: &mut dyn Link) -> Result<(), Failure> {
        let [join, reference, topic, event, payload] =
            parts(text).ok_or_else(|| foreign("a Phoenix message", text))?;
        let frame = Frame::wrapped(text.as_bytes(), unwrap);
        match event.trim_matches('"') {
            "phx_reply" if topic == "\"phoenix\"" => {}
            "phx_reply" => {
                let id = number(reference).unwrap_or(UNASKED);
                if text_field(payload, "status").is_some_and(|status| status == "ok") {
                    link.frame(&frame);
                    link.acknowledged(id, Ok(&frame));
                } else {
                    self.joined.retain(|(_, join)| *join != id);
                    link.acknowledged(id, Err(refused(frame.json().unwrap_or(payload))));
                }
            }
            // Joining again closes the earlier channel, which is no fault.
            end @ ("phx_error" | "phx_close") => {
                if self.joined.iter().any(|(_, latest)| Some(*latest) == number(join)) {
                    let what = format!("the server ended the channel {topic} with {end}");
                    link.acknowledged(UNASKED, Err(saying(ErrorKind::Closed, &what, payload)));
                }
            }
            _ => link.frame(&frame),
        }
        Ok(())
    }

    /// `[2, topic's length, event's length]` starts a broadcast, and `[1, four lengths]` a reply.
    fn binary(bytes: &[u8], link: &mut dyn Link) {
        let reply = || {
            let (&[1, join, reference, topic, status], rest) = bytes.split_first_chunk()? else {
                return None;
            };
            let (reference, rest) = rest.get(join.into()..)?.split_at_checked(reference.into())?;
            let (status, payload) = rest.get(topic.into()..)?.split_at_checked(status.into())?;
            Some((number(str::from_utf8(reference).ok()?)?, status == b"ok", payload))
        };
        match reply() {
            Some((id, true, payload)) => {
                link.frame(&Frame::bare(payload));
                link.acknowledged(id, Ok(&Frame::bare(payload)));
            }
            Some((id, false, payload)) => link.acknowledged(id, Err(refused(payload))),
            None => link.frame(&Frame::bare(bytes)),
        }
    }
}

impl Protocol for Phoenix {
    fn start(&mut self, link: &mut dyn Link) {
        self.heartbeat.start(link.now_us());
        link.ready();
    }

    fn receive(&mut self, packet: Packet, link: &mut dyn Link) -> Result<(), Failure> {
        self.heartbeat.heard(link.now_us());
        match packet {
            Packet::Text(text) if text.starts_with('[') && !text.contains("\"phx_") => {
                link.frame(&Frame::wrapped(text.as_bytes(), unwrap));
            }
            Packet::Text(text) => self.control(text, link)?,
            Packet::Binary(bytes) => Self::binary(bytes, link),
        }
        Ok(())
    }

    fn send(
        &mut self,
        request: Request,
        Ticket { id, .. }: Ticket,
        link: &mut dyn Link,
    ) -> Result<Sent, Failure> {
        let (topic, event, data) = match request {
            Request::Subscribe { topic, data, .. } => {
                self.joined.retain(|(known, _)| **known != *topic);
                self.joined.reserve_exact(1);
                self.joined.push((topic.into(), id));
                (Some(topic), "phx_join", data)
            }
            Request::Unsubscribe { topic, .. } => (Some(topic), "phx_leave", None),
            Request::Publish { topic, event, data } => {
                (Some(topic), event.unwrap_or("message"), data)
            }
            Request::Event { name, arguments, .. } => match json::items(arguments).as_deref() {
                Some([]) => (None, name, None),
                Some([only]) => (None, name, Some(Payload::Json(only))),
                _ => return Err(Failure::scenario("a Phoenix event has one payload; use `data`")),
            },
            Request::Frame(_) => unreachable!("not among its abilities"),
        };
        let channel = self.joined.iter().rfind(|(known, _)| topic.is_none_or(|it| **known == *it));
        let &(ref topic, join) = channel.ok_or_else(not_subscribed)?;
        let (topic, event, data) =
            (quoted(topic), quoted(event), data.map_or("{}".into(), Payload::json));
        link.write(Packet::Text(&format!(r#"["{join}","{id}",{topic},{event},{data}]"#)));
        if let Request::Unsubscribe { .. } = request {
            self.joined.retain(|(_, its)| *its != join);
        }
        Ok(match request {
            Request::Subscribe { .. } => Sent::AsAsked,
            _ => Sent::Refusable(id),
        })
    }

    fn deadline_us(&self) -> Option<u64> {
        self.heartbeat.deadline_us()
    }

    fn wake(&mut self, link: &mut dyn Link) -> Result<(), Failure> {
        self.heartbeat.beat(link.now_us())?;
        link.write(Packet::Text(r#"[null,"0","phoenix","heartbeat",{}]"#));
        Ok(())
    }

    fn leave(&mut self, _: &mut dyn Link) {
        self.joined.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::transcript::Session;

    #[test]
    fn only_the_end_of_the_latest_join_is_an_error() {
        let mut session = Session::open(&SPEC, |_| {});
        let join = Request::Subscribe { topic: "room", data: None, qos: 0 };
        session.ask(join);
        session.ask(join);
        session.hear(&[
            r#"["1","1","room","phx_close",{}]"#,
            r#"[null,null,"room","said",{"text":"phx_error"}]"#,
            r#"["2","2","room","phx_error",{}]"#,
        ]);
        session.hear_bytes(b"\x01\x01\x01\x04\x0223roomokyes");
        session.shows(&[
            "ready",
            r#"write ["1","1","room","phx_join",{}]"#,
            r#"write ["2","2","room","phx_join",{}]"#,
            r#"frame said {"text":"phx_error"}"#,
            r#"ack 0 closed: the server ended the channel "room" with phx_error: {}"#,
            "frame yes",
            "ack 3 yes",
        ]);
    }
}
