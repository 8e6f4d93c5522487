//! Text from a scenario, a data file or a server stays text in a request and on the terminal.

use serde_json::json;

use crate::support::{Chatstorm, Server};

/// Keeps each request's URL, and answers with a value that tries to be more than one.
fn recorder() -> Server {
    Server::ws(
        r"const seen = [];
        on.connect = (socket, { url }) => seen.push(url);
        on.request = ({ url }) => url == '/seen' ? seen : seen.push(url) && { v: 'a/b?c#d&e=f %\r\nX: 1' }",
    )
}

#[test]
fn cells_and_saved_values_add_nothing_to_a_url_or_to_the_headers() {
    let server = recorder();
    let scenario = r#"groups: { a: { users: 1, data: d.csv, steps: [
        { get: "/{{ row.v }}?q={{ row.v }}", save: { v: $.v } },
        { repeat: 1, steps: [{ get: /cell, headers: { A: "{{ row.v }}" } }] },
        { repeat: 1, steps: [{ connect: /saved, headers: { A: "{{ v }}" } }] },
        { repeat: 1, steps: [{ connect: /offered, subprotocols: ["{{ v }}"] }] },
        connect: "/{{ v }}"] } }"#;
    let run =
        Chatstorm::run(scenario, &server).file("d.csv", "v\n\"x/y&z\nX: 1\"\n").exits(3).run();
    let (cell, saved) = ("x%2Fy%26z%0AX%3A%201", "a%2Fb%3Fc%23d%26e%3Df%20%25%0D%0AX%3A%201");
    assert_eq!(server.get("/seen"), json!([format!("/{cell}?q={cell}"), format!("/{saved}")]));
    assert_eq!(run.errors.total, 3, "{:?}", run.errors);
}

#[test]
fn nothing_steers_the_terminal() {
    let server = Server::ws(
        r"const words = 'said\x1b]0;title\x07\x9b2J\r\u202e';
        on.request = (request, body, response) => void response.writeHead(500).end(words);
        on.message = from => from.close(1011, words)",
    );
    let scenario = r#"
        name: "name\e[2J"
        about: "about\e[2J"
        drain: 100ms
        groups:
          "group\e[2J":
            users: 1
            data: d.csv
            steps: [{ repeat: 1, steps: [get: /] }, mark: "mark\e[2J", connect: /, send: "{{ stamp(row.v) }}", expect: never]
    "#;
    for (command, code) in [("run", 1), ("debug", 1), ("check", 0)] {
        let with_cell = Chatstorm::new([command, "s.yaml", "--target", &server.url()]);
        let outcome = with_cell.scenario_file(scenario).file("d.csv", "v\n\x1b[2J\n").exits(code);
        let shown = outcome.stdout + &outcome.stderr;
        let steers = |letter: char| letter.is_control() && letter != '\n' || letter == '\u{202e}';
        assert!(!shown.contains(steers) && (code == 0 || shown.contains("said")), "{shown:?}");
    }
}

#[test]
fn a_cell_cannot_lead_a_url_to_another_path_or_host() {
    let (home, away) = (recorder(), recorder());
    let steps =
        [r#"get: "/users/{{ row.up }}/admin""#, r#"get: "http://127.0.0.1:{{ row.port }}/""#];
    let scenario = format!(
        "groups: {{ a: {{ users: 1, data: d.csv, steps: [get: /, {{ repeat: 1, steps: [{}] }}, {}] }} }}",
        steps[0], steps[1]
    );
    let cells = format!("up,port\n..,{}@127.0.0.1:{}\n", home.port, away.port);
    let errors = Chatstorm::run(&scenario, &home).file("d.csv", cells).exits(3).run().errors;
    assert_eq!(errors.of_kind(chatstorm::result::ErrorKind::Scenario), 2, "{errors:?}");
    assert_eq!([home.get("/seen"), away.get("/seen")], [json!(["/"]), json!([])]);
}
