//! Workers hear of each other late. A correct server must never be charged for that.

use std::time::Duration;

use super::lab::Lab;

/// It greets with the total, which starts at 1000 and counts each message.
const COUNTING: &str = "let total = 1000;
    on.connect = (socket) => socket.json({ total });
    on.message = () => { total++; all().forEach((it) => it.json({ total })) }";

#[test]
fn a_counter_starts_from_its_greeting_however_soon_or_late_it_is_watched() {
    let soon = "groups: { a: { users: 3, ramp: 3s, steps: [connect: /, { watch: n, at: $.total }, expect: total, { send: x, bump: n }] } }";
    let late = "
        groups:
          watchers: { users: 2, steps: [connect: /, expect: total, barrier: b, wait: 1s, { watch: n, at: $.total }] }
          bumper: { users: 1, steps: [connect: /, barrier: b, { every: 200ms, times: 8, steps: [{ send: x, bump: n }] }] }";
    let lab = Lab::new(3);
    for (scenario, sent) in [(soon, 3), (late, 8)] {
        let _server = lab.server(COUNTING);
        let counter = lab.run(lab.coordinator(scenario), 0).run().counters["n"];
        assert_eq!((counter.from, counter.sent), (1000, sent));
    }
}

#[test]
fn a_watcher_that_watches_again_is_judged_on_what_it_saw() {
    let scenario = "
        drain: 60ms
        groups:
          bumper: { users: 1, steps: [connect: /, { send: x, bump: n }, expect: '1001', barrier: b] }
          watchers:
            users: 2
            steps:
              - barrier: b
              - { repeat: 3, steps: [connect: /, { watch: n, at: $.total, from: 1000 }, expect: total, disconnect] }";
    let lab = Lab::new(3);
    let _server = lab.server(COUNTING);
    assert_eq!(lab.run(lab.coordinator(scenario), 0).run().counters["n"].watchers, 6);
}

#[test]
fn a_frame_that_repeats_a_stamp_delivers_it_once_and_a_refused_one_stops_no_run() {
    let scenario = r#"
        drain: 400ms
        stop_unless: [delivery.lost == 0]
        gates: [errors.total == 60, delivery.unconfirmed == 60]
        groups:
          members:
            users: 3
            steps:
              - connect: /
              - listen: a
              - barrier: b
              - { every: 100ms, times: 20, steps: [send: "{{ stamp('a') }}", { post: /, json: ["{{ stamp('a') }}"] }] }"#;
    let lab = Lab::new(3);
    let _server = lab.server(
        "on.message = (from, text) => others(from).forEach((it) => it.send(text.repeat(50)));
         on.request = (request, body, response) => response.statusCode = 429",
    );
    assert_eq!(lab.run(lab.coordinator(scenario), 0).run().delivery.delivered, 120);
}

#[test]
fn what_ends_within_the_warmup_stays_out_of_every_latency() {
    let scenario = r#"
        warmup: 3s
        groups:
          members:
            users: 3
            steps:
              - connect: /
              - listen: a
              - { watch: n, at: $.total }
              - barrier: b
              - { every: 10ms, for: 3500ms, steps: [{ send: "{{ stamp('a') }}", bump: n }] }"#;
    let lab = Lab::new(3);
    let _server = lab.server(
        "let total = 0; on.message = (from, text) => { total++; all().forEach((it) => it.json({ total, text })) }",
    );
    let run = lab.run(lab.coordinator(scenario), 0).run();
    // Two listeners and three watchers for each message, give or take the edge of an interval.
    let [each, last, counted] = ["delivery", "delivery_last", "n"].map(|it| run.latency[it].count);
    assert!(last.abs_diff(each / 2) <= 40 + each / 20, "{each} {last}");
    assert!((counted / 3).abs_diff(each / 2) <= 40 + each / 20, "{each} {counted}");
}

#[test]
fn a_pause_of_redis_is_no_leak_and_no_latency() {
    let scenario = r#"
        protocol: phoenix
        drain: 10s
        groups:
          leavers:
            users: 2
            steps: [connect: /, subscribe: a, barrier: ready, get: /told, wait: 1500ms, unsubscribe: a]
          speaker:
            users: 1
            steps:
              - connect: /
              - subscribe: say
              - barrier: ready
              - { every: 50ms, for: 7s, steps: [{ emit: say, data: { text: "{{ stamp('a') }}" } }] }
          meeters: { users: 2, steps: [barrier: ready, wait: 1500ms, barrier: late, { get: /, name: met }] }
          visitors:
            users: 2
            steps:
              - barrier: ready
              - { every: 1s, times: 5, steps: [{ get: /, name: visit }, connect: /, listen: b, disconnect] }"#;
    let lab = Lab::new(3);
    let _server = lab.server(
        "let told = false;
         on.request = (request) => told ||= request.url == '/told';
         on.message = (from, text) => {
           const [join, ref, topic, event, payload] = JSON.parse(text);
           if (topic == 'a') from.isIn = event == 'phx_join';
           if (event == 'say') all().filter((it) => it.isIn).forEach((it) => it.json([null, null, 'a', event, payload]));
           from.json([join, ref, topic, 'phx_reply', { status: 'ok', response: {} }]);
         }",
    );
    let (workers, coordinator) = (lab.workers(), lab.coordinator(scenario).start());
    lab.pause_redis_when_told(Duration::from_secs(5));
    let run = coordinator.finish().exited(0).run();
    workers.into_iter().for_each(|worker| _ = worker.finish().exited(0));
    // Were the pause charged to the server, each would hold most of it.
    assert!(
        ["met", "visit"].iter().all(|it| run.latency[*it].max_us < 2_500_000),
        "{:?}",
        run.latency
    );
}

#[test]
fn the_server_s_own_time_is_never_excused_as_a_wait_for_other_workers() {
    let overlapping = "groups: { a: { users: 4, steps: [{ connect: /, as: side }, { listen: a, on: side }, connect: /,
        { timed: visit, steps: [send: \"{{ stamp('b') }}\", disconnect: side, expect: done] }] } }
gates: [delivery.expected == 0]";
    let unanswered = "protocol: signalr\ngroups: { a: { users: 4, steps: [connect: /, { timed: visit, steps: [emit: say, disconnect] }] } }";
    let lab = Lab::new(2);
    let _server = lab.server(
        r"on.request = () => ({ connectionToken: 't', negotiateVersion: 1, availableTransports: [{ transport: 'WebSockets', transferFormats: ['Text'] }] });
          on.message = async (from, text) => {
            if (text.includes('protocol')) return from.send('{}\x1e');
            await sleep(400);
            const id = /invocationId.:.(\w+)/.exec(text)?.[1];
            from.send(id ? JSON.stringify({ type: 3, invocationId: id }) + '\x1e' : 'done');
          }",
    );
    for scenario in [overlapping, unanswered] {
        let visits = &lab.run(lab.coordinator(scenario), 0).run().latency["visit"];
        assert!(visits.count == 4 && visits.min_us >= 395_000, "{visits:?}");
    }
}
