//! Time starts when a thing was due. These assert what a delay must show, never how fast we are.

use chatstorm::result::{Distribution, Verdict};
use nix::sys::signal::Signal;

use crate::support::{Chatstorm, Server};

/// A stall of 1 s in 5 s delays a fifth of the samples, by 0 to 1 s. A generator that waited for the
/// server would show it in one.
fn assert_shows_the_stall(latency: &Distribution, count: u64) {
    assert_eq!(latency.count, count);
    let share =
        latency.samples().histogram().count_between(100_000, u64::MAX) as f64 / count as f64;
    assert!((0.16..0.32).contains(&share), "{share} of the samples show it");
    assert!(latency.max_us >= 950_000);
}

#[test]
fn a_stall_shows_in_a_fifth_of_the_deliveries() {
    let server = Server::ws(
        "on.message = (from, text, n) => { if (n == 100) block(1000); others(from).forEach(to => to.send(text)) }",
    );
    let scenario = r#"
        groups:
          listeners: { users: 4, steps: [connect: /, listen: a, barrier: go] }
          speaker:
            users: 1
            steps: [connect: /, barrier: go, { every: 20ms, for: 5s, steps: [send: "{{ stamp('a') }}"] }]
    "#;
    assert_shows_the_stall(&Chatstorm::run(scenario, &server).passes().latency["delivery"], 1000);
}

#[test]
fn a_stall_shows_in_a_fifth_of_the_requests_of_arrivals_and_of_one_user() {
    let server =
        Server::ws("let n = 0; on.request = () => { if (n++ == 200) block(1000); return {} }");
    let scenario = "
        groups:
          visitors: { arrive: 50/s, for: 5s, steps: [{ get: /, name: open }] }
          poller: { users: 1, steps: [{ every: 20ms, for: 5s, steps: [{ get: /, name: closed }] }] }
    ";
    let run = Chatstorm::run(scenario, &server).passes();
    assert_shows_the_stall(&run.latency["open"], 250);
    assert_shows_the_stall(&run.latency["closed"], 250);
}

#[test]
fn noise_does_not_end_a_named_expect() {
    let server = Server::ws("on.message = async (from) => { from.json({ type: 'noise' }); await sleep(101); from.json({ type: 'reply' }) };
        on.connect = socket => socket.json({ type: 'reply' })");
    let scenario = "groups: { a: { users: 5, steps: [connect: /, wait: 300ms, send: ask, { expect: { type: reply }, name: asked }] } }";
    let asked = &Chatstorm::run(scenario, &server).passes().latency["asked"];
    assert!(asked.count == 5 && asked.min_us >= 100_000, "{asked:?}");
}

#[test]
fn an_event_that_beats_the_reply_to_its_post_is_timed_from_the_post() {
    let server = Server::ws(
        "on.request = async () => { await sleep(51); all().forEach(to => to.send('event')); await sleep(500); return {} }",
    );
    let scenario = "groups: { a: { users: 1, steps: [connect: /, post: /, { expect: event, name: pushed }] } }";
    let run = Chatstorm::run(scenario, &server).passes();
    assert!((50_000..run.latency["http"].min_us - 400_000).contains(&run.latency["pushed"].max_us));
}

#[test]
fn frames_are_timed_on_arrival_during_a_slow_request_and_not_at_all_if_they_waited_for_a_pause() {
    let server = Server::ws("on.request = () => sleep(2000).then(() => ({}))");
    let scenario = r#"
        groups:
          busy: { users: 1, steps: [connect: /, listen: a, barrier: go, get: /slow] }
          paused: { users: 1, steps: [connect: /, listen: a, barrier: go, pause_reading: 1500ms] }
          speaker: { users: 1, steps: [connect: /, barrier: go, wait: 300ms, send: "{{ stamp('a') }}"] }
    "#;
    let run = Chatstorm::run(scenario, &server).passes();
    assert_eq!((run.delivery.delivered, run.latency["delivery"].count), (2, 1));
    assert!(run.latency["delivery_last"].max_us < 1_000_000);
}

#[test]
fn a_stall_that_the_first_step_of_a_round_meets_shows_in_its_later_steps_too() {
    let server =
        Server::ws("let n = 0; on.request = () => { if (n++ == 100) block(1000); return {} }");
    let scenario = r#"
        groups:
          listener: { users: 1, steps: [connect: /, listen: a, barrier: go] }
          speaker:
            users: 1
            steps: [connect: /, barrier: go, { every: 20ms, for: 5s, steps: [post: /typing, wait: 5ms, send: "{{ stamp('a') }}"] }]
    "#;
    assert_shows_the_stall(&Chatstorm::run(scenario, &server).passes().latency["delivery"], 250);
}

#[test]
fn the_scenario_s_own_waits_make_no_latency_in_rounds_or_in_reactions() {
    let scenario = r#"
        groups:
          thinker:
            users: 1
            steps: [connect: /, listen: a, barrier: go, { every: 10ms, times: 6, steps: [send: "{{ stamp('a') }}", wait: 600ms] }]
          asker: { users: 1, steps: [connect: /, listen: a, barrier: go, { repeat: 6, steps: [send: question] }] }
          agent:
            users: 1
            steps: [connect: /, listen: a, { react: question, steps: [send: "{{ stamp('a') }}", wait: 600ms] }, barrier: go]
    "#;
    let run = Chatstorm::run(scenario, &Server::ws("")).passes();
    // Were the waits charged, the last of each would take 3 s.
    assert!(run.latency["delivery"].count == 24 && run.latency["delivery"].max_us < 1_500_000);
    assert!(run.notes[0].starts_with("In 5 rounds of `every`"), "{:?}", run.notes);
}

#[test]
fn a_late_reply_is_not_the_next_request_s_and_a_missing_one_costs_no_other() {
    let scenario = "groups: { a: { users: 1, steps: [connect: /,
        { repeat: 4, steps: [send: ask, { expect: reply, name: reply, timeout: 500ms }] }] } }";
    let late = Server::ws("on.message = (from) => sleep(700).then(() => from.send('reply'))");
    let run = Chatstorm::run(scenario, &late).fails();
    assert!(run.errors.total == 4 && run.latency["reply"].min_us >= 500_000, "{:?}", run.latency);
    let forgetful = Server::ws("on.message = (from, text, n) => n > 0 && from.send('reply')");
    let run = Chatstorm::run(scenario, &forgetful).fails();
    assert!(run.errors.total == 1 && run.latency["reply"].count == 4, "{:?}", run.errors);
}

#[test]
fn instant_errors_give_no_sample_and_timeouts_do() {
    let server = Server::ws(
        "let n = 0; on.request = async (request, body, response) => {
            if (request.url == '/never') return;
            if (n++ % 2) response.statusCode = 500; else await sleep(51);
            return {};
        }",
    );
    let scenario = "
        groups:
          a: { users: 20, steps: [{ get: /, name: half }] }
          b: { users: 2, steps: [{ timed: whole, steps: [{ get: /never, name: never, timeout: 300ms }] }] }
    ";
    let run = Chatstorm::run(scenario, &server).fails();
    assert_eq!((run.errors.total, run.latency["half"].count), (12, 10));
    assert!(run.latency["half"].min_us >= 50_000);
    assert!(
        ["never", "whole"]
            .iter()
            .all(|name| run.latency[*name].count == 2 && run.latency[*name].min_us >= 300_000)
    );
}

#[test]
fn a_generator_that_was_paused_says_nothing_about_the_server() {
    let server = Server::ws("let seen = 0; on.connect = () => seen++; on.request = () => seen");
    let running = Chatstorm::run(
        "max_lag: 250ms\ngroups: { a: { users: 2, steps: [connect: /, wait: 2s] } }",
        &server,
    )
    .start();
    while server.get("/") != 2 {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    running.signal(Signal::SIGSTOP);
    std::thread::sleep(std::time::Duration::from_secs(1));
    running.signal(Signal::SIGCONT);
    let run = running.finish().exited(3).run();
    assert!(run.verdict == Verdict::Invalid && run.generator.lag_p99_us > 900_000);
}
