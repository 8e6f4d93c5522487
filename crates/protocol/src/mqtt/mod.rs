//! MQTT 3.1.1 and 5, with clean sessions and QoS 0 and 1.

mod wire;

use self::wire::{Properties, Reader, meaning, packet, string};
use super::heartbeat::Heartbeat;
use super::partial::Partial;
use super::{
    Link, Opening, Packet, Payload, Protocol, ProtocolSpec, Request, Sent, Ticket, ended, invalid,
    login_refused, refused,
};
use chatstorm_core::failure::{Failure, excerpt};
use chatstorm_frame::Frame;

pub(crate) const SPEC: ProtocolSpec = ProtocolSpec {
    name: "mqtt",
    abilities: &["subscribe", "publish", "ack", "qos", "binary", "auth", "heartbeat", "version"],
    open,
};

const KEEP_ALIVE_US: u64 = 60_000_000;
const PACKET_IDS: u64 = u16::MAX as u64;

const CONNECT: u8 = 0x10;
const CONNACK: u8 = 0x20;
const PUBLISH: u8 = 0x30;
const PUBACK: u8 = 0x40;
const SUBSCRIBE: u8 = 0x82;
const SUBACK: u8 = 0x90;
const UNSUBSCRIBE: u8 = 0xa2;
const UNSUBACK: u8 = 0xb0;
const PINGREQ: u8 = 0xc0;
const PINGRESP: u8 = 0xd0;
const DISCONNECT: u8 = 0xe0;
const QOS_BITS: u8 = 0b110;
const QOS_1: u8 = 0b010;
const FIRST_FAILURE: u8 = 0x80;

struct Mqtt {
    /// The CONNECT packet, until it is sent.
    greeting: Option<Box<[u8]>>,
    is_5: bool,
    partial: Partial,
    heartbeat: Heartbeat,
    last_ticket: u64,
}

fn open(opening: &mut Opening) -> Result<Box<dyn Protocol>, Failure> {
    opening.default_path("/mqtt");
    opening.offer("mqtt");
    let [client, user, password] = opening.auth_only(["client_id", "username", "password"])?;
    // Every server must accept a client id of up to 23 letters and digits.
    let client = client.unwrap_or_else(|| format!("storm{:016x}", rand::random::<u64>()));
    let (is_5, every_us) =
        (opening.options.is_mqtt_5, opening.options.heartbeat_us.unwrap_or(KEEP_ALIVE_US));
    let keep_alive_s = u16::try_from(every_us.div_ceil(1_000_000)).unwrap_or(u16::MAX);
    let flags = u8::from(user.is_some()) << 7 | u8::from(password.is_some()) << 6 | 0b10;
    let login = [Some(client), user, password]
        .iter()
        .flatten()
        .map(|text| string(text))
        .collect::<Result<Vec<_>, _>>()?;
    let head = [if is_5 { 5 } else { 4 }, flags];
    let parts = [
        b"\0\x04MQTT",
        &head[..],
        &keep_alive_s.to_be_bytes(),
        no_properties(is_5),
        &login.concat(),
    ];
    Ok(Box::new(Mqtt {
        greeting: Some(packet(CONNECT, &parts).into()),
        is_5,
        partial: Partial::new(opening.options.max_frame_bytes),
        heartbeat: Heartbeat::asking(every_us),
        last_ticket: 0,
    }))
}

fn no_properties(is_5: bool) -> &'static [u8] {
    if is_5 { &[0] } else { &[] }
}

/// Builds a failure with `make`, from the reason code's meaning and any reason string that the
/// server gave.
fn explained(make: fn(String) -> Failure, code: u8, properties: &Properties) -> Failure {
    let words = format!("{} (0x{code:02x}) {}", meaning(code), excerpt(properties.reason));
    make(words)
}

impl Mqtt {
    #[inline]
    fn first_packet(
        &mut self,
        bytes: &[u8],
        link: &mut dyn Link,
    ) -> Result<Option<usize>, Failure> {
        let mut rest = Reader(bytes);
        let Some((first, body)) = rest.byte().zip(rest.block()) else { return Ok(None) };
        let outcome = match first & 0xf0 {
            PUBLISH => self.message(first, body, link).map(Ok),
            _ => self.control(first, body, link),
        };
        outcome.ok_or_else(|| invalid("an MQTT packet", bytes.escape_ascii().to_string()))??;
        Ok(Some(bytes.len() - rest.0.len()))
    }

    /// Handles a PUBLISH. Like `control`, it returns None if the packet is malformed.
    #[inline]
    fn message(&self, first: u8, mut body: Reader, link: &mut dyn Link) -> Option<()> {
        body.string()?;
        let id = match first & QOS_BITS {
            0 => None,
            QOS_1 => Some(body.short()?.to_be_bytes()),
            _ => return None,
        };
        if self.is_5 {
            body.block()?;
        }
        link.frame(&Frame::bare(body.0));
        id.inspect(|[high, low]| link.write(Packet::Binary(&[PUBACK, 2, *high, *low])));
        Some(())
    }

    fn control(
        &mut self,
        first: u8,
        mut body: Reader,
        link: &mut dyn Link,
    ) -> Option<Result<(), Failure>> {
        match first {
            CONNACK => {
                let (code, properties) = (body.take(2)?[1], body.properties());
                if code != 0 {
                    return Some(Err(explained(login_refused, code, &properties)));
                }
                if let Some(seconds) = properties.keep_alive_s.filter(|seconds| *seconds > 0) {
                    self.heartbeat = Heartbeat::asking(u64::from(seconds) * 1_000_000);
                }
                self.heartbeat.start(link.now_us());
                link.ready();
            }
            PUBACK => {
                let (id, code) = (body.short()?, body.byte().unwrap_or(0));
                self.answer(id, code, &body.properties(), link);
            }
            UNSUBACK if !self.is_5 => {}
            SUBACK | UNSUBACK => {
                let id = body.short()?;
                let properties = if self.is_5 { body.properties() } else { Properties::default() };
                self.answer(id, body.byte()?, &properties, link);
            }
            DISCONNECT => {
                let code = body.byte().unwrap_or(0);
                return Some(Err(explained(ended, code, &body.properties())));
            }
            PINGRESP => {}
            _ => return None,
        }
        Some(Ok(()))
    }

    fn answer(&self, packet_id: u16, code: u8, properties: &Properties, link: &mut dyn Link) {
        let age = (self.last_ticket + PACKET_IDS - u64::from(packet_id)) % PACKET_IDS;
        let id = self.last_ticket.saturating_sub(age);
        match code {
            ..FIRST_FAILURE => link.acknowledged(id, Ok(&Frame::bare(b""))),
            _ => link.acknowledged(id, Err(explained(refused, code, properties))),
        }
    }
}

impl Protocol for Mqtt {
    fn start(&mut self, link: &mut dyn Link) {
        self.greeting.take().inspect(|greeting| link.write(Packet::Binary(greeting)));
    }

    fn receive(&mut self, packet: Packet, link: &mut dyn Link) -> Result<(), Failure> {
        let Packet::Binary(bytes) = packet else { return Err(invalid("MQTT", packet.bytes())) };
        self.heartbeat.heard(link.now_us());
        let partial = std::mem::take(&mut self.partial);
        // A packet starts with its length, so checking whether it is complete is always cheap.
        self.partial = partial.feed(bytes, |_| true, |bytes| self.first_packet(bytes, link))?;
        Ok(())
    }

    fn send(
        &mut self,
        request: Request,
        ticket: Ticket,
        link: &mut dyn Link,
    ) -> Result<Sent, Failure> {
        self.last_ticket = ticket.id;
        // A packet's id is never 0.
        let id = (((ticket.id - 1) % PACKET_IDS + 1) as u16).to_be_bytes();
        let properties = no_properties(self.is_5);
        link.write(Packet::Binary(&match request {
            Request::Subscribe { topic, qos, .. } => {
                packet(SUBSCRIBE, &[&id, properties, &string(topic)?, &[qos]])
            }
            Request::Unsubscribe { topic, .. } => {
                packet(UNSUBSCRIBE, &[&id, properties, &string(topic)?])
            }
            Request::Publish { topic, data, .. } => {
                let (first, id) =
                    if ticket.wants_ack { (PUBLISH | QOS_1, &id[..]) } else { (PUBLISH, &[][..]) };
                packet(first, &[&string(topic)?, id, properties, data.map_or(&[], Payload::bytes)])
            }
            _ => unreachable!("not among its abilities"),
        }));
        Ok(Sent::AsAsked)
    }

    fn deadline_us(&self) -> Option<u64> {
        self.heartbeat.deadline_us()
    }

    fn wake(&mut self, link: &mut dyn Link) -> Result<(), Failure> {
        self.heartbeat.beat(link.now_us())?;
        link.write(Packet::Binary(&[PINGREQ, 0]));
        Ok(())
    }

    fn leave(&mut self, link: &mut dyn Link) -> Option<u64> {
        link.write(Packet::Binary(&[DISCONNECT, 0]));
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transcript::Session;

    #[test]
    fn packets_span_and_share_messages() {
        let long = "x".repeat(200);
        let stream = [
            &b"\x20\x02\0\0\x32\x07\0\x01t\0\x09hi\xd0\0"[..],
            &packet(PUBLISH, &[b"\0\x01t", long.as_bytes()]),
        ];
        Session::in_any_pieces(
            &SPEC,
            &stream.concat(),
            &["ready", "frame hi", &format!("frame {long}")],
        );
    }

    #[test]
    fn version_5_takes_the_servers_keep_alive_and_gives_its_reasons() {
        let mut session = Session::open(&SPEC, |opening| opening.options.is_mqtt_5 = true);
        session.hear_bytes(b"\x20\x09\0\0\x06\x22\0\x0a\x13\0\x07");
        assert_eq!(session.wait(), 7_000_000);
        let mut session = Session::open(&SPEC, |opening| opening.options.is_mqtt_5 = true);
        session.forget();
        session.hear_bytes(b"\xe0\x09\x8b\x07\x1f\0\x04soon");
        session.shows(&["closed: the server ended the session: server shutting down (0x8b) soon"]);
    }

    #[test]
    fn an_acknowledgement_finds_its_request_after_packet_ids_have_wrapped() {
        let mut session = Session::open(&SPEC, |_| {});
        for _ in 0..65_537 {
            session.ask(Request::Publish { topic: "t", event: None, data: None });
        }
        session.forget();
        session.hear_bytes(b"\x40\x02\xff\xff\x40\x02\0\x01\x40\x02\0\x02");
        session.shows(&["ack 65535", "ack 65536", "ack 65537"]);
    }
}
