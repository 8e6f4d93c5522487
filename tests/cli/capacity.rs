//! `capacity`.

use chatstorm::result::TrialOutcome;

use crate::support::{Chatstorm, Server};

const ROOM: &str = "
    params: { users: 1 }
    groups: { a: { users: '{{ users }}', steps: [connect: /, barrier: all, disconnect] } }
";

/// Refuses the upgrade while it has that many sockets.
fn admitting(most: u32) -> Server {
    Server::ws(&format!("sockets.options.verifyClient = () => all().length < {most}"))
}

fn search(wrapper: &[&str], scenario: &str, server: &Server, range: &str) -> Chatstorm {
    let common =
        ["capacity", "s.yaml", "--out", "out", "--threads", "2", "--rest", "0s", "--target"];
    Chatstorm::under(wrapper, common)
        .args([&*server.url()])
        .args(range.split(' '))
        .scenario_file(scenario)
}

#[test]
fn it_finds_a_limit_of_300_connections_and_names_the_gate() {
    let outcome = search(&[], ROOM, &admitting(300), "--vary users --from 10 --to 2000").exits(0);
    let found = outcome.results().capacity.unwrap();
    let (holds, fails) = (found.holds.unwrap(), found.fails.unwrap());
    assert!((285..=300).contains(&holds) && (301..=315).contains(&fails), "{holds}, {fails}");
    assert!(found.trials.len() <= 14);
    for value in [holds, fails] {
        assert_eq!(found.trials.iter().filter(|trial| trial.value == value).count(), 2);
    }
    assert!(outcome.stdout.contains(&format!("At users={fails}: `errors.total == 0` failed")));
    assert!(outcome.read("out/report.html").contains("connect p99 against load"));
    assert!(!outcome.read("out/junit.xml").contains("<failure"));
}

#[test]
fn it_stops_at_a_budget_that_the_variant_is_meant_to_break() {
    let scenario = "
        params: { users: 1 }
        variants: { slow: {} }
        budgets: { crowd: { gate: users <= 6, cure: Add a node. } }
        over_budget: { slow: [crowd] }
        groups: { a: { users: '{{ users }}', steps: [get: /] } }
    ";
    let outcome = search(&[], scenario, &Server::ws(""), "--vary users --from 2 --to 20").exits(0);
    assert_eq!(outcome.results().capacity.map(|it| (it.holds, it.fails)), Some((Some(6), Some(7))));
    assert!(outcome.stdout.contains("Crowd, over budget: 7 against 6. Cure: Add a node."));
}

#[test]
fn a_rate_takes_the_unit_of_its_param_and_a_limit_beyond_the_range_has_one_side() {
    let scenario = "
        params: { rate: 5/s }
        groups: { a: { arrive: '{{ rate }}', for: 100ms, steps: [get: /] } }
    ";
    let results = search(&[], scenario, &Server::ws(""), "--vary rate --from 100 --to 200")
        .exits(0)
        .results();
    assert_eq!(results.runs.iter().map(|run| run.users).collect::<Vec<_>>(), [10, 20, 20]);
    assert_eq!(results.capacity.map(|it| (it.holds, it.fails)), Some((Some(200), None)));

    let outcome = search(&[], ROOM, &admitting(3), "--vary users --from 10 --to 20").exits(1);
    assert_eq!(outcome.results().capacity.map(|it| (it.holds, it.fails)), Some((None, Some(10))));
    assert!(outcome.read("out/junit.xml").contains("<failure"));
}

#[test]
fn when_the_generator_is_the_limit_it_claims_nothing_about_the_server() {
    let range = "--vary users --from 30 --to 2000";
    let outcome = search(&["prlimit", "--nofile=100:100"], ROOM, &Server::ws(""), range).exits(3);
    let found = outcome.results().capacity.unwrap();
    assert_eq!((found.holds, found.fails, found.generator_limit.is_some()), (None, None, true));
    assert!(found.trials.iter().all(|trial| trial.outcome != TrialOutcome::Failed));
    assert!(
        outcome.stdout.contains("capacity is not known") && outcome.stdout.contains("descriptors")
    );
}

#[test]
fn a_server_that_dies_fails_and_one_that_is_not_there_is_invalid() {
    let server = Server::ws("on.connect = () => all().length > 20 && process.exit()");
    let range = "--vary users --from 10 --to 2000 --rounds 2";
    let outcome = search(&[], ROOM, &server, range).exits(1);
    assert!(outcome.stdout.contains("failed at users=30, and the server did not come back"));
    let outcome = search(&[], ROOM, &server, "--vary users --from 10 --to 2000").exits(3);
    assert_eq!(outcome.results().capacity.map(|it| (it.holds, it.trials.len())), Some((None, 1)));
}

#[test]
fn the_sides_of_a_param_that_is_named_like_a_secret_stay_apart() {
    let scenario = ROOM.replace("users: 1", "tokens: 1").replace("{{ users }}", "{{ tokens }}");
    let shown =
        search(&[], &scenario, &admitting(2), "--vary tokens --from 2 --to 3").exits(0).stdout;
    assert!(shown.contains("hold at tokens=2 and") && !shown.contains("***"), "{shown}");
}

#[test]
fn a_bad_range_is_refused() {
    let server = Server::ws("");
    for (range, cause) in [
        ("--vary user --from 1 --to 9", "did you mean `users`"),
        ("--vary users --from 9 --to 9", "make --to the larger"),
        ("--vary users --from 0 --to 9", "above zero"),
        ("--vary users --from 1 --to 1,000", "whole number"),
        ("--vary users --from 1/s --to 9/min", "one unit"),
    ] {
        let stderr = search(&[], ROOM, &server, range).exits(2).stderr;
        assert!(stderr.contains(cause), "{stderr}");
    }
}

#[test]
fn a_server_that_dies_during_a_sweep_has_failed() {
    let scenario = r#"{ params: { n: 1 }, max_lag: 30s, groups: { a: { users: "{{ n }}", steps: [connect: /, wait: 300ms, send: hi, wait: 1s] } } }"#;
    let server = Server::ws("on.message = () => process.exit()");
    let results = Chatstorm::run(scenario, &server).args(["--sweep", "n=3,4"]).exits(1).results();
    assert_eq!(results.runs.len(), 2);
}
