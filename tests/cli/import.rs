//! A visit that Chromium recorded is imported and replayed.

use std::collections::HashSet;

use serde_json::json;

use crate::support::{Chatstorm, Server, node};

const PASSWORD: &str = r#"correct "horse" 42"#;
const SAID: [&str; 2] = ["{{ env.HOME }} {{{ 1 }} {% raw %}", "no: \"yes\" \\ # 語\n\u{1b}[31m"];

fn a_hundred_users_replay(page: &str) {
    let (recorded, folder) = (Server::node("site.js", ""), tempfile::tempdir().unwrap());
    node(["record.js", &(recorded.url() + page), PASSWORD, folder.path().to_str().unwrap()]);
    for recorder in ["devtools.har", "playwright.har"] {
        let recording = folder.path().join(recorder);
        let scenario = Chatstorm::new(["import", recording.to_str().unwrap()]).exits(0);
        assert!(scenario.stderr.contains("environment: CHAT_PASSWORD\n"), "{}", scenario.stderr);
        assert!(!scenario.stdout.contains("horse") && !scenario.stdout.contains("sid="));
        let check = Chatstorm::new(["check", "s.yaml"]).scenario_file(&scenario.stdout);
        check.env("CHAT_PASSWORD", PASSWORD).exits(0);

        let site = Server::node("site.js", "");
        let replay = Chatstorm::run(&scenario.stdout, &site).args(["--set", "users=100"]);
        let run = replay.env("CHAT_PASSWORD", PASSWORD).passes();
        assert_eq!((run.traffic.connections, run.traffic.requests), (100, 400));
        let seen = site.get("/seen");
        let counts = ["pages", "left", "files", "elsewhere", "refused"].map(|it| seen[it].clone());
        assert_eq!(counts, [json!(100), json!(100), json!(0), json!(0), json!([])]);
        let times = |text| seen["said"].as_array().unwrap().iter().filter(|it| *it == text).count();
        assert_eq!(SAID.map(times), [100, 100]);
        assert_eq!(seen["ids"].as_array().unwrap().iter().collect::<HashSet<_>>().len(), 200);
    }
    assert_eq!(recorded.get("/seen")["elsewhere"], 1, "only the browser went there");
}

#[test]
fn a_visit_over_websocket() {
    a_hundred_users_replay("/");
}

#[test]
fn a_visit_over_socketio_that_starts_on_polling() {
    a_hundred_users_replay("/#socketio");
}

#[test]
fn a_recording_too_long_for_a_scenario_is_cut_to_one_that_loads() {
    let frame =
        json!({ "type": "send", "opcode": 1, "data": json!(vec![[true]; 1000]).to_string() });
    let entry = json!({
        "startedDateTime": "2030-01-01T00:00:00+02:00",
        "request": { "method": "", "url": "ws://127.0.0.1:1/" },
        "_webSocketMessages": vec![frame; 400],
    });
    let recording = json!({ "log": { "entries": [entry] } }).to_string();
    let imported = Chatstorm::new(["import", "r.har"]).file("r.har", recording).exits(0);
    let kept = imported.stdout.matches("- send").count();
    assert!(kept > 200 && imported.stderr.contains(&format!("no room for ({})", 400 - kept)));
    Chatstorm::new(["check", "s.yaml"]).file("s.yaml", imported.stdout).exits(0);
}
