//! Runs that lose a worker, their Redis or their coordinator.

use std::time::{Duration, Instant};

use chatstorm::result::Run;
use nix::sys::signal::Signal;

use super::lab::{Lab, REDIS};
use crate::support::{Outcome, Running};

const LONG: &str = r#"
    drain: 1s
    groups:
      members:
        users: 9
        steps:
          - connect: /
          - listen: lobby
          - { watch: said, at: $.total }
          - barrier: ready
          - { every: 100ms, for: 2m, steps: [{ send: "{{ stamp('lobby') }}", bump: said }] }
    "#;
const COUNTING: &str = "let total = 0;
    on.request = () => ({ total, open: all().length });
    on.message = (from, text) => { total++; others(from).forEach((it) => it.send(text)); all().forEach((it) => it.json({ total })) }";
const LIMIT: Duration = Duration::from_secs(30);

/// Lets three workers get going, does harm, and waits for all to end. The coordinator comes last.
fn after(harm: impl FnOnce(&mut Lab, &[Running])) -> Vec<Outcome> {
    let mut lab = Lab::new(3);
    let _server = lab.server(COUNTING);
    let mut all = lab.workers();
    all.push(lab.coordinator(LONG).start());
    let began = Instant::now();
    while lab.ask_server()["total"].as_u64() < Some(150) {
        assert!(began.elapsed() < 2 * LIMIT, "the load never started");
        std::thread::sleep(Duration::from_millis(500));
    }
    harm(&mut lab, &all);
    let harmed = Instant::now();
    let outcomes = all.into_iter().map(Running::finish).collect();
    println!("all had ended after {:?}", harmed.elapsed());
    assert!(harmed.elapsed() < LIMIT);
    outcomes
}

/// Nothing counts against the server, and what was measured is kept.
#[track_caller]
fn blameless(coordinator: Outcome, code: i32) -> Run {
    let run = coordinator.exited(code).run();
    let (audit, said) = (run.delivery, run.counters["said"]);
    assert_eq!(
        (audit.lost, audit.unconfirmed, said.behind, said.ahead, run.errors.total),
        (0, 0, 0, 0, 0)
    );
    assert!(run.faults.is_empty() && run.traces.lost.is_empty());
    assert!(audit.delivered > 300 && audit.expected == audit.delivered, "{audit:?}");
    run
}

fn lost(run: &Run) -> Vec<u32> {
    run.lost_workers().map(|(worker, _)| worker.index).collect()
}

#[test]
fn a_killed_worker_is_named_and_the_others_finish() {
    let mut all = after(|_, all| all[1].signal(Signal::SIGKILL));
    let run = blameless(all.remove(3), 3);
    assert_eq!(lost(&run), [1]);
    assert!(
        run.invalid[0].contains("Worker 1") && run.invalid[0].contains("died"),
        "{:?}",
        run.invalid
    );
    assert_eq!(Vec::from_iter(all.iter().map(|it| it.code)), [Some(0), None, Some(0)]);
}

#[test]
fn a_worker_that_is_told_to_end_says_so() {
    let mut all = after(|_, all| all[0].signal(Signal::SIGTERM));
    assert!(blameless(all.remove(3), 3).invalid[0].contains("stopped by signal 15"));
}

#[test]
fn a_worker_that_is_cut_off_is_named_and_stops_by_itself() {
    let mut all = after(|lab, _| _ = lab.hub.shell("ip link set wire2 nomaster"));
    assert_eq!(lost(&blameless(all.remove(3), 3)), [2]);
    assert!(all.remove(2).exited(3).stderr.contains("Redis at 10.9.0.1:6379 has not answered"));
}

#[test]
fn without_redis_all_end_and_say_why() {
    let mut all = after(|lab, _| lab.redis.0.kill().unwrap());
    let run = blameless(all.remove(3), 3);
    assert_eq!((lost(&run), run.invalid.len()), (vec![0, 1, 2], 1));
    assert!(run.invalid[0].contains("Redis at 10.9.0.1:6379 has closed"), "{:?}", run.invalid);
    all.into_iter().for_each(|worker| assert!(worker.exited(3).stderr.contains("Redis")));
}

#[test]
fn workers_stop_when_their_coordinator_has_gone() {
    let all = after(|_, all| all[3].signal(Signal::SIGKILL));
    for worker in all.into_iter().take(3) {
        assert!(worker.exited(3).stderr.contains("has not been heard"));
    }
}

#[test]
fn a_new_coordinator_does_not_keep_a_dead_one_s_load_going() {
    let all = after(|lab, all| {
        all[3].signal(Signal::SIGKILL);
        std::thread::sleep(Duration::from_millis(500));
        // It may hear of them, or they may have ended by then.
        lab.alone(LONG)
            .args(["--workers", "3", "--wait-for-workers", "3s", "--redis", REDIS])
            .exits(2);
    });
    for worker in all.into_iter().take(3) {
        assert!(worker.exited(3).stderr.contains("coordinator"));
    }
}

#[test]
fn an_interrupted_run_keeps_every_worker_s_results() {
    let mut all = after(|_, all| all[3].signal(Signal::SIGINT));
    assert!(lost(&blameless(all.remove(3), 130)).is_empty());
    all.into_iter().for_each(|worker| _ = worker.exited(0));
}
