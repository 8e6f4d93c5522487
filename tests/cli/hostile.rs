//! A server that misbehaves gives a named error and a finished report, in bounded time and memory.

use chatstorm::result::ErrorKind::{self, Closed, Handshake, Protocol, Timeout};
use chatstorm::result::{Delivery, Fault};
use nix::sys::socket::{Backlog, listen};

use crate::support::{Chatstorm, Server};

fn against(url: &str, protocol: &str, steps: &str) -> Chatstorm {
    let groups = format!("{{ a: {{ users: 3, steps: [{steps}] }} }}");
    Chatstorm::capped(&[], &format!("protocol: {protocol}\ndrain: 300ms\ngroups: {groups}"), url)
}

/// Runs three users against the script, and expects one error of `kind` from each. Returns its words.
#[track_caller]
fn survives_on(protocol: &str, script: &str, steps: &str, kind: ErrorKind) -> String {
    let errors = against(&Server::ws(script).url(), protocol, steps).survives(1).errors;
    assert_eq!((errors.total, errors.of_kind(kind)), (3, 3), "{script}\n{errors:?}");
    errors.groups[0].example.clone()
}

#[track_caller]
fn survives(script: &str, steps: &str, kind: ErrorKind) -> String {
    survives_on("websocket", script, steps, kind)
}

/// A server that does this to each TCP connection, and speaks no HTTP.
fn raw(script: &str) -> String {
    format!(
        "server.removeAllListeners('connection').on('connection', to => {{ to.on('error', () => {{}}); {script} }})"
    )
}

/// A server that does this to the bare socket of each WebSocket.
fn upgraded(script: &str) -> String {
    format!("on.connect = ({{ _socket: to }}) => {{ {script} }}")
}

const FOR_EVER: &str = "const pour = bytes => { while (to.writable && to.write(bytes)); to.once('drain', () => pour(bytes)) };";

#[test]
fn a_server_that_never_accepts() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listen(&listener, Backlog::new(0).unwrap()).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    // The first user fills the queue, and then nobody gets as far as a connection.
    for (step, code, sockets) in [("connect", 1, 1..3), ("connect", 3, 0..1), ("get", 3, 0..1)] {
        let run =
            against(&url, "websocket", &format!("{{ {step}: /, timeout: 500ms }}")).survives(code);
        assert_eq!((run.errors.total, run.errors.of_kind(Timeout)), (3, 3));
        assert!(sockets.contains(&run.traffic.sockets), "{:?}", run.traffic);
    }
}

#[test]
fn before_the_upgrade_or_the_reply() {
    let trickle = "to.once('data', () => { to.write('HTTP/1.1 200 OK\\r\\nX: '); setInterval(() => to.writable && to.write('a'), 20) })";
    let endless_head =
        format!("{FOR_EVER} to.write('HTTP/1.1 200 OK\\r\\nX: '); pour(Buffer.alloc(9999, 97))");
    for (script, upgrade, request) in [
        ("", Timeout, Timeout),
        (trickle, Timeout, Timeout),
        ("to.once('data', () => to.resetAndDestroy())", Handshake, Closed),
        ("to.once('data', () => to.end())", Handshake, Closed),
        ("to.once('data', () => to.write('SSH-2.0\\r\\n'))", Handshake, Protocol),
        (&format!("to.once('data', () => {{ {endless_head} }})"), Handshake, Protocol),
    ] {
        survives(&raw(script), "{ connect: /, timeout: 1s }", upgrade);
        survives(&raw(script), "{ get: /, timeout: 1s }", request);
    }
}

#[test]
fn a_reply_with_no_end() {
    let script = raw(&format!(
        "{FOR_EVER} to.once('data', () => {{ to.write('HTTP/1.1 200 OK\\r\\n\\r\\n'); pour(Buffer.alloc(65536)) }})"
    ));
    survives(&script, "{ get: /, timeout: 500ms }", Timeout);
}

#[test]
fn after_the_upgrade() {
    let fragments = "to.write(Buffer.from([1, 0])); pour(Buffer.concat([Buffer.from([0, 126, 255, 255]), Buffer.alloc(65535)]))";
    for (script, kind) in [
        ("setTimeout(() => to.resetAndDestroy(), 100)", Closed),
        ("to.end()", Closed),
        ("to.write(Buffer.from([0x83, 0]))", Protocol),
        ("to.write(Buffer.from([0x81, 2, 0xc3, 0x28]))", Protocol),
        ("to.write(Buffer.from([0x82, 127, 127, 0, 0, 0, 0, 0, 0, 0]))", Protocol),
        (&format!("{FOR_EVER} {fragments}"), Protocol),
    ] {
        survives(&upgraded(script), "connect: /, expect: never", kind);
    }
}

#[test]
fn a_flood_of_frames_or_of_pings_from_a_server_that_does_not_read() {
    for opcode in ["0x81", "0x89"] {
        let frames = format!(
            "Buffer.concat(Array(500).fill(Buffer.concat([Buffer.from([{opcode}, 120]), Buffer.alloc(120, 97)])))"
        );
        survives(
            &upgraded(&format!("to.pause(); {FOR_EVER} pour({frames})")),
            "connect: /, { expect: never, timeout: 1s }",
            Timeout,
        );
    }
}

#[test]
fn a_flood_of_heartbeats_whose_answers_it_does_not_read() {
    let ping = "Buffer.concat([Buffer.from([0x81, 126, 255, 255]), Buffer.alloc(65535, '2')])";
    let script = upgraded(&format!("to.pause(); {FOR_EVER} pour({ping})"));
    assert!(survives_on("socketio", &script, "connect: /", Protocol).contains("does not read"));
}

#[test]
fn a_flood_of_large_frames_for_a_slow_reaction() {
    let server = Server::ws(
        "on.connect = async to => {
        for (let n = 0; n < 20; n++) await new Promise(sent => to.send('a'.repeat(1 << 20), sent));
        to.send('end');
    }",
    );
    let steps = "connect: /, { react: a, steps: [wait: 1m] }, { expect: end, timeout: 50s }";
    let errors = against(&server.url(), "websocket", steps).survives(3).errors;
    assert!(errors.total >= 9 && errors.groups[0].example.contains("16 MiB"), "{errors:?}");
}

#[test]
fn a_server_that_stops_reading_does_not_make_sends_pile_up() {
    let steps = r#"connect: /, { send: "{{ text('20MB') }}", timeout: 500ms }"#;
    survives(&upgraded("to.pause()"), steps, Timeout);
}

#[test]
fn a_packet_that_never_ends_and_comes_a_byte_at_a_time() {
    let steps = "{ connect: /, max_frame: 200KB, timeout: 50s }, { expect: never, timeout: 50s }";
    let chunks = raw(&format!(
        r"{FOR_EVER} to.once('data', () => {{
            to.write('HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n');
            pour('1\r\na\r\n1\r\n\n\r\n'.repeat(5000));
        }})"
    ));
    let messages =
        upgraded(&format!("{FOR_EVER} pour(Buffer.alloc(60000, Buffer.from([0x81, 1, 65])))"));
    let headers =
        messages.replace("pour(Buffer", r"to.write('\x81\x08MESSAGE\n', 'latin1'); pour(Buffer");
    for (protocol, script) in
        [("sse", &chunks), ("stomp", &headers), ("nats", &messages), ("signalr", &messages)]
    {
        let steps =
            steps.replace("/,", &format!("/, skip_negotiation: {},", protocol == "signalr"));
        assert!(survives_on(protocol, script, &steps, Protocol).contains("over 200000 bytes"));
    }
}

/// `bomb` is a gigabyte in a megabyte: copies of one compressed megabyte, which `make` made.
fn with_bomb(make: &str, script: &str) -> String {
    format!(
        "const mega = Buffer.alloc(1 << 20), bomb = Buffer.concat(Array(1024).fill({make})); {script}"
    )
}

#[test]
fn a_compression_bomb_in_a_message() {
    let script = with_bomb(
        "zlib.deflateRawSync(mega, { finishFlush: zlib.constants.Z_SYNC_FLUSH })",
        "sockets.options.perMessageDeflate = {};
        const head = Buffer.from([0xc2, 127, 0, 0, 0, 0, 0, 0, 0, 0]);
        head.writeUInt32BE(bomb.length, 6);
        on.connect = ({ _socket: to }) => to.write(Buffer.concat([head, bomb]))",
    );
    let words = survives(&script, "{ connect: /, deflate: true }, expect: never", Protocol);
    assert!(words.contains("max_frame"), "{words}");
}

#[test]
fn a_compression_bomb_in_a_reply() {
    let script = with_bomb(
        "zlib.gzipSync(mega)",
        "on.request = ({ url }, body, response) =>
            void response.writeHead(+url.slice(1), { 'Content-Encoding': 'gzip' }).end(bomb)",
    );
    assert!(survives(&script, "{ get: /200, check: ok }", Protocol).contains("64 MiB"));
    survives(&script, "get: /200, get: /500", ErrorKind::Status);
}

#[test]
fn a_compression_bomb_in_a_payload() {
    let steps = r#"connect: /, { listen: a, decode: gzip }, send: "{{ stamp('b') }}", expect: end"#;
    for frame in [
        "zlib.gzipSync(Buffer.concat(Array(17).fill(mega)))",
        "JSON.stringify(Array(1024).fill(zlib.gzipSync(mega).toString('base64')))",
    ] {
        let script = format!(
            "const mega = Buffer.alloc(1 << 20), frame = {frame};
            on.message = to => {{ to.send(frame); to.send('end') }}"
        );
        assert!(survives(&script, steps, Protocol).contains("over 16 MiB"));
    }
}

#[test]
fn forged_stamps_are_never_taken_for_deliveries() {
    let steps =
        r#"connect: /, listen: a, barrier: b, { repeat: 5, steps: [send: "{{ stamp('a') }}"] }"#;
    let server = Server::ws(
        "const heard = [], forge = {
            damaged: text => [...text].map((letter, at) => text.slice(0, at) + (letter == 'a' ? 'b' : 'a') + text.slice(at + 1)),
            cut: text => [text.slice(0, -1), text.slice(1), text.toUpperCase(), text.slice(0, 8).repeat(9)],
            foreign: () => heard.slice(0, 15),
            // The first run's bodies, under this run's identity.
            grafted: text => heard.slice(0, 15).map(old => text.slice(0, 8) + old.slice(8)),
            replayed: text => Array(100).fill(text),
        };
        on.connect = (socket, { url }) => socket.forge = forge[url.slice(1)];
        on.message = (from, text) => {
            heard.push(text);
            from.forge(text).forEach(forged => others(from).forEach(to => to.send(forged)));
        }",
    );
    let none = Delivery { published: 15, expected: 30, lost: 30, ..Delivery::default() };
    let replayed = Delivery { delivered: 30, lost: 0, duplicated: 30 * 99, ..none };
    for (how, audit, fault) in [
        ("damaged", none, Fault::Lost),
        ("cut", none, Fault::Lost),
        ("foreign", none, Fault::Lost),
        ("grafted", none, Fault::Lost),
        ("replayed", replayed, Fault::Duplicated),
    ] {
        let run = against(&format!("{}/{how}", server.url()), "websocket", steps).survives(1);
        assert_eq!((run.delivery, run.faults[0].fault), (audit, fault), "{how}");
        assert_eq!(run.latency.get("delivery").map_or(0, |it| it.count), audit.delivered);
    }
}

#[test]
fn cookies_without_end_are_ignored_and_a_session_is_still_renewed() {
    let server = Server::ws(
        "let n = 0; on.request = ({ headers }, body, response) => {
            response.setHeader('Set-Cookie', [`id=${++n}`, ...Array.from({ length: 50 }, (_, at) => `c${n}-${at}=1`)]);
            const all = (headers.cookie ?? '').split('; ');
            return { count: all.length, renewed: all.includes(`id=${n - 1}`) };
        }",
    );
    let steps = "{ repeat: 9, steps: [get: /] }, { get: /, check: { count: 180, renewed: true } }";
    let scenario = format!("groups: {{ a: {{ users: 1, steps: [{steps}] }} }}");
    Chatstorm::capped(&[], &scenario, &server.url()).survives(0);
}

#[test]
fn a_page_of_a_million_metrics_is_a_failed_scrape() {
    let server = Server::ws(
        r#"on.request = ({ url }, body, response) => url == '/' ? {} : void response.end('q{k="a"} 1\n'.repeat(1e6))"#,
    );
    let scenario =
        "scrape: { url: /m, series: { q: q } }\ngroups: { a: { users: 1, steps: [get: /] } }";
    let notes = Chatstorm::capped(&[], scenario, &server.url()).survives(0).notes;
    assert!(notes.concat().contains("over 100000 samples"), "{notes:?}");
}
