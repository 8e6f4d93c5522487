//! `init`, the schema, completions and signed tokens.

use std::path::Path;

use chatstorm_scenario::{Choices, Scenario, bundled};
use serde_json::json;

use crate::support::{Chatstorm, Server, node};

const SCHEMA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/scenario.schema.json");

#[test]
fn init_writes_a_bundled_scenario_and_replaces_nothing_unasked() {
    let text = |name| Scenario::bundled(name).unwrap().text().to_owned();
    assert_eq!(Chatstorm::new(["init"]).exits(0).read("broadcast.yaml"), text("broadcast"));
    let over_mine = || Chatstorm::new(["init", "poll-burst"]).file("poll-burst.yaml", "mine");
    let refused = over_mine().exits(2);
    assert!(refused.stderr.contains("--force") && refused.read("poll-burst.yaml") == "mine");
    assert_eq!(over_mine().args(["--force"]).exits(0).read("poll-burst.yaml"), text("poll-burst"));
    assert_eq!(over_mine().args(["--out", "-"]).exits(0).stdout, text("poll-burst"));
    assert!(Chatstorm::new(["init", "brodcast"]).exits(2).stderr.contains("`broadcast`?"));
}

#[test]
fn the_committed_schema_is_the_one_that_the_compiler_gives() {
    let is_current =
        Chatstorm::new(["schema"]).exits(0).stdout == std::fs::read_to_string(SCHEMA).unwrap();
    assert!(is_current, "run `cargo run -- schema > docs/scenario.schema.json`");
}

/// Those that Ajv refuses.
fn refused_by_schema(scenarios: &[String]) -> Vec<&String> {
    let schema = Chatstorm::new(["schema"]).exits(0);
    let write = |name: String, text: &String| {
        std::fs::write(schema.path(&name), text).unwrap();
        schema.path(name).display().to_string()
    };
    let mut arguments = vec!["validate.js".to_owned(), write("schema".into(), &schema.stdout)];
    arguments.extend(scenarios.iter().enumerate().map(|(at, text)| write(at.to_string(), text)));
    let index = |path| Path::new(path).file_name()?.to_str()?.parse::<usize>().ok();
    let refused = node(arguments.iter().map(String::as_str));
    refused.lines().map(|path| &scenarios[index(path).unwrap()]).collect()
}

#[test]
fn the_schema_takes_every_bundled_scenario_and_refuses_what_check_refuses() {
    let good: Vec<String> = bundled().map(|scenario| scenario.text().to_owned()).collect();
    let group = |fields: &str| format!("target: ws://h\ngroups: {{ a: {{ {fields} }} }}");
    let step = |step: &str| group(&format!("users: 1, steps: [connect: /, {step}]"));
    let bad = [
        "name: no groups".to_owned(),
        step("wait: 1s") + "\nprotocol: smoke",
        step("wait: 1s") + "\ngate: []",
        group("users: many, steps: [wait: 1s]"),
        group("users: 1, steps: []"),
        group("users: 1, steps: [connect: /], reconnect: { tries: 3 }"),
        step("conect: /"),
        step("wait: 5"),
        step("{ get: /, timout: 1s }"),
        step("{ get: /, send: hi }"),
        step("{ get: /, save: { a: token } }"),
        step("{ expect: hi, optional: perhaps }"),
        step("{ repeat: 2, steps: [{ pick: [{ steps: [sned: hi] }] }] }"),
    ];
    for text in &bad {
        assert!(Scenario::from_text("s", text).plan(&Choices::default()).is_err(), "{text}");
    }
    let all = [&good[..], &[step("disconnect")], &bad].concat();
    assert_eq!(refused_by_schema(&all), bad.iter().collect::<Vec<_>>());
}

#[test]
fn bash_completes_commands_and_their_flags() {
    let script = Chatstorm::new(["completions", "bash"]).exits(0).stdout;
    let ask = r#"
        ask() { COMP_WORDS=(chatstorm "$@") COMP_CWORD=$#; _chatstorm chatstorm "${!#}"; echo "${COMPREPLY[@]}"; }
        ask imp; ask debug --show"#;
    let bash = std::process::Command::new("bash").args(["-c", &(script + ask)]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&bash.stdout), "import\n--show-secrets\n");
}

#[test]
fn node_verifies_the_tokens_of_every_algorithm() {
    let server = Server::ws(
        "const crypto = process.getBuiltinModule('crypto'), seen = [];
        const pairs = { RS256: ['rsa', { modulusLength: 2048 }], ES256: ['ec', { namedCurve: 'P-256' }], EdDSA: ['ed25519'] };
        for (const alg in pairs) pairs[alg] = crypto.generateKeyPairSync(...pairs[alg]);
        const pem = (alg, type) => pairs[alg].privateKey.export({ format: 'pem', type });
        on.request = ({ url }, token) => {
            if (url == '/seen') return seen;
            if (url == '/keys') return [['RS256', 'pkcs8'], ['RS256', 'pkcs1'], ['ES256', 'pkcs8'], ['ES256', 'sec1'], ['EdDSA', 'pkcs8']]
                .map(([alg, type]) => [alg, pem(alg, type)]).concat(['HS256', 'HS384', 'HS512'].map(alg => [alg, 'sh']));
            const [head, body, signature] = token.split('.').map(part => Buffer.from(part, 'base64url'));
            const { alg, kid } = JSON.parse(head), { sub, iat, exp } = JSON.parse(body), signed = Buffer.from(token.replace(/[.][^.]*$/, ''));
            const holds = pairs[alg]
                ? crypto.verify(alg == 'EdDSA' ? null : 'sha256', signed, { key: pairs[alg].publicKey, dsaEncoding: 'ieee-p1363' }, signature)
                : crypto.createHmac('sha' + alg.slice(2), 'sh').update(signed).digest().equals(signature);
            return seen.push([holds, kid, sub, exp - iat, Math.abs(iat - Date.now() / 1000) < 100]);
        }",
    );
    let scenario = r#"
        groups:
          a:
            users: 1
            steps:
              - { get: /keys, save: { keys: $ } }
              - for_each: "{{ keys }}"
                steps:
                  - post: /
                    body: "{{ jwt({'sub': user.id}, item[1], alg=item[0], expires='1h', header={'kid': 'k'}) }}"
    "#;
    Chatstorm::run(scenario, &server).passes();
    assert_eq!(server.get("/seen"), json!(vec![json!([true, "k", 0, 3600, true]); 8]));
}

#[test]
fn a_signing_key_reaches_no_result_whatever_it_is_called() {
    let scenario = r#"
        params: { signing: a, app: { salt: nested-SECRET }, other: plain-value }
        groups:
          a:
            users: 1
            steps:
              - mark: "{{ other | hmac(app.salt) }} {{ jwt({'a': [1, ')']}, signing ~ '!') }}"
              - mark: "{{ jwt({'sub': user.id}, 'typed-SECRET', alg='wrong') }}"
    "#;
    let outcome = Chatstorm::scenario(scenario).args(["--set", "signing=set-SECRET"]).exits(3);
    assert_eq!(outcome.run().errors.total, 1);
    let stored = outcome.read("out/result.json") + &outcome.stdout;
    assert!(!stored.contains("SECRET") && !stored.contains("eyJ"), "{stored}");
    assert!(stored.contains("plain-value") && stored.contains("`alg` is HS256"));
}
