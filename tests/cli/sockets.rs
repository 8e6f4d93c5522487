//! Connections, and waiting for frames.

use chatstorm::result::{ErrorKind, Run};

use crate::support::{Chatstorm, Server};

fn users(count: u32, steps: &str) -> String {
    format!("groups: {{ a: {{ users: {count}, steps: [{steps}] }} }}")
}

#[track_caller]
fn only_error(run: &Run) -> (ErrorKind, Option<u16>, u64, &str) {
    let [group] = &run.errors.groups[..] else { panic!("{:?}", run.errors) };
    (group.kind, group.code, group.count, &group.example)
}

#[test]
fn expects_take_frames_that_came_earlier_in_any_order_and_each_only_once() {
    let server = Server::ws(
        "on.connect = to => { to.send('B'); for (let i = 0; i < 3000; i++) to.send('noise'); to.send('A') }",
    );
    Chatstorm::run(&users(3, "connect: /, expect: A, expect: B"), &server).passes();
    let run =
        Chatstorm::run(&users(3, "connect: /, expect: A, { expect: A, timeout: 200ms }"), &server)
            .fails();
    assert_eq!(
        only_error(&run),
        (
            ErrorKind::Timeout,
            None,
            3,
            "no frame matched \"A\" within 200 ms; the last that came, newest first: noise | noise | noise"
        )
    );
}

#[test]
fn a_frame_that_never_comes_is_one_timeout_and_the_barrier_still_releases() {
    let server = Server::ws("on.connect = to => { if (to.number % 2) to.send('hello') }");
    let steps = "connect: /, { expect: hello, timeout: 1s }, barrier: go, { expect: more, timeout: 10ms, optional: true }, send: done";
    let run = Chatstorm::run(&users(10, steps), &server).fails();
    assert_eq!((only_error(&run).2, run.traffic.frames_out), (5, 5));
}

#[test]
fn a_close_that_was_not_asked_for_is_one_error_with_its_code_and_reason() {
    let server =
        Server::ws("on.connect = to => setTimeout(() => to.close(1011, 'overloaded'), 50)");
    let steps = "connect: /, { expect: never }, { repeat: 5, steps: [send: hi] }";
    let run = Chatstorm::run(&users(10, steps), &server).fails();
    let words = "the server closed the connection with 1011 overloaded";
    assert_eq!(
        (only_error(&run), run.traffic.connections),
        ((ErrorKind::Closed, Some(1011), 10, words), 10)
    );
    Chatstorm::run(&users(10, "{ connect: /, may_close: true }, wait: 1s"), &server).passes();
}

#[test]
fn a_server_that_pings_and_resets_during_teardown_changes_nothing() {
    let server = Server::ws(
        "on.connect = to => { to._socket.removeAllListeners('data'); to._socket.on('data', () => {
            for (let i = 0; i < 20; i++) to.ping();
            to._socket.resetAndDestroy();
        }) }",
    );
    assert_eq!(
        Chatstorm::run(&users(5, "connect: /, listen: a"), &server).passes().traffic.connections,
        5
    );
}

#[test]
fn the_server_may_choose_any_subprotocol_that_was_offered_and_no_other() {
    let choosing =
        |name: &str| Server::ws(&format!("sockets.options.handleProtocols = () => '{name}'"));
    for offer in ["subprotocols: [a, b]", "headers: { Sec-WebSocket-Protocol: 'a, b' }"] {
        Chatstorm::run(&users(1, &format!("{{ connect: /, {offer} }}")), &choosing("b")).passes();
    }
    let run =
        Chatstorm::run(&users(1, "{ connect: /, subprotocols: [a, b] }"), &choosing("c")).fails();
    assert!(
        matches!(only_error(&run), (ErrorKind::Handshake, _, 1, words) if words.contains("`c`"))
    );
}

#[test]
fn a_refused_upgrade_is_a_failure_with_its_status() {
    let server = Server::ws(
        "sockets.options.verifyClient = (info, done) => done(false, 401, 'who are you')",
    );
    let run = Chatstorm::run(&users(2, "connect: /"), &server).fails();
    assert!(
        matches!(only_error(&run), (ErrorKind::Handshake, Some(401), 2, words) if words.contains("who are you"))
    );
}

#[test]
fn a_frame_may_be_large_up_to_its_limit() {
    let server = Server::ws("on.message = (from, text) => from.send(text + text + 'end')");
    let steps = |options| {
        format!(r#"{{ connect: /, {options} }}, send: "{{{{ text('3MB') }}}}", expect: end"#)
    };
    assert_eq!(Chatstorm::run(&users(1, &steps("")), &server).passes().traffic.bytes_in, 6_000_003);
    let run = Chatstorm::run(&users(1, &steps("max_frame: 1MiB")), &server).fails();
    assert!(
        matches!(only_error(&run), (ErrorKind::Protocol, _, 1, words) if words.contains("max_frame"))
    );
}

#[test]
fn a_second_connection_has_its_own_frames() {
    let server = Server::ws(
        "on.connect = (to, request) => to.path = request.url; on.message = from => from.send(from.path)",
    );
    let steps = "connect: /one, { connect: /two, as: b }, { send: x, on: b }, { expect: /two, on: b }, disconnect: b, send: x, expect: /one";
    assert_eq!(Chatstorm::run(&users(2, steps), &server).passes().traffic.connections, 4);
}

#[test]
fn a_sender_that_closes_at_once_with_frames_unread_loses_none_of_its_own() {
    let server = Server::ws(
        "let got = 0; on.message = from => { got++; from.send('x'.repeat(5000)) }; on.request = () => got",
    );
    Chatstorm::run(&users(3, "connect: /, { repeat: 500, steps: [send: hi] }"), &server).passes();
    assert_eq!(server.get("/"), 1500);
}

#[test]
fn a_failed_round_takes_its_connection_with_it_and_the_next_round_connects() {
    let steps = "{ repeat: 5, steps: [connect: /, send: hi, { expect: hi, name: echo, timeout: 1s }, disconnect] }";
    for first in ["0", "from.close(1011)"] {
        let server =
            Server::ws(&format!("on.message = (from, text, n) => n ? from.send(text) : {first}"));
        let run = Chatstorm::run(&users(1, steps), &server).fails();
        assert_eq!((run.errors.total, run.traffic.connections, run.traffic.frames_in), (1, 5, 4));
    }
}

#[test]
fn loops_end_quietly_with_a_connection_that_was_allowed_or_asked_to_close() {
    let closing = Server::ws("on.message = from => from.close(1011)");
    let sending = "{ repeat: 1000, steps: [send: hi, wait: 10ms] }";
    let waiting =
        "send: hi, { repeat: forever, until: false, steps: [{ expect: end, optional: true }] }";
    for steps in [sending, waiting] {
        let run = Chatstorm::run(
            &users(2, &format!("{{ connect: /, may_close: true }}, {steps}")),
            &closing,
        )
        .passes();
        assert!(run.traffic.frames_out < 1000);
    }
    let steps = "connect: /, background: [{ repeat: forever, steps: [expect: ping] }], wait: 100ms, disconnect, wait: 100ms";
    Chatstorm::run(&users(2, steps), &Server::ws("")).passes();
}

#[test]
fn frames_are_kept_for_later_expects_and_dropping_some_is_not_the_servers_fault() {
    let flood = |frames| {
        Server::ws(&format!(
            "on.connect = to => {{ for (let n = 0; n < {frames}; n++) to.send(`m ${{n}} ${{'x'.repeat(200)}}`); to.send('end') }}"
        ))
    };
    let steps = r#"connect: /, expect: end, { repeat: 1500, steps: [{ expect: "m {{ round }} ", timeout: 1ms }] }"#;
    Chatstorm::run(&users(1, steps), &flood(1500)).passes();
    assert!(
        Chatstorm::run(&users(1, steps), &flood(4500))
            .exits(3)
            .run()
            .errors
            .of_kind(ErrorKind::Generator)
            > 0
    );
}
