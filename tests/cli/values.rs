//! Values reach the server, and come from it, as they are.

use serde_json::json;

use crate::support::{Chatstorm, Server};

/// Keeps what users sent to `/keep` or over a socket, for a GET of `/kept`.
fn keeper(script: &str) -> Server {
    Server::ws(&format!(
        "const kept = []; let reply = () => ({{}});
        on.message = (_, text) => kept.push(text);
        {script};
        on.request = (request, body, response) => request.url == '/kept' ? kept
            : request.url == '/keep' ? kept.push(body) : reply(request, response)"
    ))
}

fn one_user(steps: &str) -> String {
    format!("groups: {{ a: {{ users: 1, steps: [{steps}] }} }}")
}

#[test]
fn an_integer_of_any_length_keeps_its_digits() {
    for id in ["9007199254740993", "18446744073709551616", "-99999999999999999999", &"7".repeat(78)]
    {
        let server = keeper(&format!(
            r#"reply = (_, response) => void response.end('{{"id":{id},"all":[{{"id":{id}}}]}}')"#
        ));
        let steps = format!(
            r#"{{ get: /, check: {{ id: {id} }}, save: {{ id: $.id, at: "$.all[0].id", all: $.all, each: $..id }} }},
            {{ post: /keep, json: ["{{{{ id }}}}", "{{{{ at }}}}", "{{{{ all }}}}", "{{{{ each }}}}", "n{{{{ id }}}}", {id}, "{{{{ '{id}' | int }}}}", "{{{{ id == at }}}}"] }},
            {{ post: /keep, body: "{{{{ (jwt({{'sub': id}}, 'hush') | split('.'))[1] | b64decode }}}}" }},
            {{ get: /, check: {{ id: {}1 }} }}"#,
            &id[..id.len() - 1]
        );
        let errors = Chatstorm::run(&one_user(&steps.replace('\n', " ")), &server).fails().errors;
        assert!(
            errors.total == 1 && errors.groups[0].example.contains("does not match"),
            "{errors:?}"
        );
        let list = format!(r#"[{id},{id},[{{"id":{id}}}],[{id},{id}],"n{id}",{id},{id},true]"#);
        assert_eq!(server.get("/kept"), json!([list, format!(r#"{{"sub":{id}}}"#)]));
    }
}

#[test]
fn bytes_stay_bytes_and_are_never_sent_as_other_text() {
    let server = keeper("reply = () => ({ blob: '/wCA' })");
    let save = "{ get: /, save: { blob: $.blob } }";
    let spelled = r#"{ post: /keep, body: "{{ blob | b64decode | hex }} {{ blob | b64decode | urlencode }}" }"#;
    Chatstorm::run(&one_user(&format!("{save}, {spelled}")), &server).passes();
    for raw in [r#"body: "{{ blob | b64decode }}""#, r#"json: ["{{ '/wCA' | b64decode }}"]"#] {
        let outcome =
            Chatstorm::run(&one_user(&format!("{save}, {{ post: /keep, {raw} }}")), &server)
                .finish();
        assert!(outcome.run().errors.groups[0].example.contains("these bytes are not text"));
    }
    assert_eq!(server.get("/kept"), json!(["ff0080 %FF%00%80"]));
}

#[test]
fn a_reply_of_json_lines_is_checked_and_saved_from_line_by_line() {
    let server = keeper(
        r#"reply = (_, response) => void response.end('{"open":1}\n{"id":"a"}\r\n{"id":"b"}\n')"#,
    );
    let steps = r#"{ get: /, check: { id: b }, save: { first: $.open, last: $.id, all: $..id } }, { post: /keep, json: ["{{ first }}", "{{ last }}", "{{ all }}"] }, { get: /, check: { id: b, open: 1 } }"#;
    assert_eq!(Chatstorm::run(&one_user(steps), &server).fails().errors.total, 1);
    assert_eq!(server.get("/kept"), json!([r#"[1,"b",["a","b"]]"#]));
}

#[test]
fn each_line_of_a_frame_is_there_for_expect_react_watch_and_probes() {
    let server = keeper(
        r#"let word = '';
        const lines = (...all) => all.map((line) => JSON.stringify(line)).join('\n');
        on.message = (socket, text) => {
            if (text == 'go') socket.send(lines({ is: 'a', n: 1 }, { is: 'ping', n: 2 }, { is: 'b', n: 3 }, { is: 'ping', n: 4 }));
            else if (text == 'like') socket.send(lines({ is: 'other', count: 9 }, { is: 'likes', count: 1 }, { is: 'other', count: 9 }));
            else if (text == 'plain') socket.send('WELCOME\nsession:s1');
            else if (text.length == 21) word = text;
            else kept.push(text);
        };
        reply = (_, response) => void response.end(lines({ hit: 'x' }, { hit: word }))"#,
    );
    let scenario = r#"
        groups:
          a:
            users: 1
            steps:
              - connect: /
              - { react: { is: ping }, save: { ping: $.n }, steps: [send: "pong {{ ping }}"] }
              - { watch: likes, match: { is: likes }, at: $.count, from: 0 }
              - send: go
              - { expect: { is: b }, save: { b: $.n } }
              - { expect: { is: a }, save: { a: $.n } }
              - { send: like, bump: likes }
              - send: plain
              - { expect: WELCOME, save: { id: { regex: 'session:(\w+)' } } }
              - send: "{{ a }} {{ b }} {{ id }}"
              - { probe: seen, write: [send: "{{ probe }}"], read: [get: /], at: $.hit, timeout: 5s }
    "#;
    let run = Chatstorm::run(scenario, &server).passes();
    assert_eq!((run.latency["likes"].count, run.probes["seen"].shown), (1, 1));
    assert_eq!(server.get("/kept"), json!(["pong 2", "pong 4", "1 3 s1"]));
}

#[test]
fn save_finds_a_cookie_that_an_earlier_reply_or_a_redirect_set() {
    let server = keeper(
        "reply = ({ url }, response) => {
            if (url == '/login') response.writeHead(302, { location: '/home', 'set-cookie': ['csrf=a%3Db; Path=/', 'csrf=admin; Path=/admin'] });
            if (url == '/logout') response.setHeader('set-cookie', 'csrf=; Path=/; Max-Age=0');
            return {};
        }",
    );
    let scenario = r#"
        groups:
          a:
            users: 1
            steps:
              - { get: /login, save: { a: { cookie: csrf } } }
              - { get: /home, save: { b: { cookie: csrf } } }
              - { get: /admin/x, save: { c: { cookie: csrf } } }
              - { post: /keep, body: "{{ a }} {{ b }} {{ c }}" }
              - { get: /home, save: { d: { cookie: other } } }
    "#;
    let errors = Chatstorm::run(scenario, &server).fails().errors;
    assert!(errors.groups[0].example.ends_with("there is no cookie `other`"), "{errors:?}");
    assert_eq!(server.get("/kept"), json!(["a=b a=b admin"]));
}

#[test]
fn save_names_a_header_that_the_reply_lacks() {
    let scenario = one_user("{ get: /, save: { page: { header: x-next-page } } }");
    let errors = Chatstorm::run(&scenario, &keeper("")).fails().errors;
    assert!(errors.groups[0].example.ends_with("has no header `x-next-page`"), "{errors:?}");
}

#[test]
fn check_refuses_what_a_template_would_not_carry_out() {
    let check = |text: &str| {
        let scenario = one_user(&format!("connect: /, set: {{ x: a }}, send: {}", json!(text)));
        Chatstorm::new(["check", "s.yaml", "--target", "ws://127.0.0.1:1"]).scenario_file(&scenario)
    };
    for (text, cause) in [
        ("{% if user.id %}a{% endif %}", "no `{% %}` statements"),
        ("a {# was {{ x }} #}", "no `{# #}` comments"),
        ("{{ x | nosuch }}", "unknown filter `nosuch`"),
        ("{{ 1 if true else 2 | nosuch }}", "unknown filter `nosuch`"),
        ("{{ [x] | map('nosuch') | list }}", "unknown filter `nosuch`"),
        ("{{ x is not nosuch }}", "unknown test `nosuch`"),
        ("{{ [x] | select('nosuch') | list }}", "unknown test `nosuch`"),
        ("{{ nosuch(x) | default(1) }}", "unknown function `nosuch`"),
        ("{{ x.upper() }}", "no method `upper`"),
    ] {
        let refusal = check(text).exits(2).stderr;
        assert!(refusal.contains(cause) && refusal.contains("s.yaml:1:"), "{refusal}");
    }
    let fine = "{% {{ '%}' }} {{ x | upper ~ '| no' if not (x is not defined) and x in ('a') else [x] | map('lower') | join }}";
    check(fine).exits(0);
}
