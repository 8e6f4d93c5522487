//! Absences that meet something else: loops, leaving, earlier losses, and a run that stops.

use chatstorm::result::{Fault, Run};

use crate::support::{Chatstorm, advice, in_room, rooms};

const FETCH: &str = "{ get: /a, audit: history }";

/// The talker says 10 things in 2 s, once the two members have passed the barrier `go`.
#[track_caller]
fn run(top: &str, steps: &str, script: &str, code: i32) -> Run {
    let scenario = format!(
        "{top}
groups:
  talker: {{ users: 1, steps: [connect: /, barrier: go, wait: 300ms, {{ every: 200ms, times: 10, steps: [SAY] }}] }}
  members: {{ users: 2, steps: [connect: /, {steps}] }}"
    );
    Chatstorm::run(&in_room(&scenario), &rooms(script)).exits(code).run()
}

#[test]
fn a_later_absence_does_not_excuse_what_never_came_live() {
    let steps = format!("JOIN, listen: a, barrier: go, wait: 3500ms, offline: 100ms, {FETCH}");
    // The last stamp is old by then, and an earlier one has been overtaken.
    for (top, dropped) in [("drain: 500ms", 9), ("drain: 10s", 3)] {
        let drops = format!("chat.deliver = (to, it) => it.n != {dropped} && to.json(it)");
        let delivery = run(top, &steps, &drops, 1).delivery;
        assert_eq!((delivery.backfilled, delivery.lost), (2, 0));
    }
}

#[test]
fn a_user_returns_to_the_room_that_it_joined_in_a_loop() {
    let visit = format!("JOIN, listen: a, offline: 600ms, {FETCH}, wait: 2500ms");
    let delivery =
        run("", &format!("barrier: go, {{ repeat: 1, steps: [{visit}] }}"), "", 0).delivery;
    assert!(delivery.delivered >= 10 && delivery.lost == 0, "{delivery:?}");
}

#[test]
fn a_user_does_not_return_to_a_room_that_it_has_left() {
    let steps = "JOIN, listen: a, unlisten: a, LEAVE, offline: 100ms, barrier: go";
    let run = run("gates: [delivery.expected == 0]", steps, "", 0);
    assert_eq!(run.traffic.frames_out, 10 + 2 * 2);
}

#[test]
fn a_return_that_does_not_join_again_is_named_as_the_cause() {
    let run = run("drain: 500ms", "listen: a, JOIN, offline: 100ms, barrier: go", "", 1);
    assert_eq!(run.delivery.lost, 20);
    assert!(advice(&run, Fault::Lost).contains("`reconnect`"), "{}", advice(&run, Fault::Lost));
}

#[test]
fn what_waits_for_an_absent_user_does_not_stop_the_run() {
    let top = "drain: 500ms\nstop_unless: [delivery.lost == 0]";
    for away in [format!("offline: 4s, {FETCH}"), "pause_reading: 4s".to_owned()] {
        let run = run(top, &format!("JOIN, listen: a, barrier: go, {away}"), "", 0);
        assert_eq!(run.delivery.delivered, 20);
    }
}

#[test]
fn an_absence_in_the_background_is_waited_for() {
    let away = ["pause_reading: 4s".to_owned(), format!("offline: 4s, {FETCH}")];
    for (away, then) in [(&away[0], "wait: 100ms"), (&away[0], "wait: 3s, unlisten: a, LEAVE")] {
        let steps = format!("JOIN, listen: a, barrier: go, background: [{away}], {then}");
        assert_eq!(run("drain: 500ms", &steps, "", 0).delivery.delivered, 20);
    }
    let steps =
        format!("JOIN, listen: a, barrier: go, background: [{}], wait: 3s, disconnect", away[1]);
    assert_eq!(run("drain: 500ms", &steps, "", 0).delivery.delivered, 20);
}
