//! Compression, bytes, redirects, and which addresses connections go between.

use chatstorm::result::ErrorKind;
use serde_json::json;

use crate::support::{Chatstorm, Server};

fn users(count: u32, steps: &str) -> String {
    format!("groups: {{ a: {{ users: {count}, steps: [{steps}] }} }}")
}

#[test]
fn deflate_is_offered_when_asked_for_and_works_on_any_terms() {
    for terms in
        ["", "serverNoContextTakeover: true", "clientMaxWindowBits: 9, serverMaxWindowBits: 10"]
    {
        let server = Server::ws(&format!(
            "sockets.options.perMessageDeflate = {{ threshold: 0, {terms} }};
            const seen = [];
            on.connect = (socket, request) => socket.on('close', () => seen.push(request.socket.bytesRead < 5000));
            on.message = (socket, text) => others(socket).forEach(other => {{
                other.send(text.slice(0, 9), {{ fin: false }});
                other.send(text.slice(9));
            }});
            on.request = async () => {{ while (sockets.clients.size) await sleep(10); return seen.splice(0) }}"
        ));
        for deflate in [true, false] {
            let steps = format!(
                r#"{{ connect: /, deflate: {deflate} }}, listen: a, barrier: b, send: "{{{{ text(900) }}}}",
                {{ repeat: 20, steps: [send: "{{{{ stamp('a') }}}}{{{{ 'la' * 200 }}}}"] }}"#
            );
            assert_eq!(Chatstorm::run(&users(2, &steps), &server).passes().delivery.delivered, 40);
            assert_eq!(server.get("/"), json!([deflate, deflate]), "{terms}");
        }
    }
}

#[test]
fn binary_frames_carry_the_bytes_that_were_written() {
    let server = Server::ws(
        "on.message = () => {};
        on.connect = socket => socket.on('message', (data, isBinary) => socket.send(`${isBinary} ${data.toString('hex')}.`))",
    );
    let steps = "connect: /, { send: '00 FF', binary: hex }, expect: true 00ff., { send: AP4=, binary: base64 },
        expect: true 00fe., { send: é, binary: true }, expect: true c3a9., send: é, expect: false c3a9., { send: xy, binary: hex }";
    let errors = Chatstorm::run(&users(1, steps), &server).exits(3).run().errors;
    assert!(errors.total == 1 && errors.groups[0].example.contains("not hex"), "{errors:?}");
}

#[test]
fn gzip_is_asked_for_and_inflated_also_in_an_error() {
    let server = Server::ws(
        "on.request = (request, body, response) => {
            response.writeHead(request.url == '/' ? 200 : 500, { 'Content-Encoding': request.headers['accept-encoding'] });
            response.end(zlib.gzipSync(JSON.stringify({ word: 'hello', more: ' '.repeat(100000) })));
        }",
    );
    let run =
        Chatstorm::run(&users(1, "{ get: /, check: { word: hello } }, get: /broken"), &server)
            .fails();
    assert!(
        run.errors.total == 1 && run.errors.groups[0].example.contains("500 {\"word\""),
        "{:?}",
        run.errors
    );
    assert!(run.traffic.bytes_in < 1000);
}

/// Redirects /STATUS?URL, and answers anything else with what it was sent.
fn redirector() -> Server {
    Server::ws(
        "on.request = ({ url, method, headers }, body, response) => {
            const [, status, to] = url.match(/^.(\\d+)\\?(.*)/) ?? [];
            if (status) return void response.writeHead(+status, { Location: to || url, 'Set-Cookie': 'session=s3cret' }).end();
            const { authorization = null, cookie = null, 'x-key': key = null } = headers;
            return { method, body, authorization, cookie, key };
        }",
    )
}

#[test]
fn redirects_are_followed_and_credentials_stay_at_their_origin() {
    let (home, away) = (redirector(), redirector());
    let away = away.url();
    let scenario = format!(
        r#"groups: {{ a: {{ users: 1, headers: {{ X-Key: k }}, steps: [
          {{ post: /302?/end, body: b, check: {{ method: GET, body: "", authorization: Basic dTpw, cookie: session=s3cret, key: k }} }},
          {{ post: /307?/end, body: b, check: {{ method: POST, body: b }} }},
          {{ put: /303?/308?/end, body: b, check: {{ method: GET, body: "" }} }},
          {{ get: "/302?{away}/302?/end", headers: {{ Authorization: a, Cookie: c=1 }}, check: {{ authorization: null, cookie: null, key: null }} }},
          {{ get: "/302?{away}/end", check: {{ authorization: null }} }},
          {{ get: /302?/end, status: 302 }},
          {{ get: /302?/end, redirects: false, save: {{ to: {{ header: Location }} }} }}] }} }}"#
    );
    let with_login = home.url().replace("//", "//u:p@");
    let run = Chatstorm::scenario(&scenario).args(["--target", &with_login]).passes();
    assert_eq!((run.traffic.requests, run.latency["http"].count), (14, 7));

    for (step, words) in [
        (format!("{{ post: '/307?{away}/end', body: password }}"), "another origin"),
        ("get: /302?".into(), "more than 10 times"),
        ("get: '/302?file:///none'".into(), "not to an HTTP URL"),
    ] {
        let errors = Chatstorm::run(&users(1, &step), &home).fails().errors;
        assert!(
            errors.of_kind(ErrorKind::Status) == 1 && errors.groups[0].example.contains(words),
            "{errors:?}"
        );
    }
}

const PEERS: &str = "const peers = [];
    on.connect = (socket, request) => peers.push(request.socket.remoteAddress);
    on.request = () => peers.splice(0).sort();";

#[test]
fn users_are_spread_over_targets_and_connections_over_sources() {
    let (one, two) = (Server::ws(PEERS), Server::ws(PEERS));
    let scenario = format!("target: [{}, {}]\n{}", one.url(), two.url(), users(8, "connect: /"));
    let evenly = json!(["127.0.0.2", "127.0.0.2", "127.0.0.3", "127.0.0.3"]);
    Chatstorm::scenario(&scenario).args(["--source", "127.0.0.2,127.0.0.3"]).passes();
    assert_eq!([one.get("/"), two.get("/")], [evenly.clone(), evenly]);

    let count = |server: &Server| server.get("/").as_array().unwrap().len();
    Chatstorm::run(&scenario, &two).passes();
    assert_eq!([count(&one), count(&two)], [0, 8]);
    Chatstorm::run(&users(3, "connect: /"), &two).args(["--target", &one.url()]).passes();
    assert_eq!([count(&one), count(&two)], [1, 2]);

    let stderr = Chatstorm::run(&scenario, &one).args(["--source", "192.0.2.1"]).exits(2).stderr;
    assert!(stderr.contains("not an address of this machine"), "{stderr}");
}

#[test]
fn ipv6_and_names_are_reached_and_only_a_name_is_timed_as_dns() {
    let server = Server::ws(&format!(
        "{PEERS} const listen = server.listen.bind(server);
        server.listen = (options, then) => listen({{ ...options, host: '::1' }}, then)"
    ));
    let url = format!("ws://[::1]:{}", server.port);
    let run = Chatstorm::scenario(&users(1, "connect: /, { get: /, check: '::1' }"))
        .args(["--target", &url])
        .passes();
    let samples =
        |run: &chatstorm::result::Run, part| run.latency.get(part).map_or(0, |it| it.count);
    assert_eq!(
        ["connect_dns", "connect_tcp", "connect_tls"].map(|part| samples(&run, part)),
        [0, 1, 0]
    );

    let server = Server::ws("");
    let url = format!("ws://localhost:{}", server.port);
    let run = Chatstorm::scenario(&users(1, "connect: /, disconnect, connect: /"))
        .args(["--target", &url])
        .passes();
    assert_eq!(["connect_dns", "connect_tcp"].map(|part| samples(&run, part)), [1, 2]);
}
