//! A server that misbehaves gives a named error and a finished report, in bounded time and memory.

use chatstorm::result::ErrorKind::{self, Closed, Handshake, Protocol, Timeout};
use chatstorm::result::Run;

use crate::support::{Chatstorm, Server};

/// Runs three users against the script, and expects one error of `kind` from each.
#[track_caller]
fn survives(script: &str, steps: &str, kind: ErrorKind) -> Run {
    let scenario = format!("drain: 300ms\ngroups: {{ a: {{ users: 3, steps: [{steps}] }} }}");
    let (server, capped) = (Server::ws(script), ["timeout", "-s", "KILL", "60"]);
    let arguments = ["run", "s.yaml", "--out", "out", "--target", &server.url()];
    let outcome = Chatstorm::under(&capped, arguments).scenario_file(&scenario).exits(1);
    let run = outcome.run();
    assert_eq!((run.errors.total, run.errors.of_kind(kind)), (3, 3), "{script}\n{:?}", run.errors);
    assert!(
        run.generator.peak_rss_bytes < 300 << 20 && outcome.path("out/report.html").exists(),
        "{script}"
    );
    run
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
fn a_server_that_stops_reading_does_not_make_sends_pile_up() {
    let steps = r#"connect: /, { send: "{{ text('20MB') }}", timeout: 500ms }"#;
    survives(&upgraded("to.pause()"), steps, Timeout);
}
