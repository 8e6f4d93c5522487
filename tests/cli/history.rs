//! Going offline, catching up, and history.

use chatstorm::result::{Delivery, Fault, Run};

use crate::support::{Chatstorm, advice, in_room, rooms};

#[track_caller]
fn run(scenario: &str, script: &str, code: i32) -> Run {
    Chatstorm::run(&in_room(scenario), &rooms(script)).exits(code).run()
}

/// The talker says 2, then 5 while the three commuters' steps have them away, then 1.
fn away(steps: &str) -> String {
    format!(
        "drain: 1500ms
groups:
  talker:
    users: 1
    steps: [connect: /, barrier: in, SAY, SAY, wait: 500ms, barrier: go, wait: 500ms, {{ repeat: 5, steps: [SAY] }}, barrier: back, SAY]
  commuters: {{ users: 3, steps: [{steps}, barrier: back] }}"
    )
}

fn offline(options: &str, then: &str) -> String {
    away(&format!(
        "connect: /, JOIN, {{ listen: a, {options} }}, barrier: in, barrier: go, offline: 2s, {then}"
    ))
}

const ALL: Delivery = Delivery {
    published: 8,
    unconfirmed: 0,
    expected: 24,
    delivered: 24,
    lost: 0,
    duplicated: 0,
    reordered: 0,
    misdelivered: 0,
    altered: 0,
    diverged: 0,
    backfilled: 0,
    unaudited: 0,
};
const FETCH: &str = "{ get: /a, audit: history }";
const GO_ON: &str = "wait: 0s";

#[track_caller]
fn assert_caught_up(run: &Run) {
    assert_eq!(
        (run.delivery, run.latency["delivery"].count, run.latency["catch_up"].count),
        (ALL, 9, 3)
    );
    assert_eq!((run.reconnects.total, run.traffic.connections), (0, 7));
}

#[test]
fn history_that_is_fetched_pays_what_was_missed_and_is_timed_from_the_return() {
    let slow = "const history = chat.history; chat.history = (past) => sleep(301).then(() => history(past))";
    let caught_up = run(&offline("match: { type: message }, at: $.text", FETCH), slow, 0);
    assert_caught_up(&caught_up);
    assert!(caught_up.latency["catch_up"].min_us >= 300_000);
    assert_eq!(
        run(&offline("", FETCH), "chat.history = () => []", 1).delivery,
        Delivery { delivered: 9, lost: 15, ..ALL }
    );
    assert!(advice(&run(&offline("", GO_ON), "", 1), Fault::Lost).contains("`audit: history`"));
}

#[test]
fn history_that_the_server_sends_on_joining_must_be_declared() {
    let in_a_list =
        "chat.joined = (socket, past) => socket.json({ type: 'past', all: past.toReversed() })";
    assert_caught_up(&run(&offline("at: $.text, history: { type: past }", GO_ON), in_a_list, 0));
    assert_caught_up(&run(&offline("at: $.text, history: on_join", GO_ON), in_a_list, 0));
    let after_joined = "chat.joined = (socket, past) => { const all = [...past]; sleep(100).then(() => all.forEach(socket.json)) }";
    assert_caught_up(&run(&offline("history: on_join", "wait: 500ms"), after_joined, 0));
    let undeclared = run(&offline("", "wait: 500ms"), after_joined, 1);
    assert_eq!(undeclared.delivery, Delivery { duplicated: 6, ..ALL });
    assert!(advice(&undeclared, Fault::Duplicated).contains("on_join"));
}

#[test]
fn offline_says_no_goodbye_and_is_no_outage() {
    let script = "const codes = [], connect = on.connect;
        on.connect = (socket, request) => { connect(socket, request); socket.on('close', (code) => codes.push(code)) };
        const history = on.request; on.request = (request) => request.url == '/codes' ? codes : history(request)";
    let (server, scenario) =
        (rooms(script), offline("", FETCH).replace("users: 3,", "users: 3, reconnect: true,"));
    let run = Chatstorm::run(&in_room(&scenario), &server).passes();
    assert_eq!(server.get("/codes").as_array().unwrap()[..3], [1006; 3]);
    assert!(run.latency["outage"].max_us < 1_400_000, "{:?}", run.latency["outage"]);
}

#[test]
fn one_device_goes_offline_and_only_its_own_history_pays_it() {
    let join = |on| {
        format!(
            "{{ connect: /, as: {on} }}, {{ send: {{ type: join, room: a }}, on: {on} }}, expect: joined, {{ listen: a, on: {on} }}"
        )
    };
    let scenario = |fetches_on| {
        let then = format!(
            "{{ offline: 2s, on: phone }}, {{ get: /a, audit: history, on: {fetches_on} }}"
        );
        away(&format!("{}, {}, barrier: in, barrier: go, {then}", join("laptop"), join("phone")))
    };
    let caught_up = run(&scenario("phone"), "", 0);
    assert_eq!((caught_up.delivery.delivered, caught_up.latency["delivery"].count), (48, 33));
    // The talker's 8, and a join for each connection. The laptop does not join again.
    assert_eq!(caught_up.traffic.frames_out, 8 + 9);
    assert_eq!(run(&scenario("laptop"), "", 1).delivery.lost, 15);
}

#[test]
fn a_long_poll_is_cancelled_and_goes_on_after_the_return() {
    let script = "let waiting = 0;
        on.request = async (request, body, response) => {
            const since = +request.url.slice(1);
            while ((log.a ?? []).length <= since && !response.destroyed) await sleep(10);
            return { messages: log.a.slice(since), next: log.a.length };
        }";
    let poll = r#"background: [{ repeat: forever, steps: [{ get: "/{{ since }}", audit: true, save: { since: $.next } }] }]"#;
    let scenario = away(&format!(
        "set: {{ since: 0 }}, listen: a, {poll}, barrier: in, barrier: go, offline: 2s, wait: 300ms"
    ));
    let run = run(&scenario, script, 0);
    assert_eq!(
        (run.delivery, run.latency["delivery"].count, run.latency["catch_up"].count),
        (ALL, 9, 3)
    );
    assert!(run.latency["http"].max_us < 1_900_000, "a poll outlasted the spell offline");
}

#[test]
fn what_only_history_brings_to_a_connected_user_is_backfilled_unless_it_comes_live_after_all() {
    let scenario =
        away(&format!("connect: /, JOIN, listen: a, barrier: in, barrier: go, wait: 1s, {FETCH}"));
    let drops = "chat.deliver = (to, it) => it.n != 3 && to.json(it)";
    assert_eq!(run(&scenario, drops, 1).delivery, Delivery { backfilled: 3, ..ALL });
    run(&scenario, "chat.deliver = (to, it) => sleep(1000).then(() => to.json(it))", 0);
}

#[test]
fn what_a_user_sends_just_before_it_goes_offline_is_not_held_against_the_server() {
    let scenario = "drain: 500ms
groups:
  talker: { users: 1, steps: [connect: /, barrier: go, SAY, wait: 1200ms, SAY, offline: 100ms] }
  listener: { users: 1, steps: [connect: /, JOIN, listen: a, barrier: go] }";
    let delivery = run(scenario, "chat.gets = () => false", 1).delivery;
    assert_eq!(delivery, Delivery { published: 2, expected: 1, lost: 1, ..Delivery::default() });
}
