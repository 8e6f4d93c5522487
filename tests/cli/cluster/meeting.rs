//! How workers are started and find their coordinator, and what is refused before any load.

use std::process::Command;

use super::lab::{HUB, Lab, REDIS};
use crate::support::Chatstorm;

const ROOM: &str = r#"groups: { a: { users: 5, steps: [connect: /, listen: a, barrier: b, send: "{{ stamp('a') }}"] } }"#;

#[test]
fn local_workers_run_a_bundled_scenario_and_leave_nothing_in_redis() {
    let lab = Lab::new(0);
    let run = [
        "run",
        "poll-burst",
        "--out",
        "out",
        "--variant",
        "each",
        "--workers",
        "2",
        "--on",
        "local",
    ];
    let small = ["--set", "voters=20", "--set", "window=1s", "--redis", REDIS];
    let outcome = lab.hub.chatstorm(&[], &run).args(small).finish();
    let votes = outcome.run().counter("votes").unwrap();
    assert_eq!((votes.sent, votes.watchers, votes.behind, votes.ahead), (20, 80, 0, 0));
    assert!(outcome.read("out/report.html").contains("clock offset"));
    assert_eq!(lab.hub.shell(&format!("redis-cli -h {HUB} dbsize")), "0\n");
}

#[test]
fn workers_get_included_files_and_the_setup_s_values_and_start_together() {
    let lab = Lab::new(2);
    let _server = lab.server(crate::actions::LOG);
    let scenario = format!("{}\n    include: more.yaml", crate::setup::REFRESH);
    let scenario = scenario.replace("setup: [get: /login]", "setup: [do: login]");
    let coordinator =
        lab.coordinator(&scenario).file("more.yaml", "actions: { login: [get: /login] }");
    let run = lab.run(coordinator, 0).run();
    assert_eq!((run.traffic.requests, run.latency["http"].count), (4, 4));

    let broken = lab.coordinator(&scenario).file("more.yaml", "actions: { login: [get: /bad] }");
    assert!(lab.run(broken, 3).run().invalid[0].contains("no entry"));
}

#[test]
fn redis_may_have_a_password_and_tls_and_the_password_goes_nowhere() {
    let folder = tempfile::tempdir().unwrap();
    let [key, certificate] =
        ["key", "pem"].map(|name| folder.path().join(name).display().to_string());
    let request = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=redis -keyout {key} -out {certificate} \
         -addext subjectAltName=IP:{HUB} -addext basicConstraints=CA:FALSE"
    );
    assert!(
        Command::new("openssl").args(request.split_whitespace()).output().unwrap().status.success()
    );
    let options = format!(
        "--port 0 --tls-port 6380 --tls-auth-clients no --tls-cert-file {certificate} --tls-key-file {key} --requirepass hun/ter@2"
    );
    let lab = Lab::with_redis(0, &Vec::from_iter(options.split(' ')));
    let _server = lab.server("");
    let run =
        |redis: &str| lab.alone(ROOM).args(["--workers", "2", "--on", "local", "--redis", redis]);
    let trusting = |redis| run(redis).env("SSL_CERT_FILE", &certificate);

    assert!(run("rediss://10.9.0.1:6380").exits(2).stderr.contains("SSL_CERT_FILE"));
    for refused in ["rediss://10.9.0.1:6380", "rediss://:wrongword@10.9.0.1:6380"] {
        let stderr = trusting(refused).exits(2).stderr;
        assert!(stderr.contains("refuses the login") && !stderr.contains("wrongword"), "{stderr}");
    }
    let in_url = trusting("rediss://:hun%2Fter%402@10.9.0.1:6380");
    for allowed in
        [in_url, trusting("rediss://10.9.0.1:6380").env("CHATSTORM_REDIS_PASSWORD", "hun/ter@2")]
    {
        let outcome = allowed.exits(0);
        assert_eq!(outcome.run().delivery.delivered, 20);
        let all = outcome.read("out/result.json") + &outcome.stdout + &outcome.stderr;
        assert!(!all.contains("ter@2") && !all.contains("ter%402"));
    }
}

#[test]
fn a_worker_that_cannot_do_its_part_ends_the_run_before_any_load() {
    let lab = Lab::new(2);
    let _server = lab.server("let n = 0; on.connect = () => n++; on.request = () => n");
    let refusal = |scenario: &str, second: Chatstorm| {
        let workers = [lab.worker(0, &[]).start(), second.start()];
        let stderr = lab.coordinator(scenario).args(["--allow-exec"]).exits(2).stderr;
        workers.into_iter().for_each(|mut worker| _ = (worker.child.kill(), worker.finish()));
        stderr
    };
    let stderr = refusal(
        &ROOM.replace("users: 5", "users: 400"),
        lab.worker(1, &["prlimit", "--nofile=100"]),
    );
    assert!(stderr.contains("worker 1: these users need 228 file descriptors"), "{stderr}");
    let stderr = refusal(&ROOM.replace("barrier: b", "exec: [ls]"), lab.worker(1, &[]));
    assert!(stderr.contains("start each worker with --allow-exec"), "{stderr}");
    assert!(refusal(ROOM, lab.worker(0, &[])).contains("two workers have the index 0"));
    assert!(
        refusal(ROOM, lab.worker(1, &[]).args(["--index", "2"])).contains("the run has only 2")
    );
    assert_eq!(lab.ask_server(), 0);
}

#[test]
fn what_cannot_be_spread_is_refused() {
    let refusal = |arguments: &str| Chatstorm::new(arguments.split(' ')).exits(2).stderr;
    assert!(refusal("run poll-burst --workers 2 --on local").contains("--redis"));
    assert!(refusal("run poll-burst --workers 2 --on kubernetes").contains("pass --target"));
    assert!(refusal("run support-desk --workers 2").contains("Goose"));
    assert!(
        !refusal("run poll-burst --workers 2 --redis http://:hunter2@127.0.0.1")
            .contains("hunter2")
    );
    let computed = Chatstorm::scenario(&ROOM.replace("stamp('a')", "env['KEY' ~ user.id]"));
    let computed = computed.args(["--target", "ws://127.0.0.1:9", "--workers", "2"]);
    assert!(computed.exits(2).stderr.contains("`env.NAME`"));
    assert!(refusal("worker").contains("--index"));
}

#[test]
fn a_manifest_needs_no_other_flag_and_holds_no_secret() {
    let scenario = r#"
        target: ws://chat.example
        params: { password: "" }
        groups: { a: { users: 1, data: users.csv, steps: [connect: "/{{ row.name }}?key={{ env.CHAT_KEY }}"] } }"#;
    let print = |more: &[&'static str]| {
        let run = Chatstorm::new(["run", "s.yaml", "--print-manifest"]).args(more.iter().copied());
        run.scenario_file(scenario)
            .file("users.csv", "name\nadalovelace\n")
            .env("CHAT_KEY", "hunter2")
    };
    let manifest = print(&[]).exits(0).stdout;
    assert!(
        ["completionMode: Indexed", "adalovelace", "key: CHAT_KEY"]
            .iter()
            .all(|it| manifest.contains(it)),
        "{manifest}"
    );
    assert!(!manifest.contains("hunter2") && manifest == print(&[]).exits(0).stdout);
    for secret in [["--set", "password=abc"], ["--target", "ws://a:hunter3@chat.example"]] {
        assert!(print(&secret).exits(2).stderr.contains("holds a secret"));
    }
}

#[test]
fn a_kubeconfig_that_cannot_be_used_is_not_quoted() {
    let lab = Lab::new(0);
    let plugin = |script: &str| {
        format!(
            r#"exec: {{ apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: sh, args: [-c, "{script}"] }}"#
        )
    };
    for (user, cause) in [
        ("token: hunter2 }: [".to_owned(), "at line 4"),
        (plugin("echo token: [hunter2"), "printed no credential"),
        (plugin("echo hunter2; exit 7"), "sh ended with"),
    ] {
        let kubeconfig = format!(
            "current-context: a\ncontexts: [{{ name: a, context: {{ cluster: a, user: a }} }}]\n\
             clusters: [{{ name: a, cluster: {{ server: 'https://{HUB}' }} }}]\nusers: [{{ name: a, user: {{ {user} }} }}]"
        );
        let run = lab.alone(ROOM).args(["--workers", "2", "--on", "kubernetes"]);
        let stderr =
            run.file("kubeconfig", kubeconfig).env("KUBECONFIG", "kubeconfig").exits(2).stderr;
        assert!(stderr.contains(cause) && !stderr.contains("hunter2"), "{stderr}");
    }
}
