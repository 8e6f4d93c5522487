//! Requests that meet the server closing an idle connection.

use chatstorm::result::ErrorKind;
use serde_json::json;

use crate::support::{Broker, Chatstorm, Server};

fn user(steps: &str) -> String {
    format!("groups: {{ a: {{ users: 1, steps: [{steps}] }} }}")
}

#[test]
fn no_request_fails_or_is_applied_twice_while_gunicorn_closes_idle_connections() {
    let gunicorn = Broker::start("gunicorn");
    let scenario = "groups: { a: { users: 200, ramp: 0s, http_connections: per_user, steps: [
        { repeat: 4, steps: [get: /, wait: 990ms..1010ms, { post: /, body: hi }, wait: 990ms..1010ms] },
        barrier: done, { get: /, check: { posts: 800 } }] } }";
    let run = Chatstorm::scenario(scenario).args(["--target", &gunicorn.url()]).passes();
    assert_eq!(run.latency["http"].count, 1800);
}

/// Hangs up on the second request of each connection and on any for /never, and keeps the bodies.
fn closer() -> Server {
    Server::ws(
        "const bodies = [];
        on.request = ({ url, socket }, body) => {
            if (url == '/bodies') return bodies.splice(0);
            bodies.push(body);
            if (socket.isUsed || url == '/never') return void socket.destroy();
            return (socket.isUsed = true);
        }",
    )
}

#[test]
fn a_request_is_sent_once_more_with_the_same_body_on_a_new_connection() {
    let server = closer();
    let steps = "get: /, get: /, { put: /, file: f }, wait: 200ms, { post: /, random_bytes: 100 }";
    let run = Chatstorm::run(&user(steps), &server).file("f", "a file").passes();
    assert_eq!((run.latency["http"].count, run.traffic.requests, run.traffic.sockets), (4, 7, 4));
    let bodies = server.get("/bodies");
    assert_eq!(json!([bodies[3], bodies[4], bodies[5]]), json!(["a file", "a file", bodies[6]]));
}

#[test]
fn a_hang_up_that_is_no_idle_close_is_still_an_error() {
    let server = closer();
    for (steps, sent) in [("get: /never", 1), ("get: /, get: /never", 3)] {
        let errors = Chatstorm::run(&user(steps), &server).fails().errors;
        assert_eq!((errors.total, errors.of_kind(ErrorKind::Closed)), (1, 1), "{steps}");
        assert_eq!(server.get("/bodies").as_array().unwrap().len(), sent, "{steps}");
    }
}

#[test]
fn the_same_holds_for_http2_whose_long_headers_come_whole() {
    let script = "require('node:http2').createServer({ maxSendHeaderBlockLength: 1e6 })
        .on('connection', socket => (globalThis.latest = socket))
        .on('sessionError', () => {})
        .on('stream', stream => {
            stream.on('error', () => {});
            if (stream.id > 1) return latest.destroy();
            stream.respond({ 'x-long': 'x'.repeat(40000) + '!' }, { endStream: true });
        })
        .listen(0, '127.0.0.1', function () { console.log(this.address().port) })";
    let server = Server::start(std::process::Command::new("node").args(["-e", script]));
    let run = Chatstorm::run(&user("get: /, get: /"), &server).args(["--http2"]).passes();
    assert_eq!((run.traffic.requests, run.traffic.sockets), (3, 2));
}
