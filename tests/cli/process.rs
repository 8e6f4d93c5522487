//! The process: its commands, exit codes and signals.

use chatstorm::result::Verdict;
use nix::sys::signal::Signal;

use crate::support::{Chatstorm, Server};

const IDLE: &str = "groups: { a: { users: 200, steps: [connect: /, barrier: all] } }";

#[test]
fn a_signal_keeps_what_was_measured_and_calls_nothing_in_flight_lost() {
    for (signal, code) in [(Signal::SIGINT, 130), (Signal::SIGTERM, 143)] {
        let server = Server::ws(
            "let relayed = 0; on.request = () => relayed;
            on.message = (from, text) => setTimeout(() => { others(from).forEach(to => to.send(text)); relayed++ }, 200)",
        );
        let scenario = r#"
            drain: 20s
            variants: { first: {}, second: {} }
            groups:
              a: { users: 2, steps: [connect: /, listen: r, barrier: b, { every: 20ms, for: 1m, steps: [send: "{{ stamp('r') }}"] }] }
        "#;
        let running = Chatstorm::run(scenario, &server).start();
        while server.get("/").as_u64() < Some(30) {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        running.signal(signal);
        let outcome = running.finish().exited(code);
        let run = outcome.run();
        assert_eq!((outcome.results().verdict, run.delivery.lost), (Verdict::Interrupted, 0));
        assert!(run.delivery.delivered >= 10 && run.delivery.published > run.delivery.delivered);
        assert!(outcome.path("out/report.html").exists());
    }
}

#[test]
fn a_server_that_is_not_there_makes_the_run_invalid() {
    let url = Server::ws("").url();
    let run = Chatstorm::scenario(IDLE).args(["--target", &url]).exits(3).run();
    assert_eq!((run.verdict, run.errors.total), (Verdict::Invalid, 200));
}

#[test]
fn a_server_that_dies_under_load_fails() {
    let server = Server::ws("on.message = () => process.exit()");
    let run = Chatstorm::run(
        "groups: { a: { users: 5, steps: [connect: /, barrier: b, send: x, wait: 1s] } }",
        &server,
    )
    .fails();
    assert_eq!(run.errors.total, 5);
}

#[test]
fn bad_input_is_refused_before_any_load() {
    let server =
        Server::ws("let seen = 0; server.on('connection', () => seen++); on.request = () => seen");
    let with_data = IDLE.replace("users: 200", "users: 201, data: d.csv");
    let rows: String = (0..=200).map(|row| format!("u{row}\n")).collect();
    for (command, words) in [
        (
            Chatstorm::run(&with_data, &server).file("d.csv", rows),
            "201 users, and the data file has 200 rows",
        ),
        (
            Chatstorm::run(&IDLE.replace("barrier", "barier"), &server),
            "s.yaml:1:48: unknown step `barier`",
        ),
        (Chatstorm::run(IDLE, &server).args(["--set", "users=1"]), "unknown param `users`"),
        (Chatstorm::run(IDLE, &server).args(["--variant", "fast"]), "unknown variant `fast`"),
        (Chatstorm::run(IDLE, &server).file("out", "a file"), "cannot write to out"),
        (Chatstorm::new(["run", "poll-brust"]), "did you mean `poll-burst`"),
        (Chatstorm::new(["check", "poll-burst", "--set", "design=eech"]), "each"),
        (Chatstorm::new(["report", "s.yaml"]).scenario_file(IDLE), "not a result.json"),
    ] {
        let outcome = command.exits(2);
        assert!(outcome.stderr.contains(words) && outcome.stdout.is_empty(), "{}", outcome.stderr);
    }
    assert_eq!(server.get("/"), 1, "only this request connected");
}

#[test]
fn list_and_check_know_the_bundled_scenarios() {
    let listed = Chatstorm::new(["list"]).exits(0).stdout;
    assert!(listed.contains("poll-burst"));
    for line in listed.lines() {
        let name = line.split(' ').next().unwrap();
        assert!(
            Chatstorm::new(["check", name])
                .exits(0)
                .stdout
                .starts_with(&format!("{name} is valid"))
        );
    }
}

#[test]
fn report_needs_only_the_stored_result() {
    let first = Chatstorm::run(IDLE, &Server::ws("")).exits(0);
    let again = Chatstorm::new(["report", "r.json", "--out", "out"])
        .file("r.json", first.read("out/result.json"))
        .exits(0);
    assert_eq!(again.read("out/report.html"), first.read("out/report.html"));
}
