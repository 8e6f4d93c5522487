//! How subscriptions and sessions end: graphql-ws, Spring's STOMP and Action Cable.

use chatstorm::result::ErrorKind::{Closed, Timeout};

use super::{Checks, USERS, all_delivered};
use crate::support::{Broker, Chatstorm, Server};

#[test]
fn a_subscription_that_the_server_completes_is_an_error_unless_it_may() {
    let server = Server::node("graphql.js", "");
    let once = "subscribe: 'subscription { once }'";
    let allowed =
        format!("{{ connect: /, may_close: true }}, {once}, expect: {{ data: {{ once: 1 }} }}");
    Checks::of("graphql-ws", server.url())
        .fails(&format!("connect: /, {once}"), Closed, "completed the subscription")
        .start(&allowed, 0, |run| assert_eq!(run.traffic.frames_in, USERS))
        .hold();
}

#[test]
fn springs_broker_needs_no_option_and_is_left_after_its_receipt() {
    let server = Server::node("spring.js", "");
    let leaving = "protocol: stomp\ngroups: { a: { users: 20, steps: [connect: /, disconnect] } }";
    Chatstorm::run(leaving, &server).passes();
    assert_eq!(server.get("/"), 20);

    let checks = Checks::of("stomp", server.url());
    checks.fans_out(&[]);
    checks.fans_out(&["ready=700ms"]);
    let timed = "connect: /, { subscribe: a, name: join, timeout: 1500ms }";
    checks.fails(timed, Timeout, "no acknowledgement").hold();
}

#[test]
fn rails_gets_to_an_action_that_came_just_before_disconnect() {
    let rails = Broker::start("actioncable");
    // In the room, the speaker sees its message come back. Outside it, nothing does.
    for room in ["lobby", "outside"] {
        let scenario = format!(
            r#"protocol: actioncable
drain: 2s
groups:
  listener: {{ users: 1, steps: [connect: /, {{ subscribe: ChatChannel, data: {{ room: lobby }}, channel: a }}, barrier: go] }}
  speaker: {{ users: 1, steps: [connect: /, {{ subscribe: ChatChannel, data: {{ room: {room} }}, channel: a }}, barrier: go,
    emit: stall, {{ emit: tell, data: {{ room: lobby, text: "{{{{ stamp('a') }}}}" }} }}, disconnect] }}"#
        );
        let run = Chatstorm::scenario(&scenario).args(["--target", &rails.url()]).passes();
        assert_eq!(run.delivery, all_delivered(1, 1));
    }
}
