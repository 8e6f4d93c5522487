//! The end of a run: what is still waited for, and what is still seen.

use crate::support::{Chatstorm, Server, in_room, rooms};

#[test]
fn reactions_that_are_under_way_finish_even_if_they_outlast_one_drain() {
    let scenario = in_room(
        "drain: 700ms
groups:
  asker: { users: 1, steps: [connect: /, JOIN, listen: a, barrier: go, send: { type: say, room: a, text: question }] }
  agents: { users: 3, steps: [connect: /, JOIN, listen: a, { react: question, steps: [wait: 2s, SAY] }, barrier: go] }",
    );
    assert_eq!(Chatstorm::run(&scenario, &rooms("")).passes().delivery.delivered, 9);
    let drops_answers = rooms("chat.deliver = (to, it) => it.n == 0 && to.json(it)");
    assert_eq!(Chatstorm::run(&scenario, &drops_answers).fails().delivery.lost, 9);
}

#[test]
fn a_reaction_finishes_in_a_run_with_no_stamps_and_endless_pings_keep_no_run_open() {
    let server = Server::ws("on.connect = (socket) => setInterval(() => socket.send('ping'), 200)");
    let scenario = "groups: { a: { users: 2, steps: [connect: /, { react: ping, steps: [wait: 150ms, get: /] }, wait: 300ms] } }";
    let run = Chatstorm::run(scenario, &server).passes();
    assert!(run.latency["http"].count >= 2 && run.notes.is_empty(), "{:?}", run.notes);
}

#[test]
fn a_short_run_sees_what_is_repeated_a_second_later() {
    let scenario = in_room(
        "groups: { a: { users: 3, steps: [connect: /, JOIN, listen: a, barrier: go, SAY] } }",
    );
    let server =
        rooms("chat.deliver = (to, it) => { to.json(it); sleep(1000).then(() => to.json(it)) }");
    assert_eq!(Chatstorm::run(&scenario, &server).fails().delivery.duplicated, 6);
}

#[test]
fn connections_that_go_on_dropping_are_no_error_for_a_group_that_reconnects() {
    let server = Server::ws(
        "on.connect = (socket) => sleep(100 + Math.random() * 300).then(() => socket.terminate())",
    );
    let scenario = "groups: { a: { users: 60, reconnect: true, steps: [connect: /, wait: 1s] } }";
    let run = Chatstorm::run(scenario, &server).passes();
    assert!(run.reconnects.drops > 60 && run.reconnects.gave_up == 0, "{:?}", run.reconnects);
}

#[test]
fn users_stay_connected_after_their_steps_and_arrivals_do_not() {
    let server = Server::ws("on.request = () => ({ open: all().length })");
    let scenario = "groups:
      held: { users: 5, ramp: 200ms, steps: [connect: /] }
      passing: { arrive: 20/s, for: 200ms, steps: [connect: /] }
      leaving: { users: 2, steps: [connect: /, disconnect] }
      counter: { users: 1, steps: [wait: 1500ms, { get: /, check: { open: 5 } }] }";
    assert_eq!(Chatstorm::run(scenario, &server).passes().traffic.connections, 11);
}
