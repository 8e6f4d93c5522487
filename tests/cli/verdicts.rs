//! What is not the server's fault does not fail it, and what did not finish does not pass.

use std::time::Duration;

use nix::sys::signal::Signal;

use crate::support::{Chatstorm, Server};

#[test]
fn a_latency_that_only_the_warmup_measured_is_still_judged() {
    let scenario = |limit: &str| {
        format!(
            "{{ warmup: 2s, max_lag: 30s, gates: [connect.p99 < {limit}],
               groups: {{ a: {{ users: 3, steps: [connect: /, wait: 2200ms, get: /] }} }} }}"
        )
    };
    let server = Server::ws("");
    assert_eq!(Chatstorm::run(&scenario("5s"), &server).passes().latency["connect"].count, 3);
    let run = Chatstorm::run(&scenario("1us"), &server).finish().run();
    assert!(run.gates[0].holds == Some(false) && run.gates[0].value.is_some());
}

#[test]
fn a_mistake_that_shows_only_at_run_time_is_not_the_servers() {
    let server = Server::ws(
        "on.request = (request, _, response) => { if (request.url == '/bad') response.statusCode = 500; return { a: {} }; }",
    );
    let run = |steps: &str| {
        let scenario = format!("groups: {{ a: {{ users: 2, steps: [connect: /, {steps}] }} }}");
        Chatstorm::run(&scenario, &server).args(["--allow-exec"])
    };
    for mistake in [
        "{ get: /, save: { a: $.a } }, send: '{{ a.b.c }}'",
        "connect: /",
        "wait: '{{ user.id }} fortnights'",
        "exec: [./no-such-program]",
    ] {
        let stdout = run(mistake).exits(3).stdout;
        assert!(stdout.contains("The scenario could not be followed"), "{stdout}");
    }
    // Here the value is missing because the server failed first.
    run("{ repeat: 1, steps: [{ get: /bad, save: { a: $.a } }] }, send: '{{ a }}'").exits(1);
}

#[test]
fn no_signal_leaves_an_older_pass_in_the_folder() {
    let server = Server::ws("let n = 0; on.request = (request) => request.url == '/n' ? n : ++n");
    let scenario = "{ params: { pause: 0s }, max_lag: 30s, groups: { a: { users: 1, steps: [get: /, wait: '{{ pause }}'] } } }";
    for (wrapper, signal, code) in [
        (&[][..], Signal::SIGHUP, Some(129)),
        (&[], Signal::SIGKILL, None),
        (&["nohup"], Signal::SIGHUP, Some(0)),
    ] {
        let earlier = Chatstorm::run(scenario, &server).exits(0);
        let (out, before) = (earlier.path("out"), server.get("/n"));
        let words = ["run", "s.yaml", "--set", "pause=3s", "--out", out.to_str().unwrap()];
        let run = Chatstorm::under(wrapper, words).args(["--target", &server.url()]);
        let running = run.scenario_file(scenario).start();
        while server.get("/n") == before {
            std::thread::sleep(Duration::from_millis(20));
        }
        running.signal(signal);
        assert_eq!(running.finish().code, code);
        match code {
            None => assert_eq!(out.read_dir().unwrap().count(), 0),
            Some(0) => assert!(earlier.run().duration_us >= 3_000_000),
            Some(_) => assert!(earlier.read("out/result.json").contains(r#""interrupted""#)),
        }
    }
}

#[test]
fn a_hint_asks_for_nothing_that_is_there_and_offers_what_is_accepted() {
    let server = Server::ws("");
    let check = |top: &str, value: &str| {
        let group =
            format!("groups: {{ g: {{ users: 1, data: d.csv, steps: [get: \"/{value}\"] }} }}");
        let check = Chatstorm::new(["check", "s.yaml"]).file("d.csv", "key,entry.time\na,1\n");
        check.scenario_file(&format!("target: '{}/{top}'\n{group}", server.url()))
    };
    assert!(check("{{ row.key }}", "").exits(2).stderr.contains("only in a group's steps"));
    assert!(check("", "{{ row.entry.time }}").exits(2).stderr.contains("`row['entry.time']`"));
    check("", "{{ row['entry.time'] }}").exits(0);
}

/// Both the proxy and the API server only note that they were asked.
#[cfg(feature = "cluster")]
#[test]
fn kubernetes_is_reached_through_https_proxy_unless_it_is_exempt() {
    let script = "let seen = 0; on.request = () => seen;
        server.on('clientError', (_, socket) => { seen++; socket.destroy(); });
        server.on('connect', (_, socket) => { seen++; socket.destroy(); });";
    // This spelling of the API server's address is not taken for loopback.
    let far = "[::ffff:127.0.0.1]";
    for (host, scheme, no_proxy, expected) in [
        (far, "http://", "", [true, false]),
        (far, "", "", [true, false]),
        (far, "http://", "*", [false, true]),
        ("127.0.0.1", "http://", "", [false, true]),
    ] {
        let (proxy, api) = (Server::ws(script), Server::ws(script));
        let kubeconfig = format!(
            "{{ current-context: c, contexts: [{{ name: c, context: {{ cluster: c }} }}],
               clusters: [{{ name: c, cluster: {{ server: 'https://{host}:{}', insecure-skip-tls-verify: true }} }}] }}",
            api.port
        );
        let run = Chatstorm::run("groups: { a: { users: 1, steps: [get: /] } }", &api);
        let run = run.args(["--workers", "1", "--on", "kubernetes", "--host-network"]);
        let run = run.file("config", kubeconfig).env("KUBECONFIG", "config");
        let run = run.env("HTTPS_PROXY", &format!("{scheme}127.0.0.1:{}", proxy.port));
        let stderr = run.env("NO_PROXY", no_proxy).env("no_proxy", no_proxy).exits(2).stderr;
        assert_eq!([&proxy, &api].map(|it| it.get("/") != 0), expected, "{stderr}");
    }
}
