//! Against npm's `socket.io`.

use chatstorm::result::{Delivery, ErrorKind};

use crate::support::{Chatstorm, Server};

fn server() -> Server {
    Server::node(
        "socketio.js",
        "io.use((socket, next) => next(socket.handshake.auth.token == 'wrong' ? new Error('bad token') : undefined));
        io.on('connection', socket => {
            socket.on('join', (room, ack) => { socket.join(room); socket.emit('joined', { room }); ack({ ok: true, id: 7 }) });
            socket.on('say', message => socket.to(message.room).emit('said', message));
            socket.on('count', (...args) => args.pop()({ count: args.length }));
            socket.on('refuse', (text, ack) => ack({ ok: false, text }));
        })",
    )
}

fn users(count: u32, steps: &str) -> String {
    format!(
        "protocol: socketio\ndrain: 1s\ngroups: {{ a: {{ users: {count}, steps: [{steps}] }} }}"
    )
}

#[test]
fn a_room_loses_nothing_through_many_heartbeats() {
    let steps = r#"
      { connect: /socket.io/, auth: { token: right } },
      { emit: join, data: lobby, ack: true, name: join, check: { ok: true }, save: { id: $.id } },
      { expect: { event: joined, room: lobby } },
      { listen: lobby, match: { event: said, id: 7 } }, barrier: go, wait: 5s,
      { every: 50ms, times: 5, steps: [{ emit: say, data: { room: lobby, id: "{{ id }}", text: "{{ stamp('lobby') }}" } }] }"#;
    let run = Chatstorm::run(&users(12, steps), &server()).passes();
    assert_eq!(
        run.delivery,
        Delivery { published: 60, expected: 660, delivered: 660, ..Delivery::default() }
    );
    assert_eq!((run.latency["join"].count, run.traffic.frames_in), (12, 660 + 24));
}

#[test]
fn args_are_several_arguments_and_data_is_one() {
    let steps = "connect: /,
      { emit: count, args: [1, 2], ack: true, check: { count: 2 } },
      { emit: count, data: [1, 2], ack: true, check: { count: 1 } },
      { emit: count, ack: true, check: { count: 0 } }";
    assert_eq!(Chatstorm::run(&users(1, steps), &server()).passes().traffic.frames_out, 3);
}

#[test]
fn a_refused_login_a_missing_ack_and_a_refusing_ack_are_named() {
    let server = server();
    for (steps, kind, words, unconfirmed) in [
        ("{ connect: /, auth: { token: wrong } }", ErrorKind::Handshake, "bad token", 0),
        (
            "connect: /, { emit: unknown, ack: true, timeout: 200ms }, barrier: b",
            ErrorKind::Timeout,
            "no acknowledgement",
            0,
        ),
        (
            r#"connect: /, { emit: refuse, data: "{{ stamp('a') }}", ack: true, check: { ok: true } }"#,
            ErrorKind::Check,
            "false",
            3,
        ),
    ] {
        let run = Chatstorm::run(&users(3, steps), &server).fails();
        assert_eq!(
            (run.errors.total, run.errors.of_kind(kind), run.delivery.unconfirmed),
            (3, 3, unconfirmed),
            "{steps}"
        );
        assert!(run.errors.groups[0].example.contains(words), "{:?}", run.errors);
    }
}

#[test]
fn a_sender_that_leaves_at_once_loses_nothing_on_a_busy_server() {
    let script = "io.on('connection', from => from.on('stall', () => block(300)).on('say', text => from.broadcast.emit('said', text)))";
    let scenario = r#"
        protocol: socketio
        drain: 2s
        groups:
          listener: { users: 1, steps: [connect: /, listen: a, barrier: go] }
          speaker: { users: 1, steps: [connect: /, barrier: go, emit: stall, wait: 50ms, { emit: say, data: "{{ stamp('a') }}" }] }
    "#;
    let run = Chatstorm::run(scenario, &Server::node("socketio.js", script)).passes();
    assert_eq!(run.delivery.delivered, 1);
}

#[test]
fn a_heartbeat_that_waits_behind_a_large_event_is_not_overdue() {
    let server = Server::ws(
        r#"on.connect = (socket) => socket.send('0{"sid":"a","pingInterval":300,"pingTimeout":300}');
        on.message = async (from, text) => {
          if (text.startsWith('40')) return from.send('40{"sid":"b"}');
          if (!text.includes('go')) return;
          await sleep(300);
          from.send(`42["big","${'x'.repeat(400_000)}"]`);
          setInterval(() => from.send('2'), 300);
        }"#,
    );
    let scenario = "protocol: socketio
groups: { a: { users: 1, steps: [connect: /, emit: go, pause_reading: 2s, expect: { event: big }] } }";
    assert_eq!(Chatstorm::run(scenario, &server).passes().traffic.frames_in, 1);
}
