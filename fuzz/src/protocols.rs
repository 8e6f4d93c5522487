//! Every protocol's side of a session, and the replies that come before one.

use chatstorm_core::failure::Failure;
use chatstorm_frame::Frame;
use chatstorm_protocol::{Link, Opening, PROTOCOLS, Packet, Protocol, Request, Ticket};

use crate::memory::peak_bytes;
use crate::mutate::{Cost, Input, fuzz};

/// Parts the messages of a session, where the protocol needs them whole.
const NEXT: u8 = b'~';

/// What a protocol has done. Its own packets are left out, since they hold random ids.
#[derive(Default)]
struct Heard {
    now_us: u64,
    lines: Vec<String>,
}

impl Link for Heard {
    fn now_us(&self) -> u64 {
        self.now_us
    }

    fn write(&mut self, _: Packet) {
        self.lines.push("write".into());
    }

    fn ready(&mut self) {
        self.lines.push("ready".into());
    }

    fn frame(&mut self, frame: &Frame) {
        self.lines.push(format!("{:?}", frame.content().map(|it| (&it.event, &it.json))));
    }

    fn acknowledged(&mut self, id: u64, reply: Result<&Frame, Failure>) {
        self.lines.push(format!("{id} {:?}", reply.map(Frame::json)));
    }
}

fn open(name: &str, adjust: impl FnOnce(&mut Opening)) -> (Box<dyn Protocol>, Opening) {
    let mut opening = Opening::new("http://host/".parse().unwrap());
    (opening.may_resume, opening.options.max_frame_bytes) = (true, 1 << 16);
    adjust(&mut opening);
    let spec = PROTOCOLS.iter().find(|spec| spec.name == name).unwrap();
    ((spec.open)(&mut opening).unwrap(), opening)
}

/// Subscribes, hears the packets, lets two heartbeats pass, and opens the connection after it.
fn session<'a>(
    name: &str,
    is_mqtt_5: bool,
    mut packets: impl Iterator<Item = Packet<'a>>,
) -> (Vec<String>, bool) {
    let (mut protocol, _) = open(name, |opening| opening.options.is_mqtt_5 = is_mqtt_5);
    let mut link = Heard::default();
    protocol.start(&mut link);
    if PROTOCOLS.iter().any(|spec| spec.name == name && spec.abilities.contains(&"subscribe")) {
        let request = Request::Subscribe { topic: "room", data: None, qos: 0 };
        protocol.send(request, Ticket { id: 1, wants_ack: true }, &mut link).unwrap();
    }
    let is_whole = packets.all(|packet| protocol.receive(packet, &mut link).is_ok());
    for _ in 0..2 {
        let Some(deadline_us) = protocol.deadline_us().filter(|_| is_whole) else { break };
        assert!(deadline_us > link.now_us, "a deadline that does not move would stall the worker");
        link.now_us = deadline_us;
        if protocol.wake(&mut link).is_err() {
            break;
        }
    }
    open(name, |opening| opening.memory = protocol.remember()).0.start(&mut link);
    (link.lines, is_whole)
}

fn parts(input: &Input) -> impl Iterator<Item = &[u8]> {
    input.bytes.split(|byte| *byte == NEXT)
}

/// For a protocol whose packets may span messages.
fn stream(name: &str, is_mqtt_5: bool, good: &[u8]) {
    assert!(session(name, is_mqtt_5, [Packet::Binary(good)].into_iter()).1, "the input is good");
    fuzz(Cost::Small, &[good], |input| {
        let hear = |pieces: &[&[u8]]| {
            session(name, is_mqtt_5, pieces.iter().map(|piece| Packet::Binary(piece))).0
        };
        input.in_any_pieces(hear);
    });
}

/// For a protocol with one packet in each message. Those that start with a low byte are binary.
fn messages(name: &str, good: &[&[u8]]) {
    fn packet(bytes: &[u8]) -> Packet<'_> {
        let text = str::from_utf8(bytes).ok().filter(|text| !text.starts_with(|it| it < '\t'));
        text.map_or(Packet::Binary(bytes), Packet::Text)
    }
    let (last, rest) = good.split_last().unwrap();
    assert!(session(name, false, rest.iter().copied().map(packet)).1, "the input is good");
    let inputs = [rest.join(&NEXT), [rest[0], last].join(&NEXT)];
    fuzz(Cost::Small, &inputs, |input| _ = session(name, false, parts(input).map(packet)));
}

#[test]
fn sse() {
    let good = "\u{feff}data: 1\n\n: hi\n\nid: 7\nevent:said\r\ndata: a\r\ndata\r\n\r\ndata:2\r\r";
    stream("sse", false, good.as_bytes());
}

#[test]
fn stomp() {
    let good = b"CONNECTED\r\nheart-beat:100,200\r\n\r\n\0\nRECEIPT\nreceipt-id:1\n\n\0\
        MESSAGE\ncontent-length:3\n\na\0b\0MESSAGE\n\nplain\0ERROR\nmessage:a\\cb\n\nwhy";
    stream("stomp", false, good);
}

#[test]
fn nats() {
    let good = b"INFO {}\r\nPONG\r\nMSG a 1 4\r\nb\r\nc\r\nPING\r\n+OK\r\n\
        HMSG a 1 reply 12 14\r\nNATS/1.0\r\n\r\nhi\r\n\
        -ERR 'Permissions Violation for Subscription to \"room\"'\r\nPONG\r\n";
    stream("nats", false, good);
}

#[test]
fn mqtt() {
    stream(
        "mqtt",
        false,
        b"\x20\x02\0\0\x90\x03\0\x01\0\x32\x07\0\x01t\0\x09hi\xd0\0\x40\x02\0\x01",
    );
    let good = b"\x20\x10\0\0\x0d\x22\0\x0a\x13\0\x07\x26\0\x01k\0\x01v\x90\x04\0\x01\0\0\
        \x30\x08\0\x01t\x02\x0b\x01hi\x40\x09\0\x01\x87\x05\x1f\0\x02no\xe0\x02\x8b";
    stream("mqtt", true, good);
}

#[test]
fn signalr() {
    let records = [
        "{}",
        r#"{"type":1,"target":"said","arguments":["a",1]}"#,
        r#"{"type":1,"invocationId":"x","target":"ask","arguments":[]}"#,
        r#"{"type":3,"invocationId":"4","result":{"a":1}}"#,
        r#"{"type":3,"invocationId":"5","error":"no"}"#,
        r#"{"type":7,"error":"bye"}"#,
    ];
    stream("signalr", false, records.join("\x1e").as_bytes());
}

const SOCKETIO_TERMS: &str = r#"0{"sid":"s","pingInterval":300,"pingTimeout":200}"#;

#[test]
fn socketio() {
    let good: [&[u8]; _] = [
        SOCKETIO_TERMS.as_bytes(),
        br#"40{"sid":"x","pid":"p"}"#,
        br#"42["said",1,"QCON500.1"]"#,
        b"2",
        br#"427["say",{"a":1}]"#,
        br#"431["ok",2]"#,
        br#"452-["file",{"_placeholder":true,"num":0}]"#,
        b"\x01\xfe",
        b"bdHdv",
        br#"42/admin,["elsewhere"]"#,
        br#"44{"message":"no"}"#,
    ];
    messages("socketio", &good);
}

#[test]
fn phoenix() {
    let good: [&[u8]; _] = [
        br#"["1","1","room","phx_reply",{"status":"ok","response":{}}]"#,
        br#"[null,null,"room","said",{"text":"hi"}]"#,
        b"\x01\x01\x01\x04\x0223roomokyes",
        b"\x02\x04\x01roomxdata",
        b"\0\x01\x04\x011roomxdata",
        b"\x04\x04\x01\x02\x01roomx{}[1]",
        br#"["1","2","room","phx_reply",{"status":"error","response":{"why":1}}]"#,
        br#"["1","1","room","phx_error",{}]"#,
    ];
    messages("phoenix", &good);
}

#[test]
fn actioncable() {
    let good: [&[u8]; _] = [
        br#"{"type":"welcome"}"#,
        br#"{"identifier":"{\"channel\":\"room\"}","type":"confirm_subscription"}"#,
        br#"{"identifier":"{\"channel\":\"room\"}","message":{"a":1}}"#,
        br#"{"identifier":"{\"channel\":\"room\"}","type":"reject_subscription"}"#,
        br#"{"type":"disconnect","reason":"no"}"#,
    ];
    messages("actioncable", &good);
}

#[test]
fn graphql() {
    let good: [&[u8]; _] = [
        br#"{"type":"connection_ack"}"#,
        br#"{"id":"s1","type":"next","payload":{"data":1}}"#,
        br#"{"id":"2","type":"next","payload":{"data":null,"errors":[3]}}"#,
        br#"{"type":"ping"}"#,
        br#"{"id":"s1","payload":[{"message":"no"}],"type":"error"}"#,
    ];
    messages("graphql-ws", &good);
}

#[test]
fn yjs() {
    let good: [&[u8]; _] = [
        b"\0\x01\x0d\x01\x01\x07\0\x04\x01\x01t\x02hi\0\0",
        b"\0\0\x01\0",
        // A map's entry that holds an object with a list, then a deleted stretch and a gap.
        b"\0\x02\x1b\x01\x03\x08\0\x28\x01\x01m\x01k\x01\x76\x01\x01a\x75\x02\x7d\x05\x77\x01s\0\x02\x0a\x03\0",
        b"\x01\x06\x01\x07\x01\x02{}",
        b"\x02\0\x02no",
    ];
    messages("yjs", &good);
}

#[test]
fn a_reply_of_countless_packets_costs_no_more_than_its_bytes() {
    let reply = SOCKETIO_TERMS.to_owned() + &"\x1e".repeat(1 << 20);
    let (mut protocol, mut opening) = open("socketio", |opening| opening.options.polling = true);
    protocol.prepare(&mut opening, None).unwrap();
    let held = peak_bytes(|| _ = protocol.prepare(&mut opening, Some(reply.as_bytes())).unwrap());
    assert!(held < 2 * reply.len(), "{held}");
}

#[test]
fn replies_before_connecting() {
    let polled = format!("{SOCKETIO_TERMS}~ok~40{{}}\x1e451-[\"a\",{{}}]\x1ebdHdv");
    let negotiated = r#"{"url":"https://other/c?hub=h","accessToken":"t"}~{"connectionToken":"c","availableTransports":[{"transport":"WebSockets"}]}"#;
    fuzz(Cost::Small, &[&polled, negotiated], |input| {
        let name = ["socketio", "signalr"][input.origin];
        let (mut protocol, mut opening) = open(name, |opening| opening.options.polling = true);
        let mut replies = [None].into_iter().chain(parts(input).map(Some));
        let last = replies.find_map(|reply| match protocol.prepare(&mut opening, reply) {
            Ok(Some(_)) => None,
            outcome => Some(outcome),
        });
        if let Some(Ok(_)) = last {
            let _ = protocol.receive(Packet::Text("3probe"), &mut Heard::default());
        }
    });
}
