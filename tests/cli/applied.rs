//! Every flag and key takes effect, or is refused.

use std::net::TcpListener;
use std::sync::LazyLock;

use crate::support::{Chatstorm, Server};

/// `$A` and `$B` stand for two servers, and `$PORT` for the port of the first.
fn command(line: &str, scenario: &str) -> Chatstorm {
    static SERVERS: LazyLock<[TcpListener; 2]> =
        LazyLock::new(|| [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()));
    let [a, b] = SERVERS.each_ref().map(|it| it.local_addr().unwrap());
    let [line, scenario, data] = [line, scenario, "url\n$A/x\n"].map(|text| {
        let text = text.replace("$A", &format!("ws://{a}")).replace("$B", &format!("ws://{b}"));
        text.replace("$PORT", &a.port().to_string())
    });
    Chatstorm::new(line.split(' ')).scenario_file(&scenario).file("d.csv", data)
}

#[track_caller]
fn refused(line: &str, scenario: &str, cause: &str) {
    let stderr = command(line, scenario).exits(2).stderr;
    assert!(stderr.contains(cause), "{line}\n{scenario}\n{stderr}");
}

fn with_steps(top: &str, steps: &str) -> String {
    format!("{top}\ngroups: {{ g: {{ users: 1, data: d.csv, steps: [{steps}] }} }}").trim().into()
}

#[test]
fn a_target_that_the_load_would_not_reach_is_refused() {
    for (top, steps) in [
        ("", "connect: $A/"),
        ("", "get: '$A/{{ user.id }}'"),
        ("", "connect: '{{ row.url }}'"),
        ("params: { chat: $A }", "get: /login, connect: '{{ chat }}/ws'"),
        ("target: $A", "connect: /, get: $A/history"),
        ("target: $A\nscrape: $A/metrics", "connect: /"),
    ] {
        for line in ["run s.yaml --target $B", "compare s.yaml --old $A --new $B"] {
            refused(line, &with_steps(top, steps), "this goes to 127.0.0.1:");
        }
    }
    let spread = with_steps("", "connect: 'ws://127.0.0.1:{{ $PORT + user.id }}'");
    refused("run s.yaml --target $B", &spread, "a server of its own");
    refused("run s.yaml", &with_steps("target: $B", "connect: $A"), "this goes to");
    refused("run s.yaml --target $A --target $B", &with_steps("", "connect: $A"), "this goes to");
    refused(
        "compare s.yaml --old $A --new $B",
        &with_steps("", "connect: /, get: $B/x"),
        "goes to",
    );
}

#[test]
fn a_second_server_beside_the_target_is_accepted() {
    for (line, top, steps) in [
        ("check s.yaml --target $B", "", "get: $A/login, connect: /"),
        ("check s.yaml --target $B", "", "connect: /, { connect: $A, as: other }"),
        ("check s.yaml --target $B", "", "connect: $B/"),
        ("check s.yaml --target $B", "", "{ get: /, save: { h: $.h } }, connect: 'ws://{{ h }}'"),
        ("check s.yaml", "target: $B", "get: /login, connect: $A"),
        (
            "check s.yaml --target $B --set chat=$A",
            "params: { chat: x }",
            "get: /, connect: '{{ chat }}'",
        ),
    ] {
        command(line, &with_steps(top, steps)).exits(0);
    }
}

#[test]
fn a_flag_that_would_do_nothing_is_refused() {
    let scenario = with_steps("target: $A", "connect: /");
    for (line, cause) in [
        ("run s.yaml --tolerance 5%", "--baseline"),
        ("run s.yaml --figure connect.p50", "--baseline"),
        ("run s.yaml --threads 5000", "--threads"),
        ("run s.yaml --insecure --ca-cert ca.pem", "--ca-cert has no effect"),
        ("compare a.json b.json --http2", "--http2 has no effect on stored results"),
        ("compare a.json b.json --rounds 3", "--rounds has no effect"),
        ("compare s.yaml --old $A --new $B --may-differ d.csv", "--may-differ"),
    ] {
        refused(line, &scenario, cause);
    }
    #[cfg(feature = "cluster")]
    for (line, cause) in [
        ("run s.yaml --image x", "--image has no effect without --on kubernetes"),
        ("run s.yaml --workers 2 --on local --host-network", "--host-network has no effect"),
        ("run s.yaml --run-id x", "--run-id has no effect without --workers"),
        ("run s.yaml --print-manifest --out x", "--out has no effect on a manifest"),
        ("compare a.json b.json --workers 2", "--workers has no effect"),
    ] {
        refused(line, &scenario, cause);
    }
}

#[test]
fn a_param_or_a_key_that_would_change_nothing_is_refused() {
    let top = "params: { spare: 1, port: $PORT, n: 1, path: '/{{ n }}' }\ntarget: 'ws://127.0.0.1:{{ port }}'";
    let scenario = with_steps(top, "connect: '{{ path }}'");
    for (line, cause) in [
        ("run s.yaml --set spare=2", "nothing uses the param `spare`"),
        ("run s.yaml --sweep spare=1,2", "nothing uses the param `spare`"),
        ("capacity s.yaml --vary spare --from 1 --to 9", "nothing uses the param `spare`"),
        ("run s.yaml --set port=2 --target $A", "`port` is used only by `target`"),
        ("run s.yaml --set n=2 --sweep n=3,4", "--set has no effect"),
    ] {
        refused(line, &scenario, cause);
    }
    command("check s.yaml --set n=2 --set port=2 --set spare=nightly", &scenario).exits(0);

    let variants = format!("{scenario}\nvariants: {{ a: {{ port: 1 }}, b: {{ port: 2 }} }}");
    refused("check s.yaml --target $A", &variants, "differ only in `target`");
    command("check s.yaml --target $A --variant b", &variants).exits(0);
    let swept = format!("{scenario}\nsweep: {{ port: [1, 2] }}");
    refused("run s.yaml --target $A", &swept, "with --set port=VALUE");
    command("check s.yaml --target $A --set port=1", &swept).exits(0);

    let cycling = "groups: { g: { users: 1, cycle: true, steps: [get: $A] } }";
    refused("check s.yaml", cycling, "no rows to cycle");
    let stream = with_steps("protocol: sse", "{ connect: $A, deflate: true }");
    refused("check s.yaml", &stream, "has no `deflate`");
}

#[test]
fn a_skipped_gate_leaves_its_default_in_force() {
    let scenario = r#"
        variants: { before: {}, after: {} }
        drain: 200ms
        groups: { a: { users: 2, steps: [connect: /, listen: a, barrier: b, send: "{{ stamp('a') }}"] } }
        gates: [after.delivery.lost <= before.delivery.lost, after.delivery.unconfirmed < 9]"#;
    let half = Server::ws(
        "on.message = (from, text, n) => n % 2 || others(from).forEach((it) => it.send(text))",
    );
    let run = Chatstorm::run(scenario, &half).args(["--variant", "after"]).fails();
    assert!(run.gates.iter().any(|it| it.rule == "delivery.lost == 0" && it.holds == Some(false)));
    Chatstorm::run(scenario, &half).exits(0);
}
