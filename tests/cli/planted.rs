//! Secrets are planted in every place and spelling, and every output is searched for them.

use std::path::Path;

use crate::support::{Chatstorm, Outcome, Server};

/// Each secret starts with one of these, so a piece of one is found too.
const MARKS: [&str; 2] = ["PLANT", "98765432"];

/// Refuses each request with its own status, and quotes a secret in the way that the path names.
const TELLER: &str = r#"
    const html = (text) => text.replace(/[&<>"']/g, (sign) => `&#${sign.charCodeAt(0)};`);
    const ways = {
        html: (_, body) => `<i>${html(JSON.parse(body).note)}</i>`,
        twice: (_, body) => encodeURIComponent(JSON.stringify({ sent: body })),
        base64: (_, body) => Buffer.from(body).toString('base64'),
        cut: ({ headers }) => `no such ${headers.authorization.slice(7, 21)}...`,
        cookie: ({ headers }) => `no ${decodeURIComponent(headers.cookie).slice(4)}`,
        values: ({ headers, url }) => [...Object.values(headers), ...new URL(url, 'http://h').searchParams.values()].reverse().join(' ').slice(0, 400),
        numbers: () => '{"password": 98765432105, "token": ["PLANTa"], "credentials": {"v": "PLANTb"}}',
        nested: () => JSON.stringify({ data: JSON.stringify({ access_token: 'PLANTc' }) }),
        python: () => "ValueError: {'access_token': 'PLANTd'}",
        ended: ({ headers }, _, response) => (response.setHeader('Set-Cookie', 'sid=; Path=/'), `ended ${headers.cookie.slice(4)}`),
    };
    on.request = (request, body, response) => {
        const way = request.url.split('?')[0].slice(1);
        if (way == 'metrics') return void response.end('hits{path="/hook/PLANTsaved0123456789"} 1\n');
        if (way == 'login') {
            response.setHeader('Set-Cookie', 'sid=s%3APLANTcookie.a%2Bb; Path=/');
            return { token: 'PLANTsaved0123456789' };
        }
        response.statusCode = 400 + Object.keys(ways).indexOf(way);
        response.end(ways[way](request, body, response));
    };
    on.connect = (socket, { headers }) => socket.close(4000, headers['sec-websocket-protocol'].split(',').slice(1).join());
"#;

const SCENARIO: &str = r#"
    params: { given: PLANTparam }
    scrape: { url: /metrics, series: { hits: { metric: hits, by: path } } }
    groups:
      u:
        users: 1
        data: users.csv
        steps:
          - { post: /login, save: { token: $.token } }
          - mark: "{{ token }} {{ row.name }}"
          - for_each: [html, twice, base64, cut, cookie, values, numbers, nested, python, ended]
            steps:
              - post: "/{{ item }}?code=PLANTcode"
                headers: { Authorization: "Bearer {{ token }}", X-Signature: PLANTtyped, X-Api-Key: "{{ given }}" }
                json: { note: "{{ env.NOTE }}", secrets: [PLANTlist, 98765432106] }
          - connect: /
            subprotocols: [access_token, PLANTproto, v1.PLANT8f3a91c2]
          - wait: 300ms
"#;

fn chatstorm(command: &str, server: &Server, flags: &[&str]) -> Chatstorm {
    let target = server.url().replace("//", "//ann:PLANTurl@") + "/?sig=PLANTsig&t=PLANTquery";
    let targets = flags.iter().flat_map(|flag| [*flag, &target]);
    Chatstorm::new([command, "s.yaml"].into_iter().chain(targets))
        .scenario_file(SCENARIO)
        .file("users.csv", "name\nPLANTcell\n")
        .env("NOTE", "PLANT&\"env'")
}

fn files_in(folder: &Path) -> Vec<String> {
    let paths = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let read = |path: std::path::PathBuf| match path.is_dir() {
        true => files_in(&path),
        false => vec![std::fs::read_to_string(path).unwrap()],
    };
    paths.flat_map(read).collect()
}

#[track_caller]
pub fn assert_clean(outcome: &Outcome) {
    let printed = [outcome.stdout.clone(), outcome.stderr.clone()];
    for text in files_in(&outcome.path("out")).into_iter().chain(printed) {
        // These are the first mark in base64, at each of its three alignments.
        let marks = MARKS.iter().chain(&["UExBTl", "BMQU5U", "QTEFOV"]);
        let leak = text.lines().find(|line| marks.clone().any(|mark| line.contains(mark)));
        assert_eq!(leak, None);
    }
}

#[test]
fn no_output_of_a_run_holds_a_planted_secret() {
    let server = Server::ws(TELLER);
    let outcome = chatstorm("run", &server, &["--target"]).args(["--out", "out"]).exits(1);
    assert_clean(&outcome);
    let run = outcome.run();
    assert_eq!((run.errors.groups.len(), files_in(&outcome.path("out")).len() >= 7), (11, true));
    assert!(run.errors.groups.iter().all(|it| it.example.contains("***")), "{:?}", run.errors);
    assert_eq!(Vec::from_iter(run.server["hits"].parts.keys()), ["/hook/***"]);
}

#[test]
fn no_other_command_shows_a_planted_secret() {
    let server = Server::ws(TELLER);
    let compare = chatstorm("compare", &server, &["--old", "--new"]);
    let compared = compare.args(["--rounds", "1", "--out", "out"]).finish();
    assert!(!compared.results().runs[0].errors.groups.is_empty());
    assert_clean(&compared);

    // `debug` shows data cells, unless their column is named like a secret.
    let debugged = chatstorm("debug", &server, &["--target"]).file("users.csv", "name\nann\n");
    assert_clean(&debugged.exits(1));
    assert_clean(&chatstorm("check", &server, &["--target"]).exits(0));
    let misplaced =
        chatstorm("run", &server, &[]).args(["ws://ann:PLANT@127.0.0.1:1/?token=PLANT1"]);
    assert_clean(&misplaced.exits(2));
    for step in
        ["{ gett: '/?token=PLANT' }", "{ connect: /, subprotocols: [token, PLANT123], x: 1 }"]
    {
        let scenario = format!("groups: {{ a: {{ users: 1, steps: [{step}] }} }}");
        assert_clean(&chatstorm("check", &server, &["--target"]).scenario_file(&scenario).exits(2));
    }
}

#[test]
fn another_users_cookie_and_number_and_the_fixed_part_of_a_password_are_masked() {
    let server = Server::ws(
        "on.request = ({ url }, body, response) => {
            if (url == '/login') return response.setHeader('Set-Cookie', 'sid=PLANTcookie1') && { n: 9876543210 };
            response.statusCode = 401;
            return `PLANTcookie1 9876543210 ${JSON.parse(body).password}`;
        }",
    );
    let scenario = r#"
        groups:
          first: { users: 1, steps: [{ post: /login, save: { n: $.n } }, barrier: in] }
          second: { users: 1, steps: [barrier: in, { post: /, json: { password: "PLANTpw-{{ user.id }}" } }] }
    "#;
    assert_clean(&Chatstorm::run(scenario, &server).exits(1));
}

#[test]
fn a_channel_stays_readable_unless_it_is_named_like_a_secret() {
    let server = Server::ws(
        "on.request = () => ({ room: 'room-8f3a91c2', token: 'PLANT8f3a' }); on.message = () => {}",
    );
    for (channel, shown) in [
        ("room", "room-8f3a91c2"),
        ("row.team", "blue-team"),
        ("token", "***"),
        ("'of:' ~ row.password", "of:***"),
    ] {
        let scenario = format!(
            r#"
            drain: 200ms
            groups:
              a:
                users: 2
                data: users.csv
                cycle: true
                steps:
                  - {{ post: /, save: {{ room: $.room, token: $.token }} }}
                  - connect: /
                  - listen: "{{{{ {channel} }}}}"
                  - barrier: in
                  - send: "{{{{ stamp({channel}) }}}} {{{{ row.name }}}}"
            "#
        );
        let users = "name,team,password\nPLANTann,blue-team,PLANTpw\n";
        let outcome = Chatstorm::run(&scenario, &server).file("users.csv", users).exits(1);
        assert_clean(&outcome);
        let run = outcome.run();
        assert_eq!(run.traces.lost[0].channel, shown);
        assert!(run.faults[0].story.contains(&format!("`{shown}`")), "{:?}", run.faults);
    }
}

#[test]
fn a_goose_request_gives_away_no_path_and_takes_no_name_of_ours() {
    let servers = [(); 2].map(|()| {
        Server::ws(
            "let n = 0; on.request = async ({ url, headers }, _, response) => {
                if (url == '/seen') return n;
                n++;
                await sleep(5);
                if (url.startsWith('/reset')) response.statusCode = 404;
                return `no ${headers['x-api-key']}`;
            }",
        )
    });
    let mut command = Chatstorm::example("goose_names", ["run", "names", "--out", "out"]);
    for server in &servers {
        command = command.args(["--target", &server.url()]);
    }
    let outcome = command.args(["--set", "users=2", "--set", "duration=1s"]).exits(1);
    assert_clean(&outcome);
    let run = outcome.run();
    let mut names = Vec::from_iter(run.latency.keys());
    names.sort();
    assert_eq!(names, ["/listed", "GET in visit 1", "goose_connect", "goose_delivery", "http"]);
    let mut steps = Vec::from_iter(run.errors.groups.iter().map(|group| &group.step));
    steps.sort();
    assert_eq!(steps, ["users: GET in visit 1", "users: a Goose transaction", "users: quoted"]);
    assert!(servers.iter().all(|server| server.get("/seen") != 0), "each target has a user");
}
