//! HTTP steps.

use serde_json::json;

use crate::support::{Chatstorm, Server};

/// Keeps each request, and gives them all at `/seen`.
fn recorder() -> Server {
    Server::ws(
        "const seen = [];
        const keep = (request, body) => seen.push({ line: `${request.method} ${request.url}`, body, ...request.headers });
        on.connect = (socket, request) => keep(request);
        on.request = (request, body, response) => {
            if (request.url == '/seen') return seen;
            keep(request, body.length > 1000 ? 'long' : body);
            if (request.url.startsWith('/login')) response.setHeader('Set-Cookie', `who=${request.url.at(-1)}; Path=/`);
            response.setHeader('X-Next', 'a&b');
            return { page: '<input value=\"x9\">', rooms: [{ id: 1 }, { id: 2 }] };
        }",
    )
}

#[test]
fn bodies_headers_and_saved_values_reach_the_server_as_they_should() {
    let server = recorder();
    let scenario = r#"
        groups:
          a:
            users: 1
            data: users.csv
            headers: { X-Group: "{{ user.id }}", X-Both: group }
            steps:
              - post: /a
                json: { name: "{{ row.name }}", pin: "{{ row.pin }}", n: "{{ user.index + 1 }}" }
                headers: { x-both: step }
                save:
                  next: { header: X-Next }
                  csrf: { regex: 'value=\\"(\w+)' }
                  ids: $.rooms[*].id
                  absent: { at: $.nope, default: 0 }
              - put: /b?q={{ next }}
                form: { csrf: "{{ csrf }}", id: "{{ ids }}", name: "{{ row.name }}" }
              - patch: /c
                body: "{{ absent }} as it is"
              - { post: /d, file: users.csv }
              - { post: /e, random_bytes: 200KB }
              - delete: /f
    "#;
    let table = "Name;PIN\n\"a \"\"b\"\" 語\";00123\n";
    let run = Chatstorm::run(scenario, &server).file("users.csv", table).passes();
    let seen = server.get("/seen");
    let lines: Vec<_> = seen
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["line"], it["content-type"], it["body"]]))
        .collect();
    let expected = json!([
        ["POST /a", "application/json", r#"{"name":"a \"b\" 語","pin":"00123","n":1}"#],
        [
            "PUT /b?q=a%26b",
            "application/x-www-form-urlencoded",
            "csrf=x9&id=1&id=2&name=a+%22b%22+%E8%AA%9E"
        ],
        ["PATCH /c", "text/plain; charset=utf-8", "0 as it is"],
        ["POST /d", "application/octet-stream", table],
        ["POST /e", "application/octet-stream", "long"],
        ["DELETE /f", null, ""],
    ]);
    assert_eq!(json!(lines), expected);
    assert_eq!(
        json!([seen[0]["x-group"], seen[0]["x-both"], seen[4]["content-length"]]),
        json!(["0", "step", "200000"])
    );
    assert_eq!((run.traffic.requests, run.traffic.sockets), (6, 1));
}

#[test]
fn each_user_has_its_own_cookies_also_on_its_socket() {
    let server = recorder();
    let scenario = r#"groups: { a: { users: 4, steps: [get: "/login{{ user.id }}", barrier: b, get: "/{{ user.id }}", connect: "/{{ user.id }}"] } }"#;
    Chatstorm::run(scenario, &server).passes();
    let seen = server.get("/seen");
    let later = seen.as_array().unwrap()[4..]
        .iter()
        .map(|it| (it["line"].as_str().unwrap(), it["cookie"].as_str().unwrap()));
    assert_eq!(later.filter(|(line, cookie)| line[5..] == cookie[4..]).count(), 8);
}

#[test]
fn a_value_cannot_add_a_header() {
    let scenario = r#"groups: { a: { users: 1, steps: [get: /, { get: /, headers: { A: "{{ user.id }}\r\nB: 1" } }] } }"#;
    let run = Chatstorm::run(scenario, &Server::ws("")).exits(3).run();
    assert_eq!(run.traffic.requests, 1);
    assert!(run.errors.groups[0].example.contains("line break"));
}

#[test]
fn arrivals_share_idle_connections_unless_told_not_to() {
    let server = Server::ws("");
    let scenario = |how| {
        format!(
            "groups: {{ a: {{ arrive: 100/s, for: 2s, http_connections: {how}, steps: [get: /, get: /] }} }}"
        )
    };
    assert!(Chatstorm::run(&scenario("shared"), &server).passes().traffic.sockets < 150);
    assert_eq!(Chatstorm::run(&scenario("per_user"), &server).passes().traffic.sockets, 200);
}

#[test]
fn a_long_poll_that_returns_ten_at_a_time_loses_nothing() {
    let server = Server::ws(
        "const events = [];
        on.request = async (request, body) => {
            if (request.method == 'POST') return events.push(body);
            const since = +request.url.split('=')[1];
            while (events.length <= since) await sleep(50);
            const page = events.slice(since, since + 10);
            return { page, next: since + page.length };
        }",
    );
    let scenario = r#"
        params: { since: 0 }
        groups:
          readers:
            users: 3
            steps:
              - listen: a
              - background:
                  - repeat: forever
                    steps: [{ get: "/events?since={{ since }}", audit: true, save: { since: $.next } }]
              - barrier: go
          writer:
            users: 1
            steps: [barrier: go, { repeat: 35, steps: [{ post: /, body: "{{ stamp('a') }}" }] }]
    "#;
    assert_eq!(Chatstorm::run(scenario, &server).passes().delivery.delivered, 105);
}
