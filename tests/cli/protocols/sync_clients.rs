//! Event streams, long polls, Matrix and Yjs.

use chatstorm::result::ErrorKind::{Closed, Handshake};

use super::{Checks, USERS, all_delivered, bundled};
use crate::support::{Broker, Chatstorm, Server};

/// Listeners whom the server drops while a speaker goes on, and who must miss and repeat nothing.
fn resumes(protocol: &str, url: &str, listening: &str, speaking: &str) {
    let scenario = format!(
        "protocol: {protocol}\ngroups:
          listeners: {{ users: 3, reconnect: {{ backoff: 400ms }}, steps: [{listening}, listen: a, barrier: go] }}
          speaker: {{ users: 1, steps: [{speaking}] }}"
    );
    let run = Chatstorm::scenario(&scenario).args(["--target", url]).passes();
    assert_eq!(run.delivery, all_delivered(50, 3));
    assert!(run.reconnects.recovered >= 3, "{:?}", run.reconnects);
}

#[test]
fn sse_on_nchan() {
    let nchan = Broker::start("nchan");
    let checks = Checks::of("sse", nchan.url())
        .delivers(
            "{ connect: /sub/idle, heartbeat: 1s }, { listen: a, at: $.text }",
            "6s",
            "{ post: /pub/idle, json: { text: STAMP } }",
        )
        .fails("{ connect: /private, auth: { token: t } }", Handshake, "bad token: Bearer")
        .fails("connect: /secret", Handshake, "403 Forbidden not your channel")
        .fails("connect: /brief/none, expect: never", Closed, "ended the event stream");
    let speaking = r#"barrier: go, { repeat: 2, steps: [
        { every: 20ms, times: 25, steps: [{ post: /pub/b, body: "line\n{{ stamp('a') }}" }] },
        { wait: 1100ms, if: round == 0 }] }"#;
    resumes("sse", &nchan.url(), "connect: /brief/b", speaking);
    checks.hold();
}

#[test]
fn the_long_poll_scenario_on_nchan_by_either_http() {
    let nchan = Broker::start("nchan");
    let settings =
        ["readers=10", "writers=2", "messages=3", "interval=1200ms", "read=/brief/lobby"];
    assert_eq!(bundled("long-poll", &nchan.url(), &settings).delivery, all_delivered(6, 10));

    // Ten polls on shared connections that take four at a time, and are retired after seven.
    let scenario = r#"
        groups:
          readers:
            users: 10
            steps:
              - listen: a
              - set: { modified: "Thu, 01 Jan 1970 00:00:00 GMT", tag: "0" }
              - barrier: go
              - repeat: 20
                steps:
                  - get: /sub/two
                    headers: { If-Modified-Since: "{{ modified }}", If-None-Match: "{{ tag }}" }
                    audit: true
                    save: { modified: { header: Last-Modified }, tag: { header: ETag } }
          writer:
            users: 1
            steps: [barrier: go, { every: 20ms, times: 20, steps: [{ post: /pub/two, body: "{{ stamp('a') }}" }] }]
    "#;
    let url = format!("http://127.0.0.1:{}", nchan.ports[1]);
    let run = Chatstorm::scenario(scenario).args(["--http2", "--target", &url]).passes();
    assert_eq!((run.delivery, run.traffic.requests), (all_delivered(20, 10), 220));
}

#[test]
fn the_long_poll_scenario_with_a_cursor_in_json() {
    let server = Server::ws(
        "const events = [];
        on.request = async (request, body) => {
            if (request.method == 'POST') return events.push(body);
            const since = +request.url.split('=')[1];
            while (events.length <= since) await sleep(100);
            return { events: events.slice(since, since + 2), cursor: Math.min(events.length, since + 2) };
        }",
    );
    let settings = ["readers=5", "messages=20", "interval=5ms", "cursor=json", "next=$.cursor"];
    assert_eq!(bundled("long-poll", &server.url(), &settings).delivery, all_delivered(20, 5));
}

#[test]
fn the_matrix_scenario_on_synapse_fills_its_gaps() {
    let synapse = Broker::start("synapse");
    let run = bundled(
        "matrix-sync",
        &synapse.url(),
        &["members=5", "messages=6", "interval=1ms", "page=1"],
    );
    let found = (run.delivery.delivered, run.delivery.lost, run.delivery.duplicated);
    assert_eq!(found, (30 * 4, 0, 0));
    assert!(run.latency["gap"].count > 0 && run.gates.iter().all(|gate| gate.holds == Some(true)));

    let run =
        bundled("matrix-sync", &synapse.url(), &["members=2", "messages=2", "interval=100ms"]);
    assert_eq!(run.delivery, all_delivered(4, 1));
    assert!(run.gates.iter().all(|gate| gate.holds == Some(true)), "{:?}", run.gates);
}

#[test]
fn yjs_on_its_own_server() {
    let server = Server::node(
        "yjs.js",
        "sockets.on('connection', (socket, { url }) => {
            if (url == '/closing') setTimeout(() => socket.close(4000, 'maintenance'), 300);
            if (url == '/locked') socket.on('message', data => new Uint8Array(data)[1] == 2 && socket.close(4001, 'read only'));
            if (url == '/rich?brief') setTimeout(() => socket.terminate(), 700);
        });
        // Every kind of content, which a listener must read past to know how far it has got.
        const rich = getYDoc('rich'), text = rich.getText('content');
        text.insert(0, 'b😀ld', { bold: true });
        text.insertEmbed(1, { image: 'x' });
        rich.getArray('list').push([1, -300, 1.5, 0.1, 'a', null, true, { a: [2n] }, new Uint8Array(2), new Y.Doc(), new Y.Map([['k', 1]])]);
        rich.getXmlFragment('xml').push([new Y.XmlElement('p'), new Y.XmlText('gone')]);
        rich.getXmlFragment('xml').delete(1);",
    );
    let run = bundled(
        "yjs-document",
        &server.url(),
        &["typists=4", "readers=3", "edits=5", "interval=10ms"],
    );
    assert_eq!(run.delivery, all_delivered(20, 6));
    assert_eq!(server.get("/chatstorm")["text"].as_str().unwrap().split_whitespace().count(), 20);

    let renewals = || server.get("/")["renewals"].as_u64().unwrap();
    let before = renewals();
    Checks::of("yjs", server.url())
        .delivers(
            "{ connect: /idle, heartbeat: 300ms }, listen: a",
            "1.5s",
            r#"{ publish: content, data: "😀{{ round }}{{ stamp('a') }}," }"#,
        )
        .fails("{ connect: /idle, auth: { token: wrong } }", Handshake, "bad token")
        .fails(
            "connect: /locked, { publish: content, data: a }, expect: never",
            Closed,
            "4001 read only",
        )
        .fails("connect: /closing, expect: never", Closed, "4000 maintenance")
        .hold();
    assert!(renewals() - before >= 4 * USERS + 2 * USERS);
    let merged = server.get("/idle");
    let rounds = merged["text"]
        .as_str()
        .unwrap()
        .split_terminator(',')
        .map(|edit| edit.chars().nth(1).unwrap());
    assert_eq!(rounds.collect::<String>(), "01234".repeat(USERS as usize));

    let speaking = r#"connect: /rich, barrier: go, { every: 30ms, times: 50, steps: [{ publish: content, data: "é😀{{ stamp('a') }}" }] }"#;
    resumes("yjs", &server.url(), "connect: /rich?brief", speaking);
}
