//! Servers that mistreat known messages, and the exact counts that each must give.

use chatstorm::result::{Delivery, Fault, Run};

use crate::support::{Chatstorm, Server};

/// One speaker sends 20 messages to 10 listeners, who add `options` to their `listen`.
fn room(options: &str) -> String {
    format!(
        r#"
        drain: 1500ms
        groups:
          listeners:
            users: 10
            steps:
              - connect: /
              - {{ listen: lobby, {options} }}
              - barrier: ready
          speaker:
            users: 1
            steps:
              - connect: /
              - barrier: ready
              - every: 10ms
                times: 20
                steps:
                  - send: {{ type: say, text: "a \"quoted\" {{{{ stamp('lobby') }}}}" }}
        "#
    )
}

const PERFECT: Delivery = Delivery {
    published: 20,
    unconfirmed: 0,
    expected: 200,
    delivered: 200,
    lost: 0,
    duplicated: 0,
    reordered: 0,
    misdelivered: 0,
    altered: 0,
    diverged: 0,
    backfilled: 0,
    unaudited: 0,
};

#[track_caller]
fn audit(script: &str, options: &str, expected: Delivery) -> Run {
    let faults = expected.lost + expected.duplicated + expected.reordered + expected.unconfirmed;
    let run = Chatstorm::run(&room(options), &Server::ws(script)).exits((faults > 0).into()).run();
    assert_eq!(run.delivery, expected);
    assert_eq!(run.latency.get("delivery").map_or(0, |it| it.count), expected.delivered);
    run
}

fn example(run: &Run, fault: Fault) -> String {
    let example = run.faults.iter().find(|example| example.fault == fault).unwrap();
    format!("{} {:?} {:?}", example.story, example.frame, example.mend)
}

#[test]
fn a_correct_server_loses_nothing() {
    let run = audit("", "", PERFECT);
    assert_eq!(
        (run.traffic.connections, run.traffic.frames_in, run.traffic.frames_out),
        (11, 200, 20)
    );
    let [first, each, last] =
        ["delivery_first", "delivery", "delivery_last"].map(|name| &run.latency[name]);
    assert_eq!((first.count, last.count), (20, 20));
    assert_eq!((first.min_us, last.max_us), (each.min_us, each.max_us));
    let in_timeline = run.timeline.intervals.iter().filter_map(|it| it.latency.get("delivery"));
    assert_eq!(in_timeline.map(|it| it.count).sum::<u64>(), 200);
}

#[test]
fn drops_and_repeats_are_both_counted_though_the_total_looks_right() {
    let script = "on.message = (from, text, n) => others(from).forEach((to, i) => {
        if (n % 5 != 1 || i > 2) to.send(text);
        if (n % 5 == 3 && i <= 2) to.send(text);
    })";
    let run = audit(script, "", Delivery { delivered: 188, lost: 12, duplicated: 12, ..PERFECT });
    assert_eq!((run.traffic.frames_in, run.latency["delivery_last"].count), (200, 16));
    let lost = example(&run, Fault::Lost);
    assert!(lost.contains("never reached 3 of its 10") && lost.contains("quoted"), "{lost}");
    assert!(example(&run, Fault::Duplicated).contains("`match`"));
}

#[test]
fn a_message_that_is_held_back_is_reordered_once_for_each_listener() {
    let script = "let held; on.message = (from, text, n) => {
        if (n == 4) return held = text;
        others(from).forEach(to => { to.send(text); if (n == 9) to.send(held) });
    }";
    audit(script, "", Delivery { reordered: 10, ..PERFECT });
}

#[test]
fn a_batch_is_judged_by_its_parts() {
    let batches = |frame: &str| {
        format!(
            "let batch = []; on.message = (from, text) => {{
                if (batch.push(JSON.parse(text)) == 5) {{ others(from).forEach(to => to.{frame}); batch = [] }}
            }}"
        )
    };
    let with_previews =
        batches("json({ latest: batch[4], all: batch.map(it => ({ ...it, preview: it.text })) })");
    assert_eq!(audit(&with_previews, "", PERFECT).traffic.frames_in, 40);
    audit(&with_previews, "at: '$.all[*].*'", PERFECT);
    let twice = Delivery { duplicated: 200, ..PERFECT };
    audit(&batches("json([...batch, ...batch])"), "", twice);
    audit(&batches("json([...batch, ...batch])"), "at: '$[*].text'", twice);
    let lines = batches(r"send([...batch, ...batch].map(it => JSON.stringify(it)).join('\n'))");
    audit(&lines, "match: { type: say }, at: $.text", twice);

    let newest_first = batches("json(batch.toReversed())");
    let run = audit(&newest_first, "", Delivery { reordered: 160, ..PERFECT });
    assert!(example(&run, Fault::Reordered).contains("order: none"));
    audit(&newest_first, "order: none", PERFECT);
}

#[test]
fn stamps_survive_re_escaping_and_fragments() {
    let script = "on.message = (from, text) => others(from).forEach(to => {
        const parts = JSON.stringify({ wrapped: JSON.stringify({ again: text }) }).match(/.{1,7}/g);
        parts.forEach((part, i) => { to.ping(); to.send(part, { fin: i == parts.length - 1 }) });
    })";
    assert_eq!(audit(script, "", PERFECT).traffic.frames_in, 200);
}

#[test]
fn quotes_are_repeats_unless_match_or_at_says_where_a_stamp_counts() {
    let script = "on.message = (from, text) => others(from).forEach(to => {
        to.send(text);
        to.json({ type: 'receipt', of: JSON.parse(text).text });
    })";
    audit(script, "", Delivery { duplicated: 200, ..PERFECT });
    audit(script, "match: { type: say }", PERFECT);
    audit(script, "at: $.text", PERFECT);
}

#[test]
fn encoded_payloads_need_decode_and_the_report_says_so() {
    let send =
        |how: &str| format!("on.message = (from, text) => others(from).forEach(to => {how})");
    let base64 = send("to.json({ data: Buffer.from(text).toString('base64') })");
    audit(&base64, "decode: base64", PERFECT);
    audit(&send("to.send(zlib.gzipSync(text))"), "decode: gzip, match: { type: say }", PERFECT);
    audit(
        &send("to.json({ z: zlib.gzipSync(text).toString('base64') })"),
        "decode: gzip, at: $.z",
        PERFECT,
    );
    let run = audit(&base64, "", Delivery { delivered: 0, lost: 200, ..PERFECT });
    assert!(example(&run, Fault::Lost).contains("no stamp was ever readable"));
}

#[test]
fn a_damaged_stamp_is_lost_and_not_misread() {
    let script = "on.message = (from, text, n) => others(from).forEach(to =>
        to.send(n == 7 ? text.replace(/.(.{20}\"})$/, 'w$1') : text))";
    audit(script, "", Delivery { delivered: 190, lost: 10, ..PERFECT });
}

#[test]
fn a_listener_that_the_server_drops_stays_owed() {
    let script = "on.message = (from, text, n) => {
        if (n == 15) others(from)[0].close(1011);
        others(from).forEach(to => to.send(text));
    }";
    assert_eq!(audit(script, "", Delivery { delivered: 195, lost: 5, ..PERFECT }).errors.total, 1);
}

#[test]
fn the_unseen_tail_of_a_dropped_sender_is_unconfirmed_and_an_earlier_hole_is_lost() {
    let script = "on.message = (from, text, n) => {
        if (n != 3 && n < 16) others(from).forEach(to => to.send(text));
        if (n == 19) from.close(1011);
    }";
    audit(
        script,
        "",
        Delivery { unconfirmed: 4, expected: 160, delivered: 150, lost: 10, ..PERFECT },
    );
}

#[test]
fn a_backlog_that_outlasts_the_drain_is_late_and_not_lost() {
    let script = "on.message = (from, text, n) =>
        setTimeout(() => others(from).forEach(to => to.send(text)), (n + 1) * 1000)";
    let with_usual_drain = room("").replace("drain: 1500ms", "drain: 5s");
    let run = Chatstorm::run(&with_usual_drain, &Server::ws(script)).passes();
    assert!(run.delivery == PERFECT && run.latency["delivery"].max_us > 19_900_000);
}

#[test]
fn refused_posts_are_errors_and_unconfirmed_and_nothing_is_lost() {
    let script = "let n = 0; on.request = (request, body, response) => {
        if (n++ < 4) { response.statusCode = 429; return {} }
        if (n <= 10) return { ok: false };
        all().forEach(to => to.send(body));
        return { ok: true };
    }";
    let post = r#"{ post: /say, body: "{{ stamp('lobby') }}", check: { ok: true } }"#;
    let scenario = room("").replace("send: {", &format!("{post} #"));
    let run = Chatstorm::run(&scenario, &Server::ws(script)).fails();
    assert_eq!(
        run.delivery,
        Delivery { unconfirmed: 10, expected: 100, delivered: 100, ..PERFECT }
    );
    let errors: Vec<_> =
        run.errors.groups.iter().map(|it| (it.kind.to_string(), it.code, it.count)).collect();
    assert_eq!(errors, [("status".into(), Some(429), 4), ("check".into(), None, 6)]);
}

const TWO_ROOMS: &str = r#"
    groups:
      members:
        users: 6
        steps:
          - connect: "/?room={{ user.index % 2 }}"
          - listen: "{{ user.index % 2 }}"
          - barrier: ready
          - repeat: 5
            steps:
              - send: "{{ stamp(user.index % 2) }}"
              - send: "{{ stamp(user.index % 2, kind='typing') }}"
"#;

#[test]
fn a_stamp_in_another_room_is_a_leak_and_ones_own_is_an_echo() {
    let rooms = "on.connect = (socket, request) => socket.room = request.url;";
    let tight = "on.message = (from, text) => all().filter(to => to.room == from.room).forEach(to => to.send(text))";
    let counts = Delivery { published: 30, expected: 60, delivered: 60, ..Delivery::default() };
    let run = Chatstorm::run(TWO_ROOMS, &Server::ws(&format!("{rooms}{tight}"))).passes();
    assert_eq!(
        (run.delivery, run.kinds["typing"], run.latency["echo"].count),
        (counts, counts, 60)
    );

    let run = Chatstorm::run(TWO_ROOMS, &Server::ws("")).fails();
    assert_eq!(run.delivery, Delivery { misdelivered: 90, ..counts });
    assert!(example(&run, Fault::Misdelivered).contains("was not listening"));
}

#[test]
fn history_is_ignored_and_what_comes_well_after_unlisten_is_a_leak() {
    let script = "const history = [];
        on.connect = socket => history.forEach(text => socket.send(text));
        on.message = (from, text) => { history.push(text); others(from).forEach(to => to.send(text)) }";
    let scenario = r#"
        groups:
          speaker:
            users: 1
            steps:
              - connect: /
              - send: "history {{ stamp('a') }}"
              - barrier: said
              - barrier: listening
              - send: "owed {{ stamp('a') }}"
              - barrier: sent
              - barrier: left
              - wait: 1100ms
              - repeat: 3
                steps: [send: "leak {{ stamp('a') }}"]
          latecomer:
            users: 1
            steps:
              - barrier: said
              - connect: /
              - expect: history
              - listen: [a, b]
              - barrier: listening
              - barrier: sent
              - unlisten: a
              - barrier: left
    "#;
    let run = Chatstorm::run(scenario, &Server::ws(script)).fails();
    assert_eq!(
        run.delivery,
        Delivery {
            published: 5,
            expected: 1,
            delivered: 1,
            misdelivered: 3,
            ..Delivery::default()
        }
    );
}

#[test]
fn disconnect_waits_for_what_is_owed_and_is_owed_nothing_newer() {
    let script = "on.message = (from, text) => setTimeout(() => others(from).forEach(to => to.send(text)), 300)";
    let scenario = r#"
        groups:
          speaker:
            users: 1
            steps: [connect: /, barrier: a, send: "{{ stamp('r') }}", barrier: b, barrier: c, send: "{{ stamp('r') }}"]
          leavers:
            users: 3
            steps: [connect: /, listen: r, barrier: a, barrier: b, disconnect, barrier: c]
    "#;
    let run = Chatstorm::run(scenario, &Server::ws(script)).passes();
    assert_eq!(
        run.delivery,
        Delivery { published: 2, expected: 3, delivered: 3, ..Delivery::default() }
    );
}

#[test]
fn a_round_ignores_the_stamps_of_the_one_before_whatever_the_seed() {
    let script = "const history = [];
        on.message = (from, text, n) => {
            others(from).forEach(to => { to.send(text); if (n >= 20) to.send(history[n - 20]) });
            history.push(text);
        }";
    let outcome = Chatstorm::run(&room(""), &Server::ws(script))
        .args(["--rounds", "2", "--seed", "1"])
        .exits(0);
    let rounds: Vec<_> =
        outcome.results().runs.iter().map(|run| (run.round, run.delivery)).collect();
    assert_eq!(rounds, [(0, PERFECT), (1, PERFECT)]);
}

#[test]
fn a_run_in_which_nobody_listened_does_not_pass() {
    let scenario = r#"groups: { a: { users: 1, steps: [connect: /, send: "{{ stamp('r') }}"] } }"#;
    for gates in ["", "gates: [delivery.lost == 0, errors.total == 0]"] {
        let run = Chatstorm::run(&format!("{scenario}\n{gates}"), &Server::ws("")).fails();
        assert_eq!((run.delivery.published, run.delivery.expected), (1, 0));
    }
}

#[test]
fn the_bundled_broadcast_scenario_measures_a_relay() {
    let server = Server::ws("");
    let arguments = [
        "run",
        "broadcast",
        "--out",
        "out",
        "--target",
        &server.url(),
        "--set",
        "messages=10",
        "--set",
        "speakers=2",
    ];
    let run = Chatstorm::new(arguments).finish().run();
    assert_eq!(run.delivery, Delivery { expected: 4020, delivered: 4020, ..PERFECT });
}

#[test]
fn what_comes_while_disconnect_waits_is_no_leak() {
    let script =
        "on.message = (from, text, n) => n > 0 && others(from).forEach(to => to.send(text))";
    let scenario = r#"
        drain: 1500ms
        groups:
          speaker: { users: 1, steps: [connect: /, barrier: a, send: "{{ stamp('r') }}", barrier: b, { every: 100ms, times: 15, steps: [send: "{{ stamp('r') }}"] }] }
          leaver: { users: 1, steps: [connect: /, listen: r, barrier: a, barrier: b, disconnect] }
    "#;
    let delivery = Chatstorm::run(scenario, &Server::ws(script)).fails().delivery;
    assert_eq!((delivery.lost, delivery.misdelivered), (1, 0));
}

#[test]
fn listening_twice_with_different_matches_counts_both() {
    let scenario = r#"
        groups:
          a:
            users: 2
            steps:
              - connect: /
              - { listen: r, match: { type: message } }
              - { listen: r, match: { type: typing } }
              - barrier: go
              - for_each: [message, typing]
                steps: [send: { type: "{{ item }}", text: "{{ stamp('r') }}" }]
    "#;
    assert_eq!(Chatstorm::run(scenario, &Server::ws("")).passes().delivery.delivered, 4);
}
