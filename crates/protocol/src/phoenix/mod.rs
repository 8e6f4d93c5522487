//! Phoenix Channels, version 2 of its serializer: `[join_ref, ref, topic, event, payload]`.

mod binary;
mod channel;

use data_encoding::BASE64_NOPAD;
use serde_json::Value;

use self::binary::Binary;
use self::channel::Channel;
use super::heartbeat::Heartbeat;
use super::{
    Link, Opening, Packet, Payload, Protocol, ProtocolSpec, Request, Sent, Ticket, UNASKED,
    channel_ended, invalid, not_subscribed, refused, text_field,
};
use chatstorm_core::failure::Failure;
use chatstorm_frame::{Content, Frame, json};

pub(crate) const SPEC: ProtocolSpec = ProtocolSpec {
    name: "phoenix",
    abilities: &[
        "subscribe",
        "subscribe.data",
        "publish",
        "event",
        "emit",
        "ack",
        "binary",
        "auth",
        "heartbeat",
    ],
    open,
};

const HEARTBEAT_US: u64 = 30_000_000;
/// The first `ref` used for rejoins. It is higher than any ticket's id will get.
const REJOINS: u64 = 1 << 50;

struct Phoenix {
    /// In the order in which they were joined.
    channels: Vec<Channel>,
    heartbeat: Heartbeat,
    last_rejoin: u64,
    /// The earliest time at which any channel tries to rejoin.
    rejoin_us: Option<u64>,
}

fn open(opening: &mut Opening) -> Result<Box<dyn Protocol>, Failure> {
    opening.default_path("/socket");
    let socket = opening.url.path().trim_end_matches('/').trim_end_matches("/websocket");
    let path = format!("{socket}/websocket");
    opening.url.set_path(&path);
    for (key, value) in opening.auth_fields()? {
        match value {
            Value::String(token) if key == "authToken" => {
                let token = BASE64_NOPAD.encode(token.as_bytes());
                opening.offer("phoenix");
                opening.offer(&format!("base64url.bearer.phx.{token}"));
            }
            value => add_param(opening, &key, &value),
        }
    }
    opening.default_query("vsn", "2.0.0");
    let mut query = opening.url.query_pairs();
    if let Some((_, asked)) = query.find(|(key, it)| key == "vsn" && !it.starts_with("2.")) {
        let why =
            format!("the URL asks for vsn={asked}, and only 2.0.0 is supported; leave it out");
        return Err(Failure::scenario(why));
    }
    let heartbeat = Heartbeat::asking(opening.options.heartbeat_us.unwrap_or(HEARTBEAT_US));
    Ok(Box::new(Phoenix { channels: Vec::new(), heartbeat, last_rejoin: REJOINS, rejoin_us: None }))
}

/// Spells nested values as the official client does: `user[id]=7&rooms[0]=a`.
fn add_param(opening: &mut Opening, key: &str, value: &Value) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            fields.iter().for_each(|(name, it)| add_param(opening, &format!("{key}[{name}]"), it));
        }
        Value::Array(items) => {
            (0..).zip(items).for_each(|(at, it)| add_param(opening, &format!("{key}[{at}]"), it));
        }
        Value::String(text) => opening.default_query(key, text),
        other => opening.default_query(key, &other.to_string()),
    }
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
    /// Handles a message that may be one of Phoenix's own `phx_` events.
    fn control(&mut self, text: &str, link: &mut dyn Link) -> Result<(), Failure> {
        let [join, reference, topic, event, payload] =
            parts(text).ok_or_else(|| invalid("a Phoenix message", text))?;
        match event.trim_matches('"') {
            "phx_reply" if topic == "\"phoenix\"" => {}
            "phx_reply" => {
                let is_ok = text_field(payload, "status").is_some_and(|status| status == "ok");
                let frame = Frame::acknowledgement(text.as_bytes(), unwrap);
                let reply = if is_ok { Ok(&frame) } else { Err(frame.json().unwrap_or(payload)) };
                self.replied(reference, reply.map_err(refused), link);
            }
            end @ ("phx_error" | "phx_close") => {
                // Joining a topic again closes its earlier channel. That is not an error, so only
                // the current join counts.
                let is_current = |channel: &&mut Channel| {
                    json::text(topic).is_some_and(|topic| *topic == *channel.topic)
                        && (join == "null" || number(join) == Some(channel.join))
                };
                let Some(channel) = self.channels.iter_mut().find(is_current) else {
                    return Ok(());
                };
                if end == "phx_error" {
                    channel.fail(link.now_us());
                    self.plan_rejoins();
                }
                link.mark_sends_unconfirmed();
                let how = format!("ended the channel {topic} with {end}");
                link.acknowledged(UNASKED, Err(channel_ended(&how, payload)));
            }
            _ => link.frame(&Frame::wrapped(text.as_bytes(), unwrap)),
        }
        Ok(())
    }

    fn binary_reply(&mut self, bytes: &[u8], link: &mut dyn Link) -> Result<(), Failure> {
        let Some(Binary::Reply { reference, status, payload }) = Binary::parse(bytes) else {
            return Err(invalid("a Phoenix reply", bytes));
        };
        let mut frame = Frame::binary(bytes, binary::unwrap);
        frame.is_acknowledgement = true;
        self.replied(
            reference,
            if status == "ok" { Ok(&frame) } else { Err(refused(payload)) },
            link,
        );
        Ok(())
    }

    fn replied(&mut self, reference: &str, reply: Result<&Frame, Failure>, link: &mut dyn Link) {
        let id = number(reference).unwrap_or(UNASKED);
        if let Ok(frame) = reply {
            link.frame(frame);
        }
        if let Some(index) = self.channels.iter().position(|channel| channel.join == id) {
            let channel = &mut self.channels[index];
            match (&reply, id > REJOINS) {
                (Ok(_), true) => channel.rejoined(link),
                (Ok(_), false) => {}
                (Err(_), true) => channel.fail(link.now_us()),
                (Err(_), false) => _ = self.channels.remove(index),
            }
            self.plan_rejoins();
        }
        link.acknowledged(id, reply);
    }

    fn plan_rejoins(&mut self) {
        self.rejoin_us = self.channels.iter().filter_map(Channel::next_attempt_us).min();
    }

    /// The index of this topic's channel, or of the latest channel if no topic is given.
    fn find(&self, topic: Option<&str>) -> Result<usize, Failure> {
        let fits = |channel: &Channel| topic.is_none_or(|topic| *channel.topic == *topic);
        self.channels.iter().rposition(fits).ok_or_else(not_subscribed)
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
            Packet::Binary(bytes) if Binary::is_reply(bytes) => self.binary_reply(bytes, link)?,
            Packet::Binary(bytes) => link.frame(&Frame::binary(bytes, binary::unwrap)),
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
                self.channels.retain(|channel| *channel.topic != *topic);
                self.channels.reserve_exact(1);
                self.channels.push(Channel::join(topic, data, id, link));
                self.plan_rejoins();
                return Ok(Sent::AsAsked);
            }
            Request::Unsubscribe { topic, .. } => {
                let channel = self.channels.remove(self.find(Some(topic))?);
                if !channel.is_down() {
                    channel.write_text(id, "phx_leave", "{}", link);
                }
                self.plan_rejoins();
                return Ok(Sent::Refusable(id));
            }
            Request::Publish { topic, event, data } => {
                (Some(topic), event.unwrap_or("message"), data)
            }
            Request::Event { name, arguments, attachment } => {
                match (json::items(arguments).as_deref(), attachment) {
                    (Some([]), bytes) => (None, name, bytes.map(Payload::Bytes)),
                    (Some([only]), None) => (None, name, Some(Payload::Json(only))),
                    _ => {
                        return Err(Failure::scenario(
                            "a Phoenix event has one payload; use `data`",
                        ));
                    }
                }
            }
            Request::Frame(_) => unreachable!("not among its abilities"),
        };
        let index = self.find(topic)?;
        self.channels[index].push(id, event, data, link)?;
        Ok(Sent::Refusable(id))
    }

    fn deadline_us(&self) -> Option<u64> {
        self.heartbeat.deadline_us().into_iter().chain(self.rejoin_us).min()
    }

    fn wake(&mut self, link: &mut dyn Link) -> Result<(), Failure> {
        let now_us = link.now_us();
        let is_due = |deadline_us: Option<u64>| deadline_us.is_some_and(|at_us| at_us <= now_us);
        for channel in self.channels.iter_mut().filter(|it| is_due(it.next_attempt_us())) {
            self.last_rejoin += 1;
            channel.rejoin(self.last_rejoin, link);
        }
        self.plan_rejoins();
        if is_due(self.heartbeat.deadline_us()) {
            self.heartbeat.beat(now_us)?;
            link.write(Packet::Text(r#"[null,"0","phoenix","heartbeat",{}]"#));
        }
        Ok(())
    }

    fn leave(&mut self, _: &mut dyn Link) -> Option<u64> {
        self.channels.clear();
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transcript::Session;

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
            "frame phx_reply yes",
            "ack 3 phx_reply yes",
        ]);
    }

    #[test]
    fn a_crashed_channel_is_joined_again_at_growing_pauses_and_then_sent_what_waited() {
        let mut session = Session::open(&SPEC, |_| {});
        session.ask(Request::Subscribe { topic: "r", data: Some(Payload::Json("[1]")), qos: 0 });
        session.hear(&[r#"["1","1","r","phx_error",{}]"#]);
        session.forget();
        session.ask(Request::Publish { topic: "r", event: None, data: None });
        session.shows(&[]);
        let [first, second] = [REJOINS + 1, REJOINS + 2];
        let reply = |id, status| {
            format!(r#"["{id}","{id}","r","phx_reply",{{"status":"{status}","response":0}}]"#)
        };
        assert_eq!(session.wait(), 1_000_000);
        session.hear(&[&reply(first, "error")]);
        assert_eq!(session.wait(), 3_000_000);
        session.hear(&[&reply(second, "ok")]);
        session.shows(&[
            &format!(r#"write ["{first}","{first}","r","phx_join",[1]]"#),
            &format!("ack {first} refused: the server refused: 0"),
            &format!(r#"write ["{second}","{second}","r","phx_join",[1]]"#),
            "frame phx_reply 0",
            &format!(r#"write ["{second}","2","r","message",{{}}]"#),
            &format!("ack {second} phx_reply 0"),
        ]);
        assert_eq!(session.wait(), HEARTBEAT_US);
    }

    #[test]
    fn binary_messages_of_each_kind_keep_their_event_and_payload() {
        let mut session = Session::open(&SPEC, |_| {});
        let long_topic = [&b"\x02\xc8\x04"[..], &[b't'; 200], b"said2"].concat();
        for message in [
            &b"\0\x01\x01\x041rsaid1"[..],
            &long_topic,
            b"\x04\x01\x04\x02\x01rsaid{}[3]",
            b"\x04\x01\x04\0\0rsaidbytes",
        ] {
            session.hear_bytes(message);
        }
        session.shows(&[
            "ready",
            "frame said 1",
            "frame said 2",
            r#"frame broadcast {"type":"broadcast","event":"said","payload":[3],"meta":{}}"#,
            r#"frame broadcast {"type":"broadcast","event":"said","payload":"bytes"}"#,
        ]);
    }
}
