//! Socket.IO, Phoenix, Action Cable, SignalR and graphql-ws.

use chatstorm::result::ErrorKind::{Check, Closed, Handshake, Refused, Scenario};

use super::{Checks, USERS};
use crate::support::{Broker, Chatstorm, Server};

#[test]
fn socketio_from_polling_in_a_namespace_and_with_bytes() {
    let server = Server::node(
        "socketio.js",
        "const chat = io.of('/chat');
        chat.use((socket, next) => next(socket.handshake.auth.token == 'wrong' ? new Error('bad token') : undefined));
        chat.on('connection', socket => {
            socket.emit('hello', { by: socket.handshake.query.transport }, Buffer.from([255]));
            socket.on('join', (room, ack) => ack(room == 'secret' ? { error: 'not your room' } : (socket.join(room), { ok: true })));
            socket.on('say', (room, bytes) => Buffer.isBuffer(bytes) && socket.to(room).emit('said', { room, parts: [bytes.subarray(0, 1), bytes] }));
            socket.on('measure', (bytes, ack) => ack({ length: bytes.length, bytes }));
            socket.on('leave', () => socket.disconnect());
        })",
    );
    let connect = "connect: /, namespace: chat";
    let mut checks = Checks::of("socketio", server.url());
    for (polling, by) in [(true, "polling"), (false, "websocket")] {
        let connect = format!("{connect}, polling: {polling}");
        checks = checks
            .delivers(
                &format!(
                    r#"{{ {connect} }}, expect: '"by":"{by}"', {{ emit: join, data: {by}, ack: true }},
                    {{ emit: measure, data: AP8A, binary: base64, ack: true, check: {{ length: 3 }} }},
                    {{ listen: a, match: {{ event: said, room: {by} }} }}"#
                ),
                "2s",
                &format!(r#"{{ emit: say, args: [{by}, "ff{{{{ stamp('a') | hex }}}}"], binary: hex }}"#),
            )
            .fails(&format!("{{ {connect}, auth: {{ token: wrong }} }}"), Handshake, "bad token");
    }
    checks
        .fails("{ connect: /, namespace: nowhere }", Handshake, "Invalid namespace")
        .fails(
            &format!(
                "{{ {connect} }}, {{ emit: join, data: secret, ack: true, check: {{ ok: true }} }}"
            ),
            Check,
            "not your room",
        )
        .fails(
            &format!("{{ {connect} }}, emit: leave, expect: never"),
            Closed,
            "disconnected the socket",
        )
        .hold();
}

#[test]
fn phoenix_on_a_stand_in_that_its_own_client_accepts() {
    let server = Server::node("phoenix.js", "");
    let vendors = server.get("/client");
    let same = "protocol: phoenix\ngroups: { a: { users: 1, steps: [
        { connect: /socket, auth: { token: right, user: { id: 7, rooms: [a, b] }, authToken: a?b }, heartbeat: 1s },
        { subscribe: 'room:lobby', data: { name: ann }, check: { name: ann } },
        { emit: say, data: { text: hi } }, { expect: { event: said, text: hi } }, wait: 1.5s] } }";
    Chatstorm::run(same, &server).passes();
    assert_eq!(server.get("/").as_array().unwrap()[..4], vendors.as_array().unwrap()[..4]);

    let checks = Checks::of("phoenix", server.url());
    checks.fans_out(&["topic=room:fanout", "event=say"]);
    let joined = "{ connect: /, heartbeat: 500ms }, { subscribe: 'room:1', channel: a }";
    checks
        .delivers(joined, "4s", "{ publish: 'room:1', event: say, data: { text: STAMP } }")
        .fails("{ connect: /, auth: { token: wrong } }", Handshake, "bad token")
        .unsubscribes("heartbeat: 500ms", "'room:2'", "{ emit: say, data: { text: STAMP } }")
        .fails("connect: /, subscribe: 'room:secret'", Refused, "not your room")
        .fails("connect: /, publish: 'room:1'", Scenario, "`subscribe` first")
        .fails(
            &format!("{joined}, barrier: b, {{ emit: shout, data: {{ text: STAMP }} }}"),
            Refused,
            "muted",
        )
        .fails(
            &format!("{joined}, barrier: b, {{ emit: crash, data: {{ text: STAMP }} }}"),
            Closed,
            "phx_error",
        )
        .fails(&format!("{joined}, emit: leave, expect: never"), Closed, "1012 maintenance")
        .hold();
}

#[test]
fn actioncable_on_rails() {
    let rails = Broker::start("actioncable");
    let checks = Checks::of("actioncable", rails.url());
    checks.fans_out(&["topic=ChatChannel", "join={ room: fanout }", "event=speak"]);
    let join = |room| {
        format!(
            "connect: /, {{ subscribe: ChatChannel, data: {{ room: {room} }}, channel: a, at: $.text }}"
        )
    };
    checks
        .delivers(&join("idle"), "9.5s", "{ emit: speak, data: { text: STAMP } }")
        .fails("{ connect: /, auth: { token: wrong } }", Handshake, "unauthorized")
        .unsubscribes(
            "",
            "ChatChannel, data: { room: left }",
            "{ emit: speak, data: { text: STAMP } }",
        )
        .fails(&join("secret"), Refused, "reject_subscription")
        .fails(&format!("{}, emit: leave, expect: never", join("other")), Closed, "maintenance")
        .hold();
}

#[test]
fn signalr_on_asp_net_core() {
    let hub = Broker::start("signalr");
    let join = |room| {
        format!(
            "{{ emit: Join, data: {room}, ack: true }}, {{ listen: a, match: {{ event: said }}, at: $.text }}"
        )
    };
    let say = |room| format!("{{ emit: Say, args: [{room}, STAMP] }}");
    let who = |token| format!("{{ emit: Who, ack: true, check: {{ login: Bearer {token} }} }}");
    Checks::of("signalr", hub.url())
        .delivers(
            &format!("{{ connect: /chat, heartbeat: 500ms }}, {}", join("idle")),
            "6s",
            &say("idle"),
        )
        .delivers(
            &format!(
                "{{ connect: /chat, skip_negotiation: true, auth: {{ token: t }} }}, {}, {}",
                who("t"),
                join("b")
            ),
            "0s",
            &say("b"),
        )
        .delivers(
            &format!(
                "{{ connect: /front, auth: {{ token: t }} }}, {}, {}",
                who("handed"),
                join("c")
            ),
            "0s",
            &say("c"),
        )
        .fails("{ connect: /chat, auth: { token: wrong } }", Handshake, "401 bad token")
        .fails(&format!("connect: /chat, {}", join("secret")), Refused, "not your room")
        .fails(
            &format!("connect: /chat, {}, barrier: b, {}", join("d"), say("secret")),
            Refused,
            "not your room",
        )
        .fails(
            "connect: /chat, { emit: Join, data: '{{ text(40000) }}' }, expect: never",
            Closed,
            "maximum message size",
        )
        .hold();
}

#[test]
fn graphql_ws_on_its_own_server_whose_subscriptions_take_a_while() {
    let server = Server::node("graphql.js", "");
    let checks = Checks::of("graphql-ws", server.url());
    checks.fans_out(&[
        "topic=subscription { said }",
        "publish_to=mutation ($text: String) { say(text: $text) }",
    ]);
    let join = |room| {
        format!(
            "{{ subscribe: 'subscription ($r: String) {{ said(room: $r) }}', data: {{ r: {room} }}, channel: a, at: $.data.said }}"
        )
    };
    let say = |room| {
        format!(
            "{{ publish: 'mutation ($r: String, $t: String) {{ say(room: $r, text: $t) }}', data: {{ r: {room}, t: STAMP }} }}"
        )
    };
    checks
        .delivers(&format!("{{ connect: /, heartbeat: 1s }}, {}", join("idle")), "3s", &say("idle"))
        .fails("{ connect: /, auth: { token: wrong } }", Closed, "4403 Forbidden")
        .fails(&format!("connect: /, {}", join("secret")), Refused, "not your room")
        .unsubscribes("", r#"'subscription { said(room: "left") }'"#, &say("left"))
        .fails(&format!("connect: /, {}, disconnect", say("secret")), Refused, "not your room")
        .fails("connect: /, subscribe: 'subscription { nothing }'", Refused, "Cannot query field")
        .fails(
            &format!("connect: /, {}, barrier: b, {}", join("b"), say("secret")),
            Refused,
            "not your room",
        )
        .fails("connect: /, { publish: '{ leave }', ack: true }", Closed, "4000 maintenance")
        .hold();
    assert!(server.get("/").as_u64().unwrap() >= 3 * USERS);
}

#[test]
fn ready_may_be_a_frame_and_reconnecting_subscribes_again() {
    let server = Server::ws(
        "let hasDropped = false;
        on.message = async (socket, text) => {
            const { type, id, payload } = JSON.parse(text);
            const next = (to, data) => to.json({ id: to.stream, type: 'next', payload: { data } });
            if (type == 'connection_init') return socket.json({ type: 'connection_ack' });
            if (payload.query == 'say') return others(socket).forEach(other => other.stream && next(other, payload.variables));
            await sleep(1500);
            socket.stream = id;
            next(socket, 'live');
            if (!hasDropped) setTimeout(() => socket.terminate(), 100);
            hasDropped = true;
        }",
    );
    let scenario = r#"
        protocol: graphql-ws
        groups:
          reader:
            users: 1
            reconnect: true
            steps:
              - connect: /
              - { subscribe: said, ready: { data: live } }
              - { expect: never, optional: true, timeout: 1s }
              - publish: say
              - barrier: again
          writer:
            users: 1
            steps: [connect: /, barrier: again, { publish: say, data: { text: "{{ stamp('said') }}" } }]
    "#;
    let run = Chatstorm::run(scenario, &server).passes();
    assert_eq!((run.delivery.delivered, run.reconnects.recovered), (1, 1));
}
