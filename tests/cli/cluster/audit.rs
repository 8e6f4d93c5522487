//! Four workers must count what one process counts.

use chatstorm::result::{Delivery, Fault, Run};

use super::lab::{HUB, Lab};

/// Runs it in one process and on four workers, each against a fresh server.
#[track_caller]
fn both_ways(scenario: &str, script: &str, code: i32) -> Run {
    let lab = Lab::new(4);
    let server = lab.server(script);
    let alone = lab.alone(scenario).exits(code).run();
    drop(server);
    let _server = lab.server(script);
    let spread = lab.run(lab.coordinator(scenario), code).run();

    let counts = |run: &Run| {
        let mut samples =
            Vec::from_iter(run.latency.iter().map(|(name, it)| (name.clone(), it.count)));
        let mut faults =
            Vec::from_iter(run.faults.iter().map(|it| format!("{:?} {}", it.fault, it.of)));
        samples.sort();
        faults.sort();
        let audits = (run.delivery, run.kinds.clone(), run.counters.clone());
        (
            audits,
            samples,
            faults,
            run.errors.total,
            run.users,
            run.traffic.frames_in,
            run.reconnects,
        )
    };
    assert_eq!(counts(&spread), counts(&alone));
    assert_eq!(spread.workers.iter().map(|it| it.users).sum::<u64>(), alone.users);
    spread
}

/// `socket.user` is its id, and `to(room)` the room's sockets.
const ROOMS: &str = "on.connect = (socket, request) => socket.user = +request.url.slice(1);
    const to = (room, but) => all().filter((it) => it.user % 3 == room && it.user != but);";

#[test]
fn every_fault_is_counted_as_on_one_machine() {
    let scenario = r#"
        drain: 1500ms
        groups:
          members:
            users: 15
            steps:
              - connect: /{{ user.id }}
              - listen: room{{ user.id % 3 }}
              - { watch: said, at: $.total }
              - barrier: ready
              - every: 30ms
                times: 20
                steps:
                  - post: /
                    json: { from: "{{ user.id }}", n: "{{ round }}", text: "{{ stamp('room' ~ user.id % 3) }}" }
                    bump: said
        "#;
    let script = "let total = 1000, held = {};
        const joined = on.connect;
        on.connect = (socket, request) => { joined(socket, request); socket.json({ total }) };
        on.request = (request, body, response) => {
          const { from, n, text } = JSON.parse(body);
          // Refused: 13 goes to nobody, and 15 reaches one listener all the same.
          if (n == 13 || n == 15) {
            if (n == 15) to(from % 3, from).find((it) => it.user == (from + 3) % 15).send(text);
            response.statusCode = 429;
            return {};
          }
          for (const socket of to(from % 3, from)) {
            if (n == 4 && socket.user < 6) { held[from] = text; continue; }
            if (!(n == 19 && socket.user == 7) && n != 2) socket.send(text);
            if (n == 6 && socket.user < 6) socket.send(held[from]);
            if (n == 8 && socket.user > 11) socket.send(text);
          }
          if (n == 9) all().find((it) => it.user == (from + 1) % 15).send(text);
          total++;
          all().filter((it) => it.user != 5 || total < 1270).forEach((it) => it.json({ total }));
          return {};
        };";
    let run = both_ways(scenario, &format!("{ROOMS}{script}"), 1);
    let expected = Delivery {
        published: 300,
        unconfirmed: 15,
        expected: 285 * 4,
        delivered: 285 * 4 - 109,
        lost: 15 * 4 + 15 * 3 + 4,
        duplicated: 12,
        reordered: 24,
        misdelivered: 15,
        ..Delivery::default()
    };
    assert_eq!(run.delivery, expected);
    let said = run.counters["said"];
    assert_eq!(
        (said.from, said.sent, said.unconfirmed, said.behind, said.ahead),
        (1000, 270, 30, 1, 0)
    );
    let first_lost = &run.traces.lost[0];
    assert_eq!((first_lost.missing, first_lost.audience, first_lost.receivers.len()), (4, 4, 4));
    assert!(first_lost.channel.starts_with("room"));
    let example = |fault| run.faults.iter().find(|it| it.fault == fault).unwrap();
    assert!(example(Fault::Lost).story.contains("never reached 4 of its 4"));
    assert!(example(Fault::Duplicated).frame.is_some());
}

#[test]
fn only_what_no_machine_saw_of_a_dropped_connection_is_unconfirmed() {
    let scenario = r#"
        drain: 1s
        groups:
          speaker:
            users: 1
            steps:
              - connect: /0
              - barrier: ready
              - { repeat: 10, steps: [send: "{{ stamp('lobby') }}"] }
              - wait: 1s
          listeners: { users: 3, steps: [connect: /1, listen: lobby, barrier: ready] }
        "#;
    let script = "on.message = (from, text, n) => {
        if (n < 6 && n != 2) others(from).forEach((it) => it.send(text));
        if (n == 9) from.terminate();
    }";
    let audit = both_ways(scenario, script, 1).delivery;
    assert_eq!((audit.unconfirmed, audit.expected, audit.lost), (4, 18, 3));
}

#[test]
fn users_are_owed_what_is_sent_while_they_listen_and_wait_for_it_before_they_go() {
    let scenario = r#"
        groups:
          speakers:
            users: 2
            steps:
              - connect: /
              - { repeat: 3, steps: [send: "{{ stamp('lobby') }}"] }
              - barrier: history
              - barrier: joined
              - { repeat: 5, steps: [send: "{{ stamp('lobby') }} {{ stamp('lobby', kind='typing') }}"] }
              - barrier: said
              - barrier: gone
              - send: "{{ stamp('lobby') }}"
          visitors:
            users: 5
            steps: [connect: /visit, barrier: history, listen: lobby, barrier: joined, barrier: said, disconnect, barrier: gone]
        "#;
    let script = "on.connect = (socket, request) => socket.visits = request.url == '/visit';
        on.message = (from, text) => sleep(600).then(() => all().filter((it) => it.visits).forEach((it) => it.send(text)))";
    let lab = Lab::new(4);
    let _server = lab.server(script);
    let run = lab.run(lab.coordinator(scenario), 0).run();
    let counts = |it: Delivery| (it.published, it.expected, it.delivered);
    assert_eq!([run.delivery, run.kinds["typing"]].map(counts), [(18, 50, 50), (10, 50, 50)]);
}

#[test]
fn users_who_come_and_go_in_a_busy_room_lose_nothing_and_a_quiet_one_is_no_outage() {
    let scenario = r#"
        groups:
          speakers:
            users: 4
            reconnect: {}
            steps:
              - connect: /
              - listen: lobby
              - barrier: ready
              - { every: 10ms, for: 2s, steps: [send: "{{ stamp('lobby') }}"] }
              - wait: 3s
              - send: "{{ stamp('lobby') }}"
          visitors:
            arrive: 40/s
            for: 2s
            steps: [connect: /, listen: lobby, wait: 10ms..300ms, disconnect]
        "#;
    let lab = Lab::new(4);
    let _server = lab.server("");
    let run = lab.run(lab.coordinator(scenario), 0).run();
    assert_eq!((run.users, run.delivery.published), (84, 804));
    assert!(run.delivery.delivered > 804 * 3, "{:?}", run.delivery);
    assert!(run.latency["outage"].max_us < 2_900_000);
}

#[test]
fn rows_indices_arrivals_params_and_shared_values_are_those_of_one_machine() {
    let scenario = r#"
        params: { nonce: "{{ now_ms() }}", word: none }
        variants: { one: { word: one }, two: { word: two } }
        groups:
          first:
            users: 7
            data: users.csv
            steps:
              - { barrier: met, share: { names: "{{ row.name }}" } }
              - post: /
                json: ["{{ word }}", "{{ nonce }}", "{{ user.index }}", "{{ row.name }}", "{{ shared.names | join }}"]
          second:
            arrive: 13/s
            for: 1s
            steps:
              - { post: /, json: ["{{ word }}", "{{ nonce }}", "{{ user.index }}", "{{ user.id }}", "{{ env.API_TOKEN }}"] }
        "#;
    let lab = Lab::new(3);
    let _server = lab.server(
        "const got = []; on.request = (request, body) => body ? got.push(JSON.parse(body)) : got",
    );
    let coordinator = lab.coordinator(scenario).file("users.csv", "name\na\nb\nc\nd\ne\nf\ng\n");
    let outcome = lab.run(coordinator.env("API_TOKEN", "hunter2"), 0);
    assert!(!outcome.read("out/result.json").contains("hunter2"));

    let (mut got, mut expected) = (
        Vec::from_iter(lab.ask_server().as_array().unwrap().iter().map(|it| it.to_string())),
        Vec::new(),
    );
    for run in outcome.results().runs {
        let (word, nonce) = (&run.params["word"], &run.params["nonce"]);
        expected.extend(
            (0..)
                .zip('a'..='g')
                .map(|(index, name)| format!(r#"[{word},{nonce},{index},"{name}","abcdefg"]"#)),
        );
        expected.extend(
            (0..13).map(|index| format!(r#"[{word},{nonce},{index},{},"hunter2"]"#, index + 7)),
        );
        assert_eq!(Vec::from_iter(run.workers.iter().map(|it| it.users)), [7, 7, 6]);
    }
    got.sort();
    expected.sort();
    assert_eq!((got.len(), got), (40, expected));
}

#[test]
fn ten_times_the_messages_on_a_channel_take_less_than_ten_times_of_redis() {
    let lab = Lab::new(2);
    let _server = lab.server("");
    let per_second = |interval: &str| {
        let scenario = format!(
            r#"groups: {{ pair: {{ users: 2, steps: [connect: /, listen: a, barrier: b,
                {{ every: {interval}, for: 3s, steps: [send: "{{{{ stamp('a') }}}}"] }}] }} }}"#
        );
        lab.hub.shell(&format!("redis-cli -h {HUB} config resetstat"));
        let run = lab.run(lab.coordinator(&scenario), 0).run();
        let statistics = lab.hub.shell(&format!("redis-cli -h {HUB} info stats"));
        let bytes = statistics.split_once("total_net_output_bytes:").unwrap().1;
        let bytes: u64 = bytes.split_once('\r').unwrap().0.parse().unwrap();
        (bytes * 1_000_000 / run.duration_us, run)
    };
    let [(few, _), (many, run)] = ["10ms", "1ms"].map(per_second);
    println!("{few} and {many} bytes a second");
    assert!(many < 7 * few);
    assert_eq!((run.delivery.delivered, run.latency["delivery"].count), (6000, 6000));
    assert!((5000..7000).contains(&run.latency["delivery_last"].count));
    assert!(run.notes.iter().any(|note| note.contains("of the 6,000 messages")), "{:?}", run.notes);
}

#[test]
fn devices_history_and_what_listen_asks_for_hold_across_workers() {
    let scenario = r#"
        drain: 2s
        groups:
          members:
            users: 6
            steps:
              - { connect: "/{{ user.id }}", as: laptop }
              - { connect: "/{{ user.id + 10 }}", as: phone }
              - { listen: a, on: laptop, at: $.text, intact: true, own: true, order: total }
              - { listen: a, on: phone, at: $.text }
              - { watch: "typing_{{ user.id % 2 }}", match: { typing: "{{ user.id % 2 }}" }, on: laptop }
              - barrier: ready
              - { send: { typing: "{{ user.id % 2 }}" }, bump: "typing_{{ user.id % 2 }}", on: laptop }
              - { if: user.id == 5, offline: 2s, on: phone }
              - { if: user.id < 4, wait: 700ms }
              - { if: user.id < 4, send: { text: "pay 100 {{ stamp('a') }}" }, on: laptop }
              - barrier: said
              - { get: /, audit: history, on: phone }
        "#;
    let script = "const log = [];
        on.request = () => log;
        on.message = (from, frame) => {
          const message = JSON.parse(frame);
          if (!message.text) return others(from).forEach((to) => to.json(message));
          if (log.push(message) < 4) return;
          for (const to of all()) {
            const its = to.user == 0 ? [log[1], log[0], log[2], log[3]] : to.user == 12 ? log.slice(1) : log;
            its.forEach((it) => to.json({ text: to.user == 1 ? it.text.replace('100', '999') : it.text }));
          }
        };";
    let run = both_ways(scenario, &format!("{ROOMS}{script}"), 1);
    let all = Delivery { published: 4, expected: 48, delivered: 48, ..Delivery::default() };
    assert_eq!(run.delivery, Delivery { altered: 4, diverged: 1, backfilled: 1, ..all });
    assert_eq!(["catch_up", "typing", "typing_0"].map(|it| run.latency[it].count), [1, 12, 6]);
}

#[test]
fn a_loss_just_after_a_join_is_seen_whichever_worker_sent_it() {
    let scenario = r#"
        drain: 500ms
        groups:
          talkers: { users: 4, steps: [connect: /0, { every: 10ms, for: 3s, steps: [send: "{{ stamp('a') }}"] }] }
          visitors: { arrive: 20/s, for: 2s, steps: [connect: /1, listen: a, wait: 2ms, send: listening, wait: 500ms, disconnect] }
        "#;
    // A talker's second message after that was surely sent after it.
    let script = "on.message = (from, text) => {
        if (text == 'listening') return from.had = new Set();
        for (const to of all().filter((it) => it.user == 1)) {
          if (to.had?.has(from) && !to.isCheated) to.isCheated = true; else to.send(text);
          to.had?.add(from);
        }
    }";
    let lab = Lab::new(4);
    let _server = lab.server(&format!("{ROOMS}{script}"));
    let lost = lab.run(lab.coordinator(scenario), 1).run().delivery.lost;
    // On a busy machine the server may fall behind, and then drops a stamp from before the join.
    assert!((34..=40).contains(&lost), "{lost}");
}
