//! Actions, included files, and the steps that check and record.

use chatstorm::result::ErrorKind;
use serde_json::json;

use crate::support::{Chatstorm, Server, rooms};

/// Keeps each request, for `GET /seen`.
pub const LOG: &str = "
    const seen = [];
    on.request = (request, body, response) => {
        if (request.url == '/seen') return seen;
        seen.push([request.url, request.headers.authorization, body].filter(Boolean).join(' '));
        if (request.url.startsWith('/bad')) response.statusCode = 403;
        return { token: `t${seen.length}`, why: 'no entry', name: 'alice', n: -999 };
    };";

const ROOM_ACTIONS: &str = r#"
actions:
  connect: [connect: "/{{ args.name }}"]
  join: [send: { type: join, room: "{{ args.room }}" }, expect: { type: joined }]
  leave: [send: { type: leave, room: "{{ args.room }}" }, expect: { type: left }]
  listen: [listen: "{{ args.room }}"]
  say: [wait: 300ms, send: { type: say, room: a, text: "{{ args.text }}", size: "{{ args.text | length }}" }]
  enter:
    - { do: connect, args: { name: "{{ args.name }}" } }
    - { do: join, args: { room: "{{ ['a', user.id][0] }}" } }
    - { do: listen, args: { room: a } }
"#;

fn in_rooms(groups: &str, server: &Server) -> Chatstorm {
    let scenario = format!("include: rooms.yaml\ndrain: 1s\ngroups:{groups}");
    Chatstorm::run(&scenario, server).file("rooms.yaml", ROOM_ACTIONS)
}

#[track_caller]
fn refusal(scenario: &str, included: &str) -> String {
    let scenario = format!("target: http://127.0.0.1:1\ninclude: api.yaml\n{scenario}");
    let check = Chatstorm::new(["check", "s.yaml"]).file("s.yaml", scenario);
    check.file("api.yaml", included).exits(2).stderr
}

#[test]
fn an_action_sees_its_own_args_and_the_including_file_wins() {
    let server = Server::ws(LOG);
    let included = r#"
params: { greeting: hello, mark: "?", line: "{{ greeting }}{{ mark }}" }
headers: { Authorization: "Bearer {{ token }}" }
actions:
  login: [{ post: /login, save: { token: $.token } }]
  inner: [get: "/replaced"]
  outer:
    - { do: inner, args: { n: "{{ args.n + 1 }}" } }
    - get: "/outer/{{ args.n }}/{{ line }}""#;
    let scenario = r#"
        include: api.yaml
        params: { sign: "-", mark: "{{ sign }}" }
        actions:
          inner: [get: "/inner/{{ args.n }}"]
        groups:
          a:
            users: 1
            steps:
              - do: login
              - { do: outer, args: { n: "{{ user.id + 5 }}" }, name: both }
              - { if: user.id == 1, steps: [get: /never, get: /never] }
              - { do: missing, if: "'missing' in actions" }"#;
    let run = Chatstorm::run(scenario, &server).file("api.yaml", included).passes();
    let seen = json!(["/login", "/inner/6 Bearer t1", "/outer/5/hello- Bearer t1"]);
    assert_eq!((server.get("/seen"), run.latency["both"].count), (seen, 1));
}

#[test]
fn each_device_keeps_what_it_saved() {
    let server = Server::ws(LOG);
    let scenario = r#"
        headers: { Authorization: "{{ token }}" }
        actions:
          login: [{ post: /login, save: { token: $.token } }]
          ask: [get: /ask]
        groups:
          a:
            users: 1
            steps:
              - { do: login, on: laptop }
              - { do: login, on: phone }
              - { do: ask, on: laptop }
              - do: ask
              - do: login
              - { do: ask, on: laptop }"#;
    Chatstorm::run(scenario, &server).passes();
    let seen = json!(["/login", "/login t1", "/ask t1", "/ask t2", "/login t2", "/ask t5"]);
    assert_eq!(server.get("/seen"), seen);
}

const TWO_DEVICES: &str = r#"
  pair:
    users: 3
    steps:
      - { do: enter, args: { name: laptop }, on: laptop }
      - { do: enter, args: { name: phone }, on: phone }
      - barrier: ready
      - { do: say, args: { text: "hi {{ stamp('a') }}" }, on: laptop }"#;

#[test]
fn a_stamp_in_args_is_made_once_and_owed_to_each_device() {
    let run = in_rooms(TWO_DEVICES, &rooms("")).passes();
    assert_eq!((run.delivery.published, run.delivery.delivered), (3, 15));

    let forgets_phones = rooms("chat.gets = (to, room, from) => to != from && to.name != 'phone'");
    assert_eq!(in_rooms(TWO_DEVICES, &forgets_phones).fails().delivery.lost, 9);
}

#[test]
fn a_kept_stamp_can_be_signed_and_is_unconfirmed_if_its_request_fails() {
    let server = Server::ws(
        "on.request = (request, body, response) => {
            if (request.headers['x-length'] != body.length || request.url == '/bad') response.statusCode = 403;
            else all().forEach((socket) => socket.send(body));
            return {};
        }",
    );
    let scenario = r#"
        groups:
          readers: { users: 2, steps: [connect: /, listen: a, barrier: ready] }
          writer:
            users: 1
            steps:
              - barrier: ready
              - for_each: [/say, /bad, /say]
                steps:
                  - set: { body: "{{ stamp('a') }}" }
                  - { post: "{{ item }}", headers: { X-Length: "{{ body | length }}" }, body: "{{ body }}" }"#;
    let audit = Chatstorm::run(scenario, &server).fails().delivery;
    assert_eq!((audit.published, audit.unconfirmed, audit.delivered, audit.lost), (3, 1, 4, 0));
}

#[test]
fn each_stamp_of_a_call_is_made_where_it_is_sent_and_an_unsent_one_is_owed_to_nobody() {
    let scenario = r#"
        actions:
          two: [send: "{{ args.first }}", wait: 10ms, send: "{{ args.second }}"]
          maybe: [set: { coded: "{{ args.text | b64encode }}" }, { send: "{{ coded }}", if: round % 2 == 0 }]
        groups:
          reader: { users: 1, steps: [connect: /, { listen: a, decode: base64 }, listen: b, barrier: ready] }
          writer:
            users: 1
            steps:
              - connect: /
              - barrier: ready
              - { do: two, args: { second: "{{ stamp('b') }}", first: "{{ stamp('b') }}" } }
              - { repeat: 6, steps: [{ do: maybe, args: { text: "{{ stamp('a') }}" } }] }"#;
    let audit = Chatstorm::run(scenario, &Server::ws("")).passes().delivery;
    assert_eq!((audit.expected, audit.delivered, audit.unconfirmed), (5, 5, 0));
}

#[test]
fn a_long_loop_of_calls_keeps_no_earlier_args() {
    let scenario = r#"
        actions: { say: [send: "{{ args.to }} {{ args.text }}"] }
        groups:
          a: { users: 1, steps: [connect: /, { repeat: 40000, steps: [{ do: say, args: { to: a, text: "{{ stamp('a') }}" } }] }] }
        gates: [delivery.expected == 0]"#;
    assert_eq!(Chatstorm::run(scenario, &Server::ws("")).passes().traffic.frames_out, 40_000);
}

#[test]
fn a_secret_that_is_passed_in_args_stays_out_of_the_result() {
    let scenario = r#"
        params: { one: lemon-meringue, two: apple-crumble }
        actions:
          login: [{ post: /, json: { password: "{{ args.p }}", proof: "{{ 'x' | hmac(args.k) }}" } }]
        groups: { a: { users: 1, steps: [{ do: login, args: { p: "{{ one }}", k: "{{ two }}" } }] } }"#;
    let stored = Chatstorm::run(scenario, &Server::ws("")).exits(0).read("out/result.json");
    assert!(!stored.contains("meringue") && !stored.contains("crumble"));
}

#[test]
fn coming_back_repeats_only_the_joining_part_of_a_named_action_and_only_for_its_device() {
    let scenario = r#"
        actions:
          live:
            - get: "/ticket/{{ args.name }}"
            - connect: /
            - background: [get: /beside]
            - { get: "/join/{{ args.name }}", save: { name: $.name } }
            - set: { name: "{{ name | list | first }}" }
            - assert: name == 'a'
            - listen: a
            - wait: 300ms
            - get: /after
        groups:
          a:
            users: 1
            steps:
              - { do: live, args: { name: laptop }, on: laptop, name: live }
              - { do: live, args: { name: phone }, on: phone, name: live }
              - { offline: 10ms, on: phone }"#;
    let server = Server::ws(LOG);
    let run = Chatstorm::run(scenario, &server).passes();
    let seen = server.get("/seen").to_string();
    let times =
        ["/join/laptop", "/join/phone", "/beside", "/after"].map(|it| seen.matches(it).count());
    assert_eq!((times, run.latency["live"].count), ([1, 2, 2, 2], 2), "{seen}");
}

#[test]
fn an_action_reacts_once_for_each_of_its_args() {
    let scenario = r#"
        actions: { answer: [{ react: ping, steps: [get: "/{{ args.to }}"] }] }
        groups:
          a:
            users: 1
            steps: [connect: /, { for_each: [a, b, a], steps: [{ do: answer, args: { to: "{{ item }}" } }] }, send: go, expect: ping]"#;
    let server = Server::ws("on.message = (socket) => socket.send('ping')");
    assert_eq!(Chatstorm::run(scenario, &server).passes().traffic.requests, 2);
}

#[test]
fn the_default_way_back_goes_through_actions_and_skips_a_room_that_was_left() {
    let groups = r#"
  travellers:
    users: 2
    steps:
      - { do: enter, args: { name: "n{{ user.id }}" } }
      - { do: join, args: { room: "b{{ user.id }}" } }
      - { do: listen, args: { room: "b{{ user.id }}" } }
      - unlisten: a
      - { do: leave, args: { room: a } }
      - offline: 1200ms
      - barrier: back
  speaker:
    users: 1
    steps:
      - { do: enter, args: { name: speaker } }
      - barrier: back
      - send: { type: say, room: a, text: "{{ stamp('a') }}" }
      - send: { type: say, room: b0, text: "{{ stamp('b0') }}" }"#;
    let audit = in_rooms(groups, &rooms("")).passes().delivery;
    assert_eq!((audit.expected, audit.delivered, audit.misdelivered), (1, 1, 0));
}

#[test]
fn a_long_poll_in_connect_runs_once_and_ends_at_disconnect() {
    let scenario = r#"
        actions:
          connect: [background: [get: /first, wait: 600ms, get: /second]]
        groups:
          a: { users: 1, steps: [do: connect, do: connect, wait: 200ms, disconnect, do: connect, wait: 2s] }"#;
    let server = Server::ws(LOG);
    Chatstorm::run(scenario, &server).passes();
    assert_eq!(server.get("/seen"), json!(["/first", "/first", "/second"]));
}

#[test]
fn a_bump_on_an_action_is_withdrawn_if_any_of_its_steps_fails() {
    let server = Server::ws(
        "let n = 0;
        on.request = (request, body, response) => {
            if (request.url == '/bad') response.statusCode = 403;
            if (request.url == '/add') { n++; all().forEach((it) => it.json({ events: [{ n }, { other: 1 }], n })) }
            return {};
        }",
    );
    let scenario = r#"
        actions:
          add: [get: /csrf, post: "{{ args.path }}"]
        groups:
          a:
            users: 1
            steps:
              - connect: /
              - { watch: adds, at: "$.{{ ['n', user.id][0] }}" }
              - for_each: [/add, /bad, /add]
                steps: [{ do: add, args: { path: "{{ item }}" }, bump: adds }]
          b: { users: 1, steps: [connect: /, { watch: others, count: "$.events[?@.none]" }] }"#;
    let adds = Chatstorm::run(scenario, &server).fails().counters["adds"];
    assert_eq!((adds.sent, adds.unconfirmed, adds.behind, adds.ahead), (2, 1, 0, 0));
}

#[test]
fn count_takes_each_event_of_a_batch() {
    let server = Server::ws(
        "on.message = (socket, text, n) => n == 2 && all().forEach((it) => it.json({ events: [{ like: 1 }, { like: 1 }, {}, { like: 1 }] }))",
    );
    let scenario = r#"
        groups:
          watcher: { users: 1, steps: [connect: /, { watch: likes, count: "$.events[?@.like]" }, barrier: ready] }
          fan: { users: 1, steps: [connect: /, barrier: ready, { repeat: 3, steps: [{ send: like, bump: likes }] }] }"#;
    assert_eq!(Chatstorm::run(scenario, &server).passes().latency["likes"].count, 3);
}

#[test]
fn a_false_assert_shows_what_it_compared_but_no_secret() {
    let scenario = r#"
        groups:
          a:
            users: 2
            steps:
              - { get: /, save: { name: $.name, n: $.n, token: $.why } }
              - { assert: n < 0 }
              - record: { size: "{{ user.id * 2.5 }}" }
              - { assert: "name == 'bob' or n | abs == 5 or token == 'x'", message: "user {{ user.id < 9 }}" }
        gates: [recorded.size.sum == 2.5, recorded.size.count == 2]"#;
    let run = Chatstorm::run(scenario, &Server::ws(LOG)).fails();
    let [error] = &run.errors.groups[..] else { panic!("{:?}", run.errors) };
    assert_eq!((error.kind, error.count), (ErrorKind::Check, 2));
    assert_eq!(
        error.example,
        r#"user true: `name` is "alice", `n | abs` is 999, `token` is "***""#
    );
    assert_eq!(Vec::from_iter(run.gates.iter().take(2).map(|it| it.holds)), [Some(true); 2]);
}

#[test]
fn a_refusal_is_one_error_and_a_timeout_quotes_what_came() {
    let server = Server::ws(
        "on.connect = (socket) => socket.json({ type: 'welcome', access_token: 'Zq81xKp02mNv77' });
        on.message = (socket) => socket.json({ type: 'error', why: 'room is full' })",
    );
    let scenario = "
        groups:
          refused: { users: 1, steps: [{ connect: /, fail_on: { type: error } }, send: join, { expect: joined, timeout: 30s }] }
          puzzled: { users: 1, steps: [connect: /, { expect: { type: hello }, timeout: 500ms }] }";
    let run = Chatstorm::run(scenario, &server).fails();
    let example = |kind| &run.errors.groups.iter().find(|it| it.kind == kind).unwrap().example;
    assert_eq!(run.errors.total, 2);
    assert!(example(ErrorKind::Refused).contains("room is full"));
    let timeout = example(ErrorKind::Timeout);
    assert!(
        timeout.contains(r#"first: {"type":"welcome""#) && !timeout.contains("Zq81"),
        "{timeout}"
    );
}

#[test]
fn mistakes_are_refused_by_file_and_line() {
    let group = |steps: &str| format!("groups: {{ a: {{ users: 1, steps: [{steps}] }} }}");
    let stamp = r#"args: { text: "{{ stamp('a') }}" }"#;
    let waits = r#"connect: /, set: { s: "{{ stamp('a') }}" }, wait: 1s, send: "{{ s }}""#;
    for (steps, included, expected) in [
        ("do: logn", "actions: { login: [get: /] }", "s.yaml:3:38: unknown action `logn`"),
        (
            "do: a",
            "actions:\n  a: [do: b]\n  b: [do: a]",
            "api.yaml:3:11: the action `a` calls itself",
        ),
        (
            "do: a",
            "actions:\n  a: [get: '/{{ args.id }}']",
            "api.yaml:2:12: unknown field of `args` `id`",
        ),
        ("get: /", "headers: { A: '{{ tokn }}' }", "api.yaml:1:15: unknown name `tokn`"),
        ("get: /", "include: s.yaml", "api.yaml:1:10: s.yaml includes itself"),
        ("get: /", "include: gone.yaml", "api.yaml:1:10: there is no file gone.yaml"),
        ("get: /", "gates: [http.p99 < 1s]", "`gates` has no effect in an included file"),
        ("get: /", "actions: [", "api.yaml:"),
        (&format!("{{ do: a, {stamp} }}"), "actions: { a: [get: /] }", "would never be sent"),
        (waits, "params: {}", "is sent after a: wait"),
    ] {
        let stderr = refusal(&group(steps), included);
        assert!(stderr.contains(expected), "{stderr}");
    }
}

#[test]
fn actions_that_double_at_each_level_are_refused() {
    let levels = (0..40).map(|n| format!("  a{n}: [do: a{0}, do: a{0}]\n", n + 1));
    let included = format!("actions:\n{}  a40: []", String::from_iter(levels));
    let stderr = refusal("groups: { a: { users: 1, steps: [do: a0] } }", &included);
    assert!(stderr.contains("over 100,000 steps"), "{stderr}");
}
