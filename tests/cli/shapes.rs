//! Stages, `warmup`, and gates that stop a run.

use chatstorm::result::Verdict;

use crate::support::{Chatstorm, Server};

#[test]
fn stages_bring_their_number_of_users_over_their_time() {
    let scenario = "
        groups:
          a:
            arrive: 0/s
            spacing: poisson
            stages: [{ ramp: 400ms, to: 100/s }, { spike: 100ms, to: 500/s }, hold: 300ms]
            steps: [get: /]
          b: { users: 2, stages: [{ ramp: 200ms, to: 5 }], steps: [get: /, barrier: all] }
    ";
    let run = Chatstorm::run(scenario, &Server::ws("")).args(["--seed", "1"]).passes();
    assert_eq!((run.users, run.traffic.requests), (105, 105));
    assert!(run.duration_us > 700_000);
}

#[test]
fn warmup_is_in_the_timeline_and_the_counts_and_in_no_percentile() {
    let scenario = "
        warmup: 2s
        groups:
          early: { users: 3, steps: [{ get: /bad, name: early }] }
          cold: { users: 4, steps: [{ get: /, name: item }] }
          late: { users: 5, steps: [wait: 2200ms, { get: /, name: item }] }
    ";
    let server = Server::ws(
        "on.request = (request, _, response) => { if (request.url == '/bad') response.statusCode = 500; return {}; }",
    );
    let run = Chatstorm::run(scenario, &server).fails();
    let drawn: u64 =
        run.timeline.intervals.iter().filter_map(|it| Some(it.latency.get("item")?.count)).sum();
    assert_eq!((run.latency["item"].count, drawn, run.errors.total), (5, 9, 3));

    let all_warmup = "
        warmup: 1h
        groups: { a: { users: 1, steps: [get: /] } }
    ";
    assert!(
        Chatstorm::run(all_warmup, &server).exits(3).stdout.contains("within the warmup of 1 h")
    );
}

#[test]
fn a_gate_stops_the_run_and_the_later_rounds() {
    let scenario = "
        groups: { a: { arrive: 100/s, for: 60s, steps: [get: /] } }
        stop_unless: [http.p99 < 1h, errors.total < 10]
    ";
    let server =
        Server::ws("on.request = (_, __, response) => { response.statusCode = 503; return {}; }");
    let outcome = Chatstorm::run(scenario, &server).args(["--rounds", "3"]).exits(1);
    let run = outcome.run();
    assert!(run.users < 3000 && run.verdict == Verdict::Fail);
    assert_eq!(run.stopped_by.unwrap().rule, "errors.total < 10");
    assert!(outcome.stdout.contains("which stopped the run after"));
}

#[test]
fn loss_stops_a_run_and_what_was_in_flight_is_not_lost() {
    let scenario = r#"
        drain: 2s
        groups:
          a:
            users: 2
            steps:
              - connect: /
              - listen: room
              - barrier: ready
              - { every: 20ms, for: 60s, steps: [send: "{{ stamp('room') }}"] }
        stop_unless: delivery.lost == 0
    "#;
    let server = Server::ws(
        "on.message = (socket, text, n) => n != 5 && setTimeout(() => others(socket).forEach((it) => it.send(text)), 100)",
    );
    let run = Chatstorm::run(scenario, &server).fails();
    assert_eq!((run.delivery.lost, run.stopped_by.is_some()), (1, true));
}

#[test]
fn a_gate_that_stops_a_run_does_not_loosen_the_defaults() {
    let scenario = "
        groups: { a: { users: 1, steps: [{ get: /, status: 404 }] } }
        stop_unless: errors.total < 10
    ";
    let run = Chatstorm::run(scenario, &Server::ws("")).fails();
    let outcomes: Vec<_> = run.gates.iter().map(|gate| (&*gate.rule, gate.holds)).collect();
    assert_eq!(outcomes, [("errors.total < 10", Some(true)), ("errors.total == 0", Some(false))]);
}

#[test]
fn bad_shapes_are_refused_with_their_mend() {
    for (group, top, mend) in [
        ("users: 5, stages: [{ ramp: 1s, to: 2 }]", "", "for a load that falls, use `arrive`"),
        ("arrive: 5/s, stages: [{ ramp: 1s, to: 20 }]", "", "a rate, such as 500/s"),
        ("arrive: 5/s, stages: [ramp: 1s]", "", "`to` is missing"),
        ("arrive: 5/s, stages: [{ hold: 1s, to: 9/s }]", "", "cannot go together"),
        ("arrive: 5/s, for: 1s, stages: [hold: 1s]", "", "cannot go together"),
        ("stages: [hold: 1s]", "", "add `arrive: 0/s`"),
        ("users: 5, spacing: poisson", "", "add `ramp`"),
        ("users: 5, ramp: 1s, spacing: poison", "", "did you mean `poisson`"),
        ("users: 5", "stop_unless: generator.cpu < 1s", "move it to `gates`"),
    ] {
        let scenario = format!(
            "target: ws://127.0.0.1\ngroups: {{ a: {{ {group}, steps: [get: /] }} }}\n{top}"
        );
        let stderr = Chatstorm::new(["check", "s.yaml"]).scenario_file(&scenario).exits(2).stderr;
        assert!(stderr.contains(mend), "{stderr}");
    }
}
