//! A name with several addresses.

use std::net::{TcpListener, TcpStream};

use chatstorm::result::Run;
use nix::sys::socket::{Backlog, listen};
use serde_json::json;

use crate::support::{Chatstorm, Server};

/// Also listens on 127.0.0.`first` to 127.0.0.4, and keeps the addresses at which it saw each user.
fn server(first: u8) -> Server {
    Server::ws(&format!(
        "const seen = {{}};
        const keep = ({{ url, socket }}) => (seen[url] ??= new Set()).add(socket.localAddress.at(-1));
        on.connect = (socket, request) => keep(request);
        on.request = (request) => request.url == '/' ? Object.values(seen).map(it => [...it].join('+')).sort() : (keep(request), 0);
        const listen = server.listen.bind(server);
        server.listen = (options, then) => listen(options, async () => {{
            for (let n = {first}; n <= 4; n++) {{
                const more = new (Object.getPrototypeOf(server.constructor))(socket => server.emit('connection', socket));
                await new Promise(done => more.listen(server.address().port, `127.0.0.${{n}}`, done));
            }}
            then();
        }})"
    ))
}

/// Twelve users, on a machine where `chat.test` is 127.0.0.2 to 127.0.0.4.
fn visit(server: &Server) -> Run {
    let script = r#"mount --bind hosts /etc/hosts && exec "$@""#;
    let wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"];
    let scenario = r#"groups: { a: { users: 12, steps: [
        get: "/{{ user.id }}", barrier: b, get: "/{{ user.id }}", connect: "/{{ user.id }}"] } }"#;
    let hosts = "127.0.0.2 chat.test\n127.0.0.3 chat.test\n127.0.0.4 chat.test\n";
    let url = format!("http://chat.test:{}", server.port);
    Chatstorm::capped(&wrapper, scenario, &url).file("hosts", hosts).passes()
}

#[test]
fn users_are_dealt_over_a_names_addresses_and_each_keeps_to_its_own() {
    let server = server(2);
    visit(&server);
    assert_eq!(server.get("/"), json!([["2"; 4], ["3"; 4], ["4"; 4]].concat()));
}

#[test]
fn an_address_that_refuses_or_never_answers_fails_nobody() {
    let server = server(3);
    assert_eq!(visit(&server).traffic.connections, 12);

    // Once a listener's queue is full, the kernel ignores further attempts to connect.
    let silent = TcpListener::bind(("127.0.0.2", server.port)).unwrap();
    listen(&silent, Backlog::new(0).unwrap()).unwrap();
    let _queued = TcpStream::connect(silent.local_addr().unwrap()).unwrap();
    assert_eq!(visit(&server).traffic.connections, 12);
}
