//! Socket.IO's namespaces, its recovery and its versions.

use std::process::Command;

use chatstorm::result::ErrorKind::{Closed, Handshake, Scenario};
use serde_json::json;

use super::{Checks, USERS, all_delivered};
use crate::support::{Chatstorm, Server};

/// The same handlers in the namespaces /, /a and /b. It counts sockets, and why namespaces ended.
fn server(options: &str) -> Server {
    let script = "kept.sockets = 0;
        io.engine.on('connection', () => kept.sockets++);
        for (const name of ['/', '/a', '/b']) io.of(name).on('connection', socket => {
            socket.emit('hello', { name, recovered: socket.recovered });
            socket.on('say', data => socket.broadcast.emit('said', data));
            socket.on('who', ack => ack({ name, members: socket.nsp.sockets.size }));
            socket.on('count', ack => ack({ members: io.of('/a').sockets.size }));
            socket.on('type', () => socket.broadcast.volatile.emit('typing', 'in', 'Quentin'));
            socket.on('stall', () => block(300));
            socket.on('kick', () => socket.disconnect());
            socket.on('drop', () => socket.nsp.sockets.forEach(it => it != socket && it.conn.close()));
        })";
    let mut node = Command::new("node");
    Server::start(node.current_dir(Server::FOLDER).args(["socketio.js", script, options]))
}

fn users(count: u64, steps: &str) -> String {
    format!("protocol: socketio\ngroups: {{ a: {{ users: {count}, steps: [{steps}] }} }}")
}

const BOTH: &str = "{ connect: /, namespace: a, as: a }, { connect: /, namespace: b, as: b }";

#[test]
fn namespaces_share_one_socket_and_each_gets_only_its_own() {
    for polling in [false, true] {
        let server = server("{}");
        let steps = format!(
            r#"{{ connect: /, namespace: a, as: a, polling: {polling} }}, {{ connect: /, as: main }},
            {{ expect: {{ event: hello, name: /a }}, on: a }}, {{ emit: who, on: main, ack: true, check: {{ name: / }} }},
            {{ listen: a, on: a }}, {{ listen: main, on: main }}, barrier: joined, wait: 2s,
            {{ repeat: 5, steps: [{{ emit: say, on: a, data: "{{{{ stamp('a') }}}}", binary: true }},
                {{ emit: say, on: main, data: "{{{{ stamp('main') }}}}" }}] }}"#
        );
        let run = Chatstorm::run(&users(USERS, &steps), &server).passes();
        assert_eq!(run.delivery, all_delivered(10 * USERS, USERS - 1));
        assert_eq!(server.get("/kept")["sockets"], USERS);
    }
}

#[test]
fn the_same_namespace_or_other_headers_take_another_socket() {
    let server = server("{}");
    let steps = format!(
        "{BOTH}, {{ connect: /, namespace: a, as: phone }}, {{ connect: /, as: c, headers: {{ X-A: b }} }}"
    );
    assert_eq!(Chatstorm::run(&users(1, &steps), &server).passes().traffic.sockets, 3);
}

#[test]
fn one_namespace_ends_and_the_others_go_on() {
    let server = server("{}");
    let alone = "{ emit: count, on: b, ack: true, name: count, check: { members: 0 } }";
    let left = format!("{BOTH}, disconnect: a, wait: 100ms, {alone}");
    assert_eq!(Chatstorm::run(&users(1, &left), &server).passes().traffic.sockets, 1);

    let kicked = format!("{BOTH}, {{ emit: kick, on: a }}, wait: 300ms, {alone}");
    let run = Chatstorm::run(&users(1, &kicked), &server).fails();
    assert_eq!(
        (run.errors.total, run.errors.of_kind(Closed), run.latency["count"].count),
        (1, 1, 1)
    );

    Checks::of("socketio", server.url())
        .fails(
            &format!("{BOTH}, {{ connect: /, namespace: nowhere, as: c }}"),
            Handshake,
            "Invalid namespace",
        )
        .hold();
}

#[test]
fn a_last_event_outlives_its_namespace_on_a_busy_server() {
    let server = server("{}");
    for leaving in ["disconnect: a, wait: 1s", "disconnect"] {
        let scenario = format!(
            r#"protocol: socketio
groups:
  listener: {{ users: 1, steps: [{{ connect: /, namespace: a }}, listen: a, barrier: go] }}
  speaker: {{ users: 1, steps: [{BOTH}, barrier: go, {{ emit: stall, on: b }}, wait: 50ms,
    {{ emit: say, on: a, data: "{{{{ stamp('a') }}}}" }}, {leaving}] }}"#
        );
        assert_eq!(Chatstorm::run(&scenario, &server).passes().delivery, all_delivered(1, 1));
    }
}

/// Listeners are dropped in the middle of 40 messages.
fn dropped(connecting: &str) -> String {
    format!(
        r#"protocol: socketio
drain: 2s
groups:
  listeners:
    users: {USERS}
    reconnect: {{ backoff: 400ms }}
    steps: [{connecting}, {{ listen: a, at: $.text }}, barrier: go]
  speaker:
    users: 1
    steps: [{{ connect: /, namespace: a }}, barrier: go, {{ every: 25ms, times: 40, steps: [
      {{ emit: drop, if: round == 10 }}, {{ emit: say, data: {{ text: "{{{{ stamp('a') }}}}" }} }}] }}]"#
    )
}

#[test]
fn recovery_replays_what_a_drop_took_and_only_a_server_that_has_it_passes() {
    let recovering = server(r#"{ "connectionStateRecovery": {} }"#);
    for connecting in ["{ connect: /, namespace: a }", "{ connect: /a, polling: true }", BOTH] {
        let run = Chatstorm::run(&dropped(connecting), &recovering).passes();
        assert_eq!((run.delivery, run.reconnects.recovered), (all_delivered(40, USERS), USERS));
    }
    assert!(Chatstorm::run(&dropped(BOTH), &server("{}")).fails().delivery.lost > 0);

    let volatile = "connect: /, barrier: b, wait: 100ms, { emit: type, if: user.index == 0 },
        { expect: { event: typing }, if: user.index == 1, save: { who: '$[1]' } }";
    Chatstorm::run(&users(2, volatile), &recovering).passes();
}

#[test]
fn a_urls_path_is_a_namespace_unless_the_server_listens_there() {
    let steps = |name| format!("connect: /, {{ emit: who, ack: true, check: {{ name: {name} }} }}");
    let (usual, moved) = (server("{}"), server(r#"{ "path": "/a" }"#));
    for (server, name) in [(&usual, "/a"), (&moved, "/")] {
        let target = server.url() + "/a";
        Chatstorm::scenario(&users(USERS, &steps(name))).args(["--target", &target]).passes();
        assert_eq!(server.get("/kept"), json!({ "sockets": USERS }));
    }
    Checks::of("socketio", usual.url())
        .fails("connect: /no", Handshake, "Invalid namespace")
        .hold();
}

#[test]
fn an_old_version_is_named() {
    // What Socket.IO 2 answers to a client of today.
    let server = Server::ws(
        r#"const terms = '0{"sid":"s","upgrades":[],"pingInterval":25000,"pingTimeout":5000}';
        on.connect = socket => [terms, '40'].forEach(packet => socket.send(packet));
        on.request = (request, body, response) => void response.end(`${terms.length}:${terms}2:40`)"#,
    );
    Checks::of("socketio", server.url())
        .fails("connect: /", Handshake, "Socket.IO version 2")
        .fails("{ connect: /, namespace: a }", Handshake, "Socket.IO version 2")
        .fails("{ connect: /, polling: true }", Handshake, "Socket.IO version 2")
        .hold();
    let errors = Chatstorm::run(&users(1, "connect: /?EIO=3"), &server).finish().run().errors;
    assert!(errors.of_kind(Scenario) == 1 && errors.groups[0].example.contains("EIO=3"));
}
