//! Users who come back after a drop.

use chatstorm::result::{Delivery, Reconnects};

use crate::support::{Chatstorm, Server};

const RESUMING: &str = r#"
    params: { last: -1 }
    drain: 2s
    groups:
      listeners:
        users: 5
        reconnect: { backoff: 50ms..200ms }
        steps:
          - connect: "/?after={{ last }}"
          - { react: { type: message }, save: { last: $.id } }
          - expect: hello
          - listen: a
          - barrier: go
      speaker:
        users: 1
        steps: [barrier: go, { every: 50ms, times: 50, steps: [{ post: /, body: "{{ stamp('a') }}" }] }]
"#;

/// Drops everyone at the tenth post, and refuses them until the thirtieth, a second later.
fn failing_over(replays: bool) -> Server {
    Server::ws(&format!(
        "const log = [];
        sockets.options.verifyClient = () => log.length < 10 || log.length >= 30;
        on.connect = (to, request) => {{
            to.send('hello');
            if ({replays}) log.slice(+request.url.split('=')[1] + 1).forEach(to.json);
        }};
        on.request = (request, text) => {{
            const id = log.push({{ type: 'message', id: log.length, text }}) - 1;
            all().forEach(to => id == 9 ? to.close(1012) : to.json(log[id]));
            return {{}};
        }}"
    ))
}

#[test]
fn what_the_server_replays_after_a_resume_is_late_and_not_lost() {
    let run = Chatstorm::run(RESUMING, &failing_over(true)).passes();
    assert_eq!(
        run.delivery,
        Delivery { published: 50, expected: 250, delivered: 250, ..Delivery::default() }
    );
    let Reconnects { drops, recovered, failed_attempts, .. } = run.reconnects;
    assert!((drops, recovered) == (5, 5) && failed_attempts >= 5, "{:?}", run.reconnects);
    assert_eq!((run.latency["recovery"].count, run.latency["outage"].count), (5, 6));
    assert!(run.latency["outage"].p50_us >= 900_000);
}

#[test]
fn what_is_not_replayed_is_lost_and_the_outage_still_shows() {
    let run = Chatstorm::run(RESUMING, &failing_over(false)).fails();
    assert!(run.errors.total == 0 && run.delivery.lost >= 5 * 21, "{:?}", run.delivery);
    assert!(run.latency["outage"].p50_us >= 500_000);
}

#[test]
fn a_user_carries_on_where_it_was_and_giving_up_is_one_error() {
    let server = Server::ws(
        "const seen = []; let connections = 0; on.request = () => seen;
        sockets.options.verifyClient = () => ++connections <= 2;
        on.message = (from, text) => { seen.push(text); if (text == '1' || text == '3') from.close(1012) }",
    );
    let scenario = r#"
        groups:
          a:
            users: 1
            reconnect: { backoff: 10ms, attempts: 3 }
            steps: [connect: /, { repeat: 9, steps: [send: "{{ round }}", wait: 400ms] }]
    "#;
    let run = Chatstorm::run(scenario, &server).fails();
    assert_eq!(server.get("/"), serde_json::json!(["0", "1", "2", "3"]));
    assert_eq!(
        run.reconnects,
        Reconnects { total: 5, drops: 2, failed_attempts: 3, recovered: 1, gave_up: 1 }
    );
    assert!(
        run.errors.total == 1 && run.errors.groups[0].example.contains("gave up after 3"),
        "{:?}",
        run.errors
    );
}

#[test]
fn a_server_that_dies_for_good_fails_though_users_are_still_trying() {
    let scenario = "drain: 300ms\ngroups: { a: { users: 4, reconnect: true, steps: [connect: /, barrier: b, send: x, wait: 500ms] } }";
    let server = Server::ws("on.message = (from, text, n) => n == 3 && process.exit()");
    let run = Chatstorm::run(scenario, &server).fails();
    assert_eq!((run.errors.total, run.reconnects.gave_up), (4, 4));
}

#[test]
fn a_drop_during_set_up_or_an_acknowledgement_is_one_clean_reconnect() {
    let clean = Reconnects { total: 1, drops: 1, recovered: 1, ..Reconnects::default() };
    let user = |steps| {
        format!("groups: {{ a: {{ users: 1, reconnect: true, steps: [connect: /, {steps}] }} }}")
    };
    let server =
        Server::ws("on.message = (from, text, n) => n ? from.send(text) : from.close(1012)");
    assert_eq!(
        Chatstorm::run(&user("send: join, expect: join, listen: a"), &server).passes().reconnects,
        clean
    );

    let script = "let n = 0; io.on('connection', socket => socket.on('ask', ack => n++ ? ack() : socket.conn.close()))";
    let scenario = format!(
        "protocol: socketio\n{}",
        user("{ emit: ask, ack: true }, { emit: ask, ack: true, name: second }")
    );
    let run = Chatstorm::run(&scenario, &Server::node("socketio.js", script)).passes();
    assert_eq!((run.reconnects, run.latency["second"].count), (clean, 1));
}
