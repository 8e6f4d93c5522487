//! Phoenix's binary messages, its replies, and rejoining.

use chatstorm::result::ErrorKind::Closed;

use super::{Checks, USERS, all_delivered};
use crate::support::{Chatstorm, Server};

#[test]
fn binary_pushes_and_broadcasts_keep_their_event_and_payload() {
    let server = Server::node("phoenix.js", "");
    let mut checks = Checks::of("phoenix", server.url());
    for (event, at) in [("push", "$.text"), ("broadcast", "$.text"), ("supabase", "$.payload.text")]
    {
        checks = checks.delivers(
            &format!("connect: /, {{ subscribe: {event}, channel: a, match: {{ event: {event} }}, at: {at} }}"),
            "0s",
            &format!("{{ emit: {event}, binary: true, data: {{ text: STAMP }} }}"),
        );
    }
    checks.hold();
}

#[test]
fn a_reply_that_quotes_a_message_is_no_echo() {
    let scenario = r#"protocol: phoenix
groups: { a: { users: 2, steps: [connect: /, subscribe: a, barrier: b,
  { emit: repeat, ack: true, data: { text: "{{ stamp('private') }}" } },
  { emit: say, data: { text: "{{ stamp('a') }}" } }, expect: { event: said }] } }"#;
    let run = Chatstorm::run(scenario, &Server::node("phoenix.js", "")).passes();
    assert_eq!(run.latency["echo"].count, 2);
}

#[test]
fn a_crashed_channel_is_one_error_and_is_joined_again() {
    let server = Server::node("phoenix.js", "");
    let steps = |room, may_close| {
        format!(
            "{{ connect: /, heartbeat: 1s, may_close: {may_close} }}, {{ subscribe: {room}, channel: a }},
            emit: crash, wait: 500ms, {{ emit: repeat, ack: true, data: {{ n: 1 }}, check: {{ n: 1 }} }},
            barrier: back, {{ emit: say, data: {{ text: STAMP }} }}"
        )
    };
    Checks::of("phoenix", server.url())
        .start(&steps("one", false), 1, |run| {
            assert_eq!((run.errors.total, run.errors.of_kind(Closed)), (USERS, USERS));
            assert_eq!(run.delivery, all_delivered(USERS, USERS - 1));
        })
        .start(&steps("two", true), 0, |run| {
            assert_eq!(run.delivery.delivered, USERS * (USERS - 1))
        })
        .hold();
}
