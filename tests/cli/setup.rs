//! Set-up and tear-down: what they may do, and that none of it is measured.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::actions::LOG;
use crate::support::{Chatstorm, Server};

const AROUND: &str = r#"
    setup: [{ post: "/make/{{ user.id }}", save: { token: $.token } }]
    teardown: [delete: "/remove/{{ token }}"]
    groups:
      a:
        users: 2
        setup: [post: /login]
        steps: [get: "/use/{{ setup.token }}"]"#;

#[test]
fn they_run_in_order_and_give_no_sample_or_traffic() {
    let server = Server::ws(LOG);
    let run = Chatstorm::run(AROUND, &server).passes();
    let seen = json!(["/make/2", "/login", "/login", "/use/t1", "/use/t1", "/remove/t1"]);
    assert_eq!(server.get("/seen"), seen);
    assert_eq!((run.latency["http"].count, run.traffic.requests, run.users), (2, 2, 2));
}

#[test]
fn the_clock_and_the_other_groups_wait_for_the_slowest_user() {
    let server = Server::ws(&format!(
        "{LOG} const log = on.request;
        on.request = (request, ...rest) => request.url == '/metrics'
            ? void rest[1].end(`# TYPE asked counter\\nasked ${{seen.length}}\\n`) : log(request, ...rest)"
    ));
    let scenario = r#"
        scrape: { url: /metrics, every: 60ms, series: { asked: asked } }
        groups:
          slow: { users: 300, setup: [barrier: all, record: { n: 1 }, wait: 3s, post: /login] }
          quick: { users: 1, steps: [mark: start, get: /first] }
        stop_unless: [traffic.requests > 0]
        gates: [server.asked.total == 1, recorded.n.count == 0]"#;
    let run = Chatstorm::run(scenario, &server).passes();
    assert_eq!(server.get("/seen")[300], "/first");
    assert!(run.server["asked"].points.iter().all(|point| point.0 > 0));
    let at_us = run.timeline.marks[0].at_us;
    assert!(at_us <= run.duration_us && run.duration_us < 3_000_000, "{at_us} {}", run.duration_us);
}

#[test]
fn a_failure_is_exit_3_quotes_the_server_and_still_tears_down() {
    for (broken, seen) in [
        (
            AROUND.replace("/make/", "/bad/").replace("/{{ token }}", ""),
            json!(["/bad/2", "/remove"]),
        ),
        (
            AROUND.replace("users: 2", "users: 1").replace("/login", "/bad"),
            json!(["/make/1", "/bad", "/remove/t1"]),
        ),
        (
            AROUND.replace("users: 2", "users: 1").replace("/remove", "/bad"),
            json!(["/make/1", "/login", "/use/t1", "/bad/t1"]),
        ),
    ] {
        let server = Server::ws(LOG);
        let outcome = Chatstorm::run(&broken, &server).exits(3);
        let [reason] = &outcome.run().invalid[..] else { panic!("{}", outcome.stdout) };
        assert!(reason.contains("403") && reason.contains("no entry"), "{reason}");
        assert_eq!(server.get("/seen"), seen);
    }
}

#[test]
fn ctrl_c_tears_down_during_the_load_and_during_the_setup() {
    for (setup, steps) in
        [("get: /a", "get: /ready, wait: 1h"), ("get: /ready, wait: 1h", "get: /a")]
    {
        let scenario = format!(
            "setup: [{setup}]\nteardown: [get: /gone]\ngroups: {{ a: {{ users: 1, steps: [{steps}] }} }}"
        );
        let server = Server::ws(LOG);
        let running = Chatstorm::run(&scenario, &server).start();
        while !server.get("/seen").to_string().contains("ready") {
            std::thread::sleep(Duration::from_millis(20));
        }
        running.signal(Signal::SIGINT);
        running.finish().exited(130);
        assert!(server.get("/seen").to_string().ends_with(r#""/ready","/gone"]"#));
    }
}

#[test]
fn a_header_for_all_may_use_a_row_that_the_setup_has_not() {
    let server = Server::ws(LOG);
    let scenario = r#"
        headers: { Authorization: "{{ row.name }}" }
        setup: [{ get: /make, save: { name: $.name } }]
        groups: { a: { users: 1, data: users.csv, steps: [get: /use, assert: setup.name == 'bob'] } }"#;
    let run = Chatstorm::run(scenario, &server).file("users.csv", "name,age\nann,5\n").fails();
    assert_eq!(server.get("/seen"), json!(["/make", "/use ann"]));
    assert!(run.errors.groups[0].example.ends_with(r#"is "alice""#));
}

#[test]
fn each_run_has_a_new_id_whatever_the_seed() {
    let server = Server::ws(LOG);
    let scenario = r#"{ setup: [get: "/{{ run.id }}"], groups: { a: { users: 1, steps: [get: "/{{ run.id }}"] } }, max_lag: 30s }"#;
    Chatstorm::run(scenario, &server).args(["--rounds", "2", "--seed", "1"]).exits(0);
    let seen = server.get("/seen");
    assert!(seen[0] == seen[1] && seen[2] == seen[3] && seen[0] != seen[2], "{seen}");
}

/// The users ask until they hold a newer token than their first.
pub const REFRESH: &str = r#"
    headers: { Authorization: "{{ setup.token }}" }
    actions:
      refresh: [{ post: /token, save: { token: $.token } }]
    setup: [do: refresh, background: [{ every: 300ms, steps: [do: refresh] }]]
    groups:
      a:
        users: 4
        setup: [get: /login]
        steps:
          - set: { first: "{{ setup.token }}" }
          - { repeat: 100, until: setup.token != first, steps: [wait: 100ms] }
          - assert: setup.token != first
          - get: "/{{ run.id }}""#;

#[test]
fn a_refreshed_token_reaches_everyone() {
    assert_eq!(Chatstorm::run(REFRESH, &Server::ws(LOG)).passes().traffic.requests, 4);
}

#[test]
fn a_secret_of_the_setup_stays_out_of_the_result() {
    let server = Server::ws(
        "on.request = (request, body, response) => {
            if (request.url == '/login') return { it: 'plain words' };
            response.statusCode = 401;
            return { why: `${request.headers.authorization} has expired` };
        }",
    );
    let scenario = r#"
        headers: { Authorization: "{{ setup.token }}" }
        setup: [{ post: /login, save: { token: $.it } }]
        groups: { a: { users: 1, steps: [get: /] } }"#;
    let stored = Chatstorm::run(scenario, &server).exits(1).read("out/result.json");
    assert!(stored.contains("*** has expired") && !stored.contains("plain words"));
}
