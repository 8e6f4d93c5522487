//! `debug`: what it shows, what it hides and what it cuts short.

use crate::support::{Chatstorm, Server};

fn debug(scenario: &str, server: &Server) -> Chatstorm {
    Chatstorm::new(["debug", "s.yaml", "--target", &server.url()]).scenario_file(scenario)
}

/// One user's lines, without their times.
fn lines_of<'a>(user: &str, shown: &'a str) -> Vec<&'a str> {
    shown.lines().filter_map(|line| Some(line.split_once(user)?.1.trim())).collect()
}

#[test]
fn one_user_of_each_group_meets_at_barriers_and_long_loops_are_cut() {
    let server = Server::ws("");
    let scenario = r#"
        groups:
          hosts:
            users: 3
            ramp: 1h
            data: rooms.csv
            steps:
              - { post: "/{{ row.room }}", json: { a: 1 }, save: { fine: $.ok } }
              - connect: /
              - barrier: go
              - { send: never, if: not fine }
              - every: 10ms
                for: 1h
                steps: [send: "{{ round }} {{ stamp('a') }}"]
          guests: { users: 5000, steps: [connect: /, listen: a, barrier: go] }
          crowd:
            arrive: 1000/s
            for: 1h
            steps:
              - wait: "{{ user.index + 1 }}h"
              - { repeat: "{{ user.index + 900 }}", steps: [get: /] }
              - { for_each: "{{ range(50) }}", steps: [get: /] }
    "#;
    let outcome = debug(scenario, &server).file("rooms.csv", "room\nred\nblue\ngreen\n").exits(0);
    let post = format!("> POST {}/red", server.url());
    let host = lines_of("hosts#0", &outcome.stdout);
    let request = ["post (line 8)", &post, "content-type: application/json", r#"{"a":1}"#];
    assert_eq!(host[..7], [&request[..], &["< 200", r#"{"ok":true}"#, "= fine: true"]].concat());
    assert_eq!(
        host[11..14],
        ["send (line 11), skipped", "every (line 12)", "send (line 14), round 0"]
    );

    let frames = |user, sign| -> Vec<_> {
        let lines = lines_of(user, &outcome.stdout).into_iter();
        lines.filter_map(|line| line.strip_prefix(sign)).collect()
    };
    assert_eq!(frames("guests#0", "< "), frames("hosts#0", "> ")[2..]);
    assert_eq!(frames("crowd#0", "> GET").len(), 6);
    assert!(!outcome.stdout.contains("#1") && !outcome.path("reports").exists());
    assert!(outcome.stdout.ends_with("errors: 0\ndelivery: 3 sent, 3 owed, 3 arrived\n"));
    assert!(outcome.stderr.contains("hosts: every (line 12)"), "{}", outcome.stderr);
}

#[test]
fn full_and_users_lift_the_cuts() {
    let scenario = "groups: { a: { users: 9, steps: [{ repeat: 5, steps: [get: /] }] } }";
    let shown = debug(scenario, &Server::ws("")).args(["--full", "--users", "2"]).exits(0).stdout;
    assert_eq!(shown.matches("> GET").count(), 10);
}

#[test]
fn secrets_are_hidden_from_the_frame_that_brings_them_unless_asked_for() {
    let server = Server::ws(
        "on.request = (request, body, response) => {
            response.setHeader('Set-Cookie', 'a=cookie-SECRET');
            return ['reply-SECRET', 'cookie-SECRET', body];
        };
        on.connect = (socket) => socket.json({ hello: 'frame-SECRET' })",
    );
    let scenario = r#"
        params: { password: param-SECRET, signing: jwt-SECRET }
        groups:
          a:
            users: 1
            data: users.csv
            steps:
              - post: "/?x={{ env.API }}"
                json: ["{{ password }}", "{{ row.pass }}", "{{ row.name }}", "{{ env.API | b64encode }}"]
                save: { token: "$[0]" }
              - connect: /
              - wait: 100ms
              - { expect: hello, save: { ticket: $.hello } }
              - send: "{{ token }} {{ ticket }} {{ signing }} {{ jwt({'sub': 'a'}, signing) }}"
    "#;
    let shown = |flags: &[&str]| {
        let command = debug(scenario, &server).file("users.csv", "name,pass\nannie,cell-SECRET\n");
        command.env("API", "env SECRET").args(flags.iter().copied()).exits(0).stdout
    };
    let (hidden, asked) = (shown(&[]), shown(&["--show-secrets"]));
    for secret in ["SECRET", "eyJ", "ZW52IFNFQ1JFVA"] {
        assert!(!hidden.contains(secret) && asked.contains(secret), "{hidden}");
    }
    assert!(hidden.contains("annie") && hidden.contains("> *** *** *** ***"), "{hidden}");
    assert!(asked.contains(r#"= ticket: "frame-SECRET""#), "{asked}");
}

#[test]
fn a_frame_cannot_steer_the_terminal_and_a_failed_step_fails_the_command() {
    let server = Server::ws(
        r"on.connect = (socket) => {
            socket.send('\x1b[2J\r\n\u202e\x9b');
            socket.send(Buffer.from([0xff, 65, 0]));
            socket.send('x'.repeat(5000));
            socket.send('end');
        }",
    );
    let scenario = "groups: { a: { users: 1, steps: [connect: /, expect: end, { expect: more, timeout: 50ms }] } }";
    let shown = debug(scenario, &server).exits(1).stdout;
    let lines = lines_of("a#0", &shown);
    let long = format!("< {}… (5 KB)", "x".repeat(1000));
    for line in [r"< \u{1b}[2J\r\n\u{202e}\u{9b}", r"< \xffA\u{0}", &long] {
        assert!(lines.contains(&line), "{line}\n{shown}");
    }
    assert!(lines.last().unwrap().starts_with("! timeout in expect (line 1): no frame"), "{shown}");
}
