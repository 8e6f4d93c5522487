//! The headers that chatstorm adds to a scenario's own.

use serde_json::json;

use crate::support::{Chatstorm, Server};

/// Runs the steps, and returns one header of each request and upgrade.
fn sent(header: &str, protocol: &str, steps: &str) -> (serde_json::Value, String) {
    let server = Server::ws(&format!(
        "const seen = [], keep = ({{ url, headers }}) => seen.push({{ url, ...headers }}['{header}'] ?? null);
        on.connect = (socket, request) => (keep(request), socket.json({{ type: 'welcome' }}));
        on.request = (request, body, response) => {{
            if (request.url == '/seen') return seen;
            keep(request);
            if (request.url == '/far') response.writeHead(302, {{ Location: '/' + 'x'.repeat(9000) }});
            else response.setHeader('Set-Cookie', ['session=stored', 'other=1']);
            return 0;
        }}"
    ));
    let scenario =
        format!("protocol: {protocol}\ngroups: {{ a: {{ users: 1, steps: [{steps}] }} }}");
    Chatstorm::run(&scenario, &server).passes();
    (server.get("/seen"), server.url())
}

#[test]
fn an_upgrade_names_its_origin_unless_the_scenario_says_otherwise() {
    let steps = "get: /, connect: /, { connect: /, as: b, headers: { Host: chat.test } },
        { connect: /, as: c, headers: { Origin: 'https://page.test' } },
        { connect: /, as: d, headers: { Origin: '' } }";
    let (origins, url) = sent("origin", "websocket", steps);
    assert_eq!(origins, json!([null, url, "http://chat.test", "https://page.test", null]));
}

#[test]
fn no_subprotocol_or_cookie_is_sent_twice() {
    let steps = "{ connect: /, subprotocols: [a, actioncable-v1-json],
        headers: { Sec-WebSocket-Protocol: 'actioncable-v1-json, b, a' } }";
    assert_eq!(
        sent("sec-websocket-protocol", "actioncable", steps).0,
        json!(["a, actioncable-v1-json, b"])
    );
    let steps = "get: /, { connect: /, headers: { Cookie: 'mine=2; session=given' } }";
    assert_eq!(sent("cookie", "websocket", steps).0[1], "mine=2; session=given; other=1");
}

#[test]
fn long_cookies_subprotocols_and_locations_go_whole() {
    let long = "x".repeat(9000);
    let steps = format!("get: /, {{ get: /, headers: {{ Cookie: session={long} }} }}");
    assert_eq!(sent("cookie", "websocket", &steps).0[1], format!("session={long}; other=1"));
    let steps = format!("{{ connect: /, headers: {{ Sec-WebSocket-Protocol: {long} }} }}");
    assert_eq!(sent("sec-websocket-protocol", "websocket", &steps).0[0], long);
    assert_eq!(sent("url", "websocket", "get: /far").0[1], format!("/{long}"));
}
