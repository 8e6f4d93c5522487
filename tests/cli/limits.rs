//! When the generator runs out of something, it says so, and does not blame the server.
#![cfg(target_os = "linux")]

use std::process::Command;

use chatstorm::result::ErrorKind;

use crate::support::{Chatstorm, Server};

const IDLE: &str = "groups: { a: { users: 200, steps: [connect: /, barrier: all] } }";

#[test]
fn it_raises_its_descriptor_limit_and_refuses_users_that_cannot_fit() {
    let server = Server::ws("");
    let run = |limits| {
        Chatstorm::under(&["prlimit", limits], ["run", "s.yaml", "--target", &server.url()])
            .scenario_file(IDLE)
    };
    run("--nofile=64:1024").exits(0);
    let refusal = run("--nofile=100:100").exits(2);
    assert!(
        refusal.stderr.contains("descriptors") && !refusal.path("reports").exists(),
        "{}",
        refusal.stderr
    );
}

#[test]
fn running_out_of_descriptors_in_mid_run_is_not_the_servers_fault() {
    let server = Server::ws("");
    let scenario = "groups: { a: { arrive: 400/s, for: 500ms, steps: [connect: /, wait: 1s] } }";
    let limit = ["prlimit", "--nofile=100:100"];
    let run = Chatstorm::capped(&limit, scenario, &server.url()).survives(3);
    assert!(run.invalid.concat().contains("descriptors"), "{:?}", run.invalid);
}

#[test]
fn descriptors_do_not_pile_up_over_ten_thousand_arrivals() {
    let group = |how| {
        format!("{how}: {{ arrive: 500/s, for: 10s, http_connections: {how}, steps: [get: /] }}")
    };
    let scenario = format!("groups: {{ {}, {} }}", group("shared"), group("per_user"));
    let server = Server::ws("");
    let run = Chatstorm::capped(&["prlimit", "--nofile=4096:4096"], &scenario, &server.url());
    assert_eq!(run.survives(0).latency["http"].count, 10_000);
}

#[test]
fn running_out_of_ports_is_named_before_and_after_the_run() {
    let narrow = "PATH=$PATH:/usr/sbin ip link set lo up &&
        echo 40000 40099 > /proc/sys/net/ipv4/ip_local_port_range && exec node ws.js";
    let mut unshare = Command::new("unshare");
    unshare.current_dir(Server::FOLDER).args(["--map-root-user", "--net", "sh", "-c", narrow]);
    let server = Server::start(&mut unshare);
    let beside = format!("--target={}", server.id());
    let enter = ["nsenter", &beside, "--user", "--net", "--preserve-credentials"];
    for more in [&[][..], &["--source", "127.0.0.2"]] {
        let outcome = Chatstorm::capped(&enter, IDLE, &server.url()).args(more.to_vec()).exits(3);
        let run = outcome.run();
        assert!(outcome.stderr.contains("100 local ports"), "{}", outcome.stderr);
        assert!(run.invalid.concat().contains("ran out of local ports"), "{:?}", run.invalid);
        assert_eq!(run.errors.of_kind(ErrorKind::Generator), run.errors.total);
        assert_eq!(run.errors.total + run.traffic.connections, 200);
    }
}

/// Runs with `out` on a small disk that holds an older report, and copies that to `kept`.
fn on_disk_of(kibibytes: u32, server: &Server) -> Chatstorm {
    let script = format!(
        r#"mkdir out && mount -t tmpfs -o size={kibibytes}k none out && echo old > out/report.html &&
        "$@"; code=$?; cp -r out kept; exit $code"#
    );
    let wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", &script, "sh"];
    Chatstorm::capped(&wrapper, &IDLE.replace("200", "2"), &server.url())
}

#[test]
fn a_full_disk_leaves_only_whole_files_of_one_run() {
    let server = Server::ws("let seen = 0; on.connect = () => seen++; on.request = () => seen");
    let refusal = on_disk_of(4, &server).exits(2).stderr;
    assert!(refusal.contains("cannot write to out") && server.get("/") == 0, "{refusal}");

    let mut endings = Vec::new();
    for kibibytes in [8, 44] {
        let outcome = on_disk_of(kibibytes, &server).exits(3);
        assert!(outcome.stderr.contains("No space left"), "{}", outcome.stderr);
        assert!(outcome.stdout.contains("PASS"), "the summary is not lost:\n{}", outcome.stdout);
        let names = std::fs::read_dir(outcome.path("kept")).unwrap().flatten();
        let names: Vec<_> = names.map(|file| file.file_name().into_string().unwrap()).collect();
        assert!(names.iter().all(|name| !name.starts_with('.')), "{names:?}");
        let result = chatstorm::result::Results::load(&outcome.path("kept/result.json"));
        assert_eq!(result.is_ok(), outcome.path("kept/result.json").exists());
        endings.push((result.is_ok(), outcome.path("kept/report.html").exists()));
    }
    assert_eq!(endings, [(true, false); 2], "the old report is gone");
}

#[test]
fn more_users_than_a_run_or_the_machine_can_hold_are_refused_at_once() {
    let server = Server::ws("");
    for (group, words) in [
        ("users: 4294967296, steps: [get: /]", "at most"),
        ("users: 4000000000, steps: [connect: /, barrier: all]", "descriptors"),
        ("users: 4000000000, steps: [get: /, barrier: all]", "memory"),
        ("users: 4000000000, ramp: 0s, steps: [get: /]", "memory"),
    ] {
        let scenario = format!("groups: {{ a: {{ {group} }} }}");
        let refusal = Chatstorm::capped(&[], &scenario, &server.url()).exits(2).stderr;
        assert!(refusal.contains(words), "{refusal}");
    }
}
