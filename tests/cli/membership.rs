//! Who must, may and must not get a message: joining, leaving, devices, and what `listen` can ask.

use chatstorm::result::{Delivery, Fault, Run};

use crate::support::{Chatstorm, advice, in_room, rooms};

#[track_caller]
fn run(scenario: &str, script: &str, code: i32) -> Run {
    Chatstorm::run(&in_room(scenario), &rooms(script)).exits(code).run()
}

const LEAKS: &str = "chat.gets = (to, room, from) => to != from";
const REPLAYS: &str = "chat.joined = (socket, past) => past.forEach(socket.json)";

#[test]
fn what_came_before_asking_to_join_is_a_leak_and_the_history_that_answers_it_is_not() {
    let scenario = "groups:
      talker: { users: 1, steps: [connect: /, barrier: here, { repeat: 4, steps: [SAY] }, barrier: said] }
      invited: { users: 3, steps: [connect: /, barrier: here, barrier: said, wait: 500ms, JOIN, wait: 10ms, listen: a] }
      outsiders: { users: 2, steps: [connect: /, barrier: here] }
gates: [delivery.expected == 0]";
    assert_eq!(run(scenario, REPLAYS, 0).traffic.frames_in, 15);
    assert_eq!(run(scenario, &format!("{LEAKS};{REPLAYS}"), 1).delivery.misdelivered, 4 * 5);
}

#[test]
fn a_reaction_may_listen_on_what_the_main_steps_have_joined() {
    let scenario = "groups:
      talker: { users: 1, steps: [connect: /, SAY, wait: 300ms, barrier: said, wait: 1s, SAY] }
      late: { users: 2, steps: [connect: /, barrier: said, { react: joined, steps: [listen: a] }, send: { type: join, room: a }] }";
    assert_eq!(run(scenario, REPLAYS, 0).delivery.delivered, 2);
}

#[test]
fn a_slow_server_loses_nothing_to_users_who_leave_and_may_replay_all_when_they_return() {
    let scenario = "groups:
      talkers: { users: 2, steps: [connect: /, barrier: go, { every: 50ms, times: 40, steps: [SAY] }] }
      hoppers:
        users: 6
        steps: [connect: /, barrier: go, { repeat: 3, steps: [JOIN, listen: a, wait: 100ms..400ms, unlisten: a, LEAVE, wait: 0s..300ms] }]";
    let slow = "const handle = on.message;
        on.message = (from, frame) => frame.includes('say') ? sleep(40).then(() => handle(from, frame)) : handle(from, frame);";
    assert!(run(scenario, &format!("{slow}{REPLAYS}"), 0).delivery.delivered > 20);
}

#[test]
fn a_room_that_was_left_leaks_although_the_user_joins_it_again_later() {
    let scenario = "groups:
      talker: { users: 1, steps: [connect: /, barrier: left, wait: 1200ms, { repeat: 5, steps: [SAY] }, barrier: said, barrier: back, SAY] }
      hoppers:
        users: 3
        steps: [connect: /, JOIN, listen: a, unlisten: a, LEAVE, wait: 1ms, barrier: left, barrier: said, wait: 500ms, JOIN, listen: a, barrier: back]";
    assert_eq!(run(scenario, REPLAYS, 0).delivery.delivered, 3);
    let leaky = run(scenario, LEAKS, 1);
    assert_eq!(leaky.delivery.misdelivered, 15);
    assert!(advice(&leaky, Fault::Misdelivered).contains("directly after `unlisten`"));
}

#[test]
fn a_server_may_remember_the_rooms_of_a_user_who_listens_there_again() {
    let scenario = |then: &str| {
        format!(
            "groups:
              talker: {{ users: 1, steps: [connect: /, barrier: a, SAY, barrier: b, barrier: c, wait: 1200ms, {{ repeat: 4, steps: [SAY] }}, barrier: d] }}
              returners:
                users: 2
                steps: [connect: /, listen: a, barrier: a, barrier: b, disconnect, connect: /, barrier: c, barrier: d, wait: 500ms, get: /, {then}]"
        )
    };
    let outcome = Chatstorm::run(&in_room(&scenario("listen: a")), &rooms(LEAKS)).exits(0);
    assert_eq!((outcome.run().delivery.unaudited, outcome.run().delivery.expected), (8, 2));
    assert!(
        outcome.stdout.contains("`offline`") && outcome.read("out/summary.md").contains("offline")
    );
    assert_eq!(run(&scenario("listen: b"), LEAKS, 1).delivery.misdelivered, 8);
}

const TWO_DEVICES: &str = "drain: 1s
groups:
  members:
    users: 3
    steps:
      - { connect: /laptop, as: laptop }
      - { connect: /phone, as: phone }
      - { listen: a, on: laptop }
      - { listen: a, on: phone }
      - barrier: go
      - { repeat: 4, steps: [{ SAY, on: phone }] }";

#[test]
fn each_device_is_owed_its_own_copy_and_what_the_user_sends_from_another() {
    let all = Delivery { published: 12, expected: 60, delivered: 60, ..Delivery::default() };
    assert_eq!(run(TWO_DEVICES, LEAKS, 0).delivery, all);
    let unnamed = TWO_DEVICES.replace(", as: laptop", "").replace(", on: laptop", "");
    assert_eq!(run(&unnamed, "chat.gets = () => true", 0).delivery, all);

    let faulty =
        run(TWO_DEVICES, "chat.gets = (to, room, from) => to != from && to.name == 'phone'", 1);
    assert_eq!(faulty.delivery, Delivery { delivered: 24, lost: 36, ..all });
    assert!(advice(&faulty, Fault::Lost).contains("`on: laptop`"));

    let one_listen =
        TWO_DEVICES.replace("      - { listen: a, on: phone }\n", "").replace(", on: laptop", "");
    assert!(advice(&run(&one_listen, LEAKS, 1), Fault::Duplicated).contains("with `on`"));
}

fn room(options: &str) -> String {
    format!(
        "drain: 1s\ngroups: {{ members: {{ users: 4, steps: [connect: /, JOIN, {{ listen: a, {options} }}, barrier: go, {{ repeat: 3, steps: [SAY] }}] }} }}"
    )
}

#[test]
fn with_own_the_sender_is_owed_its_message_once() {
    let all = Delivery { published: 12, expected: 48, delivered: 48, ..Delivery::default() };
    assert_eq!(run(&room("own: true"), "chat.gets = () => true", 0).delivery, all);
    let faulty = "chat.gets = () => true;
        chat.deliver = (to, it, from) => (to != from ? [it] : it.n % 2 ? [] : [it, it, it]).forEach(to.json)";
    assert_eq!(
        run(&room("own: true"), faulty, 1).delivery,
        Delivery { delivered: 42, lost: 6, duplicated: 12, ..all }
    );
    run(&room(""), faulty, 0);
}

#[test]
fn with_intact_the_text_must_arrive_as_it_was_sent_however_it_is_escaped() {
    let scenario = room("at: $.text, intact: true");
    run(
        &scenario,
        r"chat.deliver = (to, it) => to.send(JSON.stringify(it).replace('pay', '\\u0070ay'))",
        0,
    );
    let alters = "chat.deliver = (to, it) => to.json({ text: it.n < 5 ? it.text.replace('100', '999') : it.text })";
    let altered = run(&scenario, alters, 1);
    assert_eq!((altered.delivery.altered, altered.delivery.delivered), (15, 36));
    assert!(altered.faults[0].frame.as_ref().unwrap().contains("pay 999"));
}

#[test]
fn a_form_is_intact_by_its_field() {
    let scenario = r#"groups: { a: { users: 2, steps: [connect: /, { listen: a, at: $.text, intact: true }, barrier: go,
        { post: /, form: { room: a, text: "1 + 1 & {{ stamp('a') }}" } }] } }"#;
    let script = "on.request = (request, body) => all().map((to) => to.json({ text: new URLSearchParams(body).get('text') }))";
    let run = run(scenario, script, 0);
    assert!(run.delivery.delivered == 2 && !run.notes.iter().any(|note| note.contains("intact")));
}

#[test]
fn with_a_total_order_the_listeners_who_saw_another_diverged() {
    let scenario = |order: &str| {
        format!(
            "groups:
              listeners: {{ users: 5, steps: [connect: /, JOIN, {{ listen: a, order: {order} }}, barrier: go] }}
              talkers: {{ users: 2, steps: [connect: /, barrier: go, SAY] }}"
        )
    };
    let swaps = "let seen = 0; chat.deliver = (to, it) => it.n && (seen++ < 2 ? log.a.toReversed() : log.a).forEach(to.json)";
    run(&scenario("total"), "", 0);
    run(&scenario("sender"), swaps, 0);
    let delivery = run(&scenario("total"), swaps, 1).delivery;
    assert_eq!((delivery.diverged, delivery.reordered), (2, 0));
}

#[test]
fn stamps_pass_filters_for_card_numbers_and_spam() {
    let filters = r"chat.deliver = (to, it) => to.send(it.text.replace(/\d{5,}/g, '[number]').replace(/(.)\1{3,}/g, '$1'))";
    assert_eq!(run(&room(""), filters, 0).delivery.delivered, 36);
}

#[test]
fn advice_names_the_cause_that_there_is_a_sign_of() {
    for (options, script, cause) in [
        ("", "chat.deliver = (to, it) => sleep(60000).then(() => to.json(it))", "`drain`"),
        ("match: { type: chat }", "", "`match`"),
        (
            "",
            "chat.deliver = (to, it) => to.json({ text: it.text.slice(0, 30), more: 'x'.repeat(99) })",
            "cut",
        ),
        ("", "chat.deliver = (to, it) => to.send(zlib.gzipSync(it.text))", "`decode: gzip`"),
    ] {
        let run = run(&room(options), script, 1);
        let advice = advice(&run, Fault::Lost);
        assert!(advice.contains(cause) && !advice.contains("base64"), "{advice}");
    }
}

#[test]
fn what_cannot_be_checked_is_refused_with_a_mend() {
    for (protocol, step, mend) in [
        ("websocket", "{ listen: a, intact: true }", "add `at`"),
        ("websocket", "{ listen: a, history: true }", "on_join"),
        ("websocket", "{ listen: a, order: strict }", "sender"),
        ("websocket", "{ get: /, audit: past }", "history"),
        ("websocket", "watch: n", "`match`"),
        ("mqtt", "{ subscribe: $share/all/jobs, channel: jobs }", "only one of its users"),
    ] {
        let scenario = format!(
            "protocol: {protocol}\ntarget: ws://127.0.0.1:1\ngroups: {{ a: {{ users: 1, steps: [connect: /, {step}] }} }}"
        );
        let said = Chatstorm::new(["check", "s.yaml"]).scenario_file(&scenario).exits(2).stderr;
        assert!(said.contains(mend), "{said}");
    }
}

#[test]
fn a_device_that_has_left_gets_leaks_although_another_still_listens() {
    let scenario = "groups:
      talker: { users: 1, steps: [connect: /, barrier: go, wait: 1500ms, SAY, SAY] }
      member:
        users: 1
        steps: [{ connect: /, as: laptop }, { connect: /, as: phone }, { listen: a, on: laptop }, { listen: a, on: phone }, { unlisten: a, on: laptop }, barrier: go]";
    let delivery = run(scenario, LEAKS, 1).delivery;
    assert_eq!((delivery.delivered, delivery.misdelivered), (2, 2));
}

#[test]
fn what_a_user_sends_by_two_connections_has_no_common_order() {
    let scenario = "groups:
      talker: { users: 1, steps: [{ connect: /slow, as: slow }, { connect: /, as: fast }, barrier: go, { SAY, on: slow }, { SAY, on: fast }] }
      member: { users: 1, steps: [connect: /, JOIN, listen: a, barrier: go] }";
    let script =
        "chat.deliver = (to, it, from) => sleep(from.name ? 200 : 0).then(() => to.json(it))";
    assert_eq!(run(scenario, script, 0).delivery.delivered, 2);
}

#[test]
fn encoded_messages_are_judged_for_repeats_and_leaks_as_plain_ones_are() {
    let scenario = "groups:
      talker: { users: 1, steps: [connect: /, barrier: go, SAY, SAY] }
      member: { users: 1, steps: [connect: /, JOIN, { listen: a, decode: base64 }, barrier: go] }
      outsiders: { users: 3, steps: [connect: /, barrier: go] }";
    let sends = |all| {
        format!("chat.deliver = (to, it) => {{ const text = btoa(it.text); to.json({all}) }}")
    };
    run(scenario, &sends("{ text, preview: text }"), 0);
    assert_eq!(run(scenario, &sends("[{ text }, { text }]"), 1).delivery.duplicated, 2);
    assert_eq!(
        run(scenario, &format!("{LEAKS};{}", sends("{ text }")), 1).delivery.misdelivered,
        6
    );
}
