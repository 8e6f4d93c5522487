//! Flow: loops, choices, side flows, barriers and variants.

use serde_json::{Value, json};

use crate::support::{Chatstorm, Server};

/// Keeps each frame, and gives them all over HTTP.
fn recorder(more: &str) -> Server {
    Server::ws(&format!(
        "const seen = []; on.message = (from, text) => seen.push(text); on.request = () => seen; {more}"
    ))
}

fn sorted(seen: Value) -> Vec<String> {
    let mut seen: Vec<String> = serde_json::from_value(seen).unwrap();
    seen.sort();
    seen
}

#[test]
fn loops_conditions_and_saved_values_run_in_order() {
    let server = recorder("");
    let scenario = r#"
        params: { loud: false, n: 0 }
        groups:
          a:
            users: 1
            steps:
              - connect: /
              - repeat: 2
                steps:
                  - for_each: [x, y]
                    steps:
                      - { send: "{{ round }}{{ item }}", if: "round == 0 or item == 'y'" }
              - { send: never, if: "{{ loud }}" }
              - repeat: forever
                until: "{{ n == 3 }}"
                steps: [set: { n: "{{ n + 1 }}" }]
              - pick: [{ weight: 0, steps: [send: never] }, { steps: [send: { n: "{{ n }}" }] }]
              - mark: done
    "#;
    let run = Chatstorm::run(scenario, &server).passes();
    assert_eq!(server.get("/"), json!(["0x", "0y", "1y", r#"{"n":3}"#]));
    assert_eq!(run.timeline.marks[0].text, "done");
}

#[test]
fn a_failure_ends_only_its_round_inside_a_loop_and_all_steps_outside() {
    let server = recorder("");
    let scenario = r#"
        groups:
          a:
            users: 1
            steps:
              - connect: /
              - repeat: 3
                steps: [{ expect: x, timeout: 10ms, if: round == 1 }, send: "{{ round }}"]
              - { expect: x, timeout: 10ms }
              - send: never
    "#;
    assert_eq!(Chatstorm::run(scenario, &server).fails().errors.total, 2);
    assert_eq!(server.get("/"), json!(["0", "2"]));
}

#[test]
fn react_answers_every_frame_and_background_shares_values_without_holding_the_run() {
    let server =
        recorder("on.connect = to => [1, 2, 3].forEach(id => to.json({ type: 'ping', id }))");
    let scenario = r#"
        groups:
          a:
            users: 2
            steps:
              - connect: /
              - react: { type: ping }
                save: { id: $.id }
                steps: [wait: 5ms, send: "pong {{ id }}"]
              - background: [{ repeat: forever, steps: [set: { beat: "{{ round }}" }, wait: 10ms] }]
              - repeat: forever
                until: "beat | default(0) > 20 and id | default(0) == 3"
                steps: [wait: 20ms]
              - wait: 100ms
    "#;
    Chatstorm::run(scenario, &server).passes();
    assert_eq!(
        sorted(server.get("/")),
        ["pong 1", "pong 1", "pong 2", "pong 2", "pong 3", "pong 3"]
    );
}

#[test]
fn react_sees_a_greeting_that_comes_with_the_handshake() {
    let server = recorder(
        "sockets.on('headers', (_, request) => request.socket.cork());
        on.connect = (to, request) => { to.send('hello'); request.socket.uncork() }",
    );
    let scenario =
        "groups: { a: { users: 50, steps: [connect: /, { react: hello, steps: [send: hi] }] } }";
    Chatstorm::run(scenario, &server).passes();
    assert_eq!(sorted(server.get("/")), ["hi"; 50]);
}

#[test]
fn users_share_values_at_a_barrier_in_order_of_id() {
    let server = recorder("");
    let scenario = r#"
        groups:
          hosts: { users: 3, steps: [wait: 0s..100ms, { barrier: go, share: { id: "{{ user.id * 10 }}" } }] }
          guests: { users: 2, steps: [connect: /, barrier: go, send: "{{ user.index }} {{ user.id }} {{ shared.id }}"] }
    "#;
    Chatstorm::run(scenario, &server).passes();
    assert_eq!(sorted(server.get("/")), ["0 3 [0,10,20]", "1 4 [0,10,20]"]);
}

#[test]
fn the_same_seed_makes_the_same_choices_on_any_number_of_threads() {
    let scenario = r#"groups: { a: { users: 5, steps: [connect: /, send: "{{ user.id }} {{ random(1000000) }}"] } }"#;
    let draws = |seed, threads| {
        let server = recorder("");
        let arguments =
            ["run", "s.yaml", "--target", &server.url(), "--seed", seed, "--threads", threads];
        Chatstorm::new(arguments).scenario_file(scenario).exits(0);
        sorted(server.get("/"))
    };
    assert_eq!(draws("1", "1"), draws("1", "3"));
    assert_ne!(draws("1", "1"), draws("2", "1"));
}

#[test]
fn variants_are_gated_against_each_other_at_each_value_of_a_sweep() {
    let server = recorder("");
    let scenario = r#"
        params: { users: 1, times: 1 }
        variants: { few: {}, many: { times: 4 } }
        groups:
          a: { users: "{{ users }}", steps: [connect: /, { repeat: "{{ times }}", steps: [send: x] }] }
        gates:
          - many.traffic.frames_out - few.traffic.frames_out == {{ users * 3 }}
    "#;
    let results =
        Chatstorm::run(scenario, &server).args(["--sweep", "users=2,5"]).exits(0).results();
    let sent: Vec<_> =
        results.runs.iter().map(|run| (run.variant.as_str(), run.traffic.frames_out)).collect();
    assert_eq!(sent, [("few", 2), ("many", 8), ("few", 5), ("many", 20)]);
    assert_eq!(results.gates.iter().map(|gate| gate.holds).collect::<Vec<_>>(), [Some(true); 2]);

    let results = Chatstorm::run(scenario, &server).args(["--variant", "few"]).exits(0).results();
    assert_eq!((results.runs.len(), results.gates[0].holds), (1, None));
    Chatstorm::run(scenario, &server).args(["--set", "times=2"]).exits(1);
}

#[test]
fn exec_needs_consent_has_no_shell_and_marks_the_timeline() {
    let server = recorder("");
    let scenario = "groups: { a: { users: 1, steps: [get: /, exec: [touch, 'a; touch b'], exec: [ls, missing]] } }";
    assert!(Chatstorm::run(scenario, &server).exits(2).stderr.contains("--allow-exec"));
    let outcome = Chatstorm::run(scenario, &server).args(["--allow-exec"]).exits(1);
    assert!(outcome.path("a; touch b").exists() && !outcome.path("b").exists());
    let run = outcome.run();
    assert!(
        run.errors.total == 1 && run.errors.groups[0].example.contains("missing"),
        "{:?}",
        run.errors
    );
    assert_eq!(run.timeline.marks[0].text, "exec touch");
}

#[test]
fn scraped_counters_count_only_what_the_run_added() {
    let server = Server::ws(
        "let queries = 500; on.request = (request, body, response) => {
            if (request.url != '/metrics') return queries += 3;
            response.end(`# TYPE q_total counter\\nq_total ${queries}\\nheap_bytes 2048\\n`);
        }",
    );
    let scenario = "
        scrape: { url: /metrics, every: 100ms, series: { queries: q_total, heap: heap_bytes } }
        groups: { a: { arrive: 20/s, for: 500ms, steps: [get: /] } }
        gates: [server.queries.total == 30, server.heap.max == 2KiB]
    ";
    assert_eq!(Chatstorm::run(scenario, &server).passes().traffic.requests, 10);
}
