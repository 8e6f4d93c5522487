//! No secret reaches a file or the terminal, even from a server that repeats everything.

use crate::support::{Chatstorm, Server};

#[test]
fn a_server_that_repeats_every_secret_gets_none_into_a_result() {
    let server = Server::ws(
        "let logins = 0; on.request = (request, body, response) => {
            if (request.url.startsWith('/login')) {
                response.setHeader('Set-Cookie', 'sid=cookie-SECRET');
                return { a: `saved-SECRET-${logins++ % 2}`, access_token: 'unsaved-SECRET' };
            }
            response.statusCode = 500;
            const basic = Buffer.from(request.headers.authorization.slice(6), 'base64').toString();
            return { url: request.url, body: JSON.parse(body), jar: request.headers.cookie, basic, header: request.headers.authorization };
        };
        on.message = (from, text) => { others(from).forEach(to => { to.send(text); to.send(text) }) }",
    );
    let scenario = r#"
        params: { password: default-SECRET, db: "mysql://root:dsn-SECRET@db/x", copy: "{{ env.API }}", nested: { key: deep-SECRET }, n: "{{ env.N | int }}" }
        drain: 500ms
        groups:
          a:
            users: 2
            data: users.csv
            steps:
              - { post: /login, save: { a: $.a } }
              - connect: /
              - listen: "{{ row.pin }}"
              - barrier: go
              - mark: "{{ password }} {{ a }}"
              - send: "{{ stamp(row.pin) }} {{ a }} {{ row.pin }} {{ env.API }}"
              - repeat: 1
                steps: [{ post: /login, check: { ok: true } }]
              - post: "/fail?x={{ row.pin }}&y={{ env.API }}"
                json: ["{{ password }}", "{{ a }}", "{{ row.pin }}", "{{ nested.key }}"]
    "#;
    let target = server.url().replace("//", "//ann:url-SECRET@");
    let outcome = Chatstorm::scenario(scenario)
        .args(["--target", &target, "--set", "password=set-SECRET"])
        .env("N", "4821337799")
        .env("API", "env SECRET")
        .file("users.csv", "pin\ncell/SECRET\ncell/SECRET\n")
        .exits(1);
    let run = outcome.run();
    assert_eq!((run.errors.total, run.delivery.duplicated), (4, 2));
    let files = std::fs::read_dir(outcome.path("out"))
        .unwrap()
        .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    for text in files.chain([outcome.stdout.clone(), outcome.stderr.clone()]) {
        let leak = text.lines().find(|line| {
            line.contains("SECRET")
                || line.contains("4821337799")
                || line.contains("YW5uOnVybC1TRUNSRVQ")
        });
        assert_eq!(leak, None);
    }
}

#[test]
fn a_program_that_prints_its_environment_gets_none_of_it_into_a_result() {
    let scenario = "groups: { a: { users: 1, steps: [get: /, exec: [sh, -c, 'printf no >&2; sleep 0.2; echo \" $DSN\" >&2; false']] } }";
    let server = Server::ws("");
    let run = Chatstorm::run(scenario, &server).args(["--allow-exec"]);
    let errors = run.env("DSN", "env-SECRET").fails().errors;
    assert!(errors.groups[0].example.ends_with("no ***"), "{errors:?}");
}

#[test]
fn credentials_that_are_typed_into_steps_are_masked_where_a_server_repeats_them() {
    let server = Server::ws(
        "on.request = ({ headers }, body, response) => {
            response.statusCode = 401;
            const words = [headers['x-api-key'], headers.authorization.slice(6), headers.cookie.slice(2, 10)];
            return [...words, ...Object.values(JSON.parse(body))];
        }",
    );
    let scenario = "groups: { a: { users: 1, headers: { X-Api-Key: a-SECRET }, steps: [{ post: /,
        headers: { Authorization: Token b-SECRET, Cookie: s=c-SECRET; t=1 }, json: { password: d-SECRET, name: anna } }] } }";
    let errors = Chatstorm::run(scenario, &server).fails().errors;
    assert!(
        errors.groups[0].example.ends_with(r#"["***","***","***","***","anna"]"#),
        "{errors:?}"
    );
}

#[test]
fn a_refusal_quotes_no_secret() {
    for scenario in [
        r#"groups: { a: { users: "{{ env.API }}", steps: [get: /] } }"#,
        r#"groups: { a: { users: 1, steps: [get: "ftp://ann:url-SECRET@host/"] } }"#,
        "params: { password: typed-SECRET, a: [}",
    ] {
        let check = Chatstorm::new(["check", "s.yaml"]).scenario_file(scenario);
        let refusal = check.env("API", "env-SECRET").exits(2).stderr;
        assert!(refusal.contains("***") && !refusal.contains("SECRET"), "{refusal}");
    }
}
