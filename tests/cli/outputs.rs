//! What a run writes for other programs, read by those programs.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Chatstorm, Outcome, Server};

/// One speaker, whose `user.id` is 0, and three listeners.
fn room(messages: u32) -> String {
    format!(
        r#"
        name: =cmd|"a" <b>;@c
        drain: 2s
        groups:
          speaker:
            users: 1
            steps:
              - connect: /speaker
              - barrier: ready
              - {{ every: 20ms, times: {messages}, steps: [send: "{{{{ stamp('lobby') }}}}"] }}
          listeners:
            users: 3
            steps: [connect: "/{{{{ user.index }}}}", listen: lobby, barrier: ready]
        gates: [delivery.p99 < 1h]
        "#
    )
}

/// Of each five messages, one reaches nobody. The last listener never gets the second message, and
/// gets the third a second late.
fn lossy() -> Server {
    Server::ws(
        "const log = [];
        on.request = () => log;
        on.connect = (socket, request) => (socket.path = request.url);
        on.message = (socket, text, n) => {
            log.push({ text, at: new Date().toISOString() });
            for (const other of n % 5 == 4 ? [] : others(socket)) {
                if (other.path != '/2' || n != 1 && n != 2) other.send(text);
                else if (n == 2) setTimeout(() => other.send(text), 1000);
            }
        }",
    )
}

fn printed(command: &mut Command, outcome: &Outcome) -> String {
    let output = command.current_dir(outcome.path("out")).output().expect("`.ci/test` installs it");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn loss_stands_beside_the_percentiles_and_leads_to_the_servers_log() {
    let server = lossy();
    let outcome = Chatstorm::run(&room(20), &server).exits(1);
    let files =
        ["summary.md", "junit.xml", "report.html"].map(|name| outcome.read(&format!("out/{name}")));
    for summary in files.iter().chain([&outcome.stdout]) {
        let beside = |line: &str| {
            line.contains("13 lost (21.7%)") && line.contains("47") && line.contains("s")
        };
        assert!(summary.lines().any(beside), "{summary}");
    }

    let (traces, log) = (outcome.run().traces, server.get("/"));
    let lost = traces.lost.iter().map(|it| {
        let mut receivers: Vec<u64> = it.receivers.iter().map(|who| who.index).collect();
        receivers.sort();
        json!([it.stamp, it.sender.group, receivers])
    });
    let everyone = [4, 9, 14, 19].map(|n| json!([log[n]["text"], "speaker", [0, 1, 2]]));
    assert_eq!(
        lost.collect::<Vec<_>>(),
        [&[json!([log[1]["text"], "speaker", [2]])], &everyone[..]].concat()
    );

    let slowest = &traces.slowest[0];
    assert_eq!(
        json!([slowest.stamp, slowest.receivers]),
        json!([log[2]["text"], [{ "id": 3, "group": "listeners", "index": 2 }]])
    );
    assert_eq!(
        (slowest.latency_us, traces.slowest.len()),
        (Some(outcome.run().latency["delivery"].max_us), 10)
    );
    let [sent, seen] = [&*slowest.sent_at, log[2]["at"].as_str().unwrap()]
        .map(|it| humantime::parse_rfc3339(it).unwrap());
    assert!(sent <= seen + Duration::from_millis(2) && seen < sent + Duration::from_secs(5));
    assert!(files[2].contains(&slowest.stamp) && files[2].contains("delivery: heat map"));
}

#[test]
fn junitparser_hdrhistogram_and_a_csv_reader_read_the_files() {
    let outcome = Chatstorm::run(&room(20), &lossy()).exits(1);
    let run = outcome.run();

    let script = "import json, junitparser
suites = junitparser.JUnitXml.fromfile('junit.xml')
print(json.dumps({case.name: case.is_passed for suite in suites for case in suite}))";
    let cases: Value =
        printed(Command::new("/usr/bin/python3").args(["-c", script]), &outcome).parse().unwrap();
    assert_eq!(cases.as_object().unwrap().len(), run.gates.len() + 1);
    assert!(run.gates.iter().all(|gate| cases[&gate.rule] == json!(gate.holds)), "{cases}");

    let mut java = Command::new("java");
    java.args([
        "-cp",
        "/usr/share/java/hdrhistogram.jar",
        "org.HdrHistogram.HistogramLogProcessor",
    ]);
    let table = printed(
        java.args("-i latency.hlog -tag delivery -outputValueUnitRatio 1".split(' ')),
        &outcome,
    );
    let totals = regex::Regex::new(r"Max += +([\d.]+), Total count += +(\d+)").unwrap();
    let [max_us, count] =
        totals.captures(&table).expect(&table).extract().1.map(|it| it.parse::<f64>().unwrap());
    assert!(count == 47.0 && (max_us / run.latency["delivery"].max_us as f64 - 1.0).abs() < 0.01);

    let sheet = |name: &str| -> Vec<std::collections::HashMap<String, String>> {
        csv::Reader::from_path(outcome.path(name))
            .unwrap()
            .deserialize()
            .map(Result::unwrap)
            .collect()
    };
    let row = &sheet("out/latency.csv")[0];
    assert_eq!(["latency", "count", "missing"].map(|name| &row[name]), ["delivery", "47", "13"]);
    assert_eq!(row["p99_us"], run.latency["delivery"].p99_us.to_string());
    assert_eq!(row["scenario"], r#"'=cmd|"a" <b>;'@c"#);
    let frames = sheet("out/timeline.csv")
        .into_iter()
        .filter_map(|row| row["frames_in"].parse::<u64>().ok());
    assert_eq!(frames.sum::<u64>(), 47);
}

fn ask(port: u16, query: &str) -> Option<Value> {
    let query: String = url::form_urlencoded::byte_serialize(query.as_bytes()).collect();
    let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
    write!(stream, "GET /api/v1/query?query={query} HTTP/1.0\r\n\r\n").ok()?;
    stream.read_to_string(&mut answer).ok()?;
    Some(answer.split_once("\r\n\r\n")?.1.parse::<Value>().ok()?["data"]["result"].get(0)?.clone())
}

#[test]
fn prometheus_scrapes_a_live_run_and_answers_every_query_of_the_dashboard() {
    let server = lossy();
    let mut running = Chatstorm::run(&room(4000), &server).args(["--prometheus", "0"]).start();
    let mut line = String::new();
    BufReader::new(running.child.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
    let port = line
        .strip_prefix("Metrics: http://127.0.0.1:")
        .and_then(|it| it.split('/').next())
        .expect(&line);

    let folder = tempfile::tempdir().unwrap();
    let targets = json!([{ "job_name": "it", "static_configs": [{ "targets": [format!("127.0.0.1:{port}")] }] }]);
    let config = json!({ "global": { "scrape_interval": "1s" }, "scrape_configs": targets });
    std::fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
    let mut prometheus = Command::new("prometheus");
    prometheus.current_dir(&folder).stderr(Stdio::piped());
    prometheus.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
    ]);
    let mut prometheus = prometheus.spawn().expect("`.ci/test` installs it");
    let log = BufReader::new(prometheus.stderr.as_mut().unwrap()).lines().map_while(Result::ok);
    let listening = log
        .filter(|line| line.contains("Listening on"))
        .find_map(|it| it.rsplit(':').next()?.parse().ok());

    let dashboard: Value =
        include_str!("../../integrations/grafana-dashboard.json").parse().unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    let filled = |target: &Value| {
        target["expr"].as_str().unwrap().replace("$__rate_interval", "30s").replace("$run", ".*")
    };
    let mut unanswered: Vec<String> = targets.map(filled).collect();
    assert!(unanswered.len() >= 8);
    unanswered.extend([
        r#"chatstorm_users{run="=cmd|\"a\" <b>;@c"} == 4"#.to_owned(),
        r#"chatstorm_lost{kind="delivery"} > 0"#.to_owned(),
        r#"sum(chatstorm_latency_seconds_bucket{latency="delivery",le="+Inf"}) == sum(chatstorm_delivered_total)"#.to_owned(),
    ]);
    let deadline = Instant::now() + Duration::from_secs(60);
    while let Some(port) = listening.filter(|_| !unanswered.is_empty() && Instant::now() < deadline)
    {
        std::thread::sleep(Duration::from_millis(500));
        unanswered.retain(|query| ask(port, query).is_none());
    }
    prometheus.kill().and_then(|()| prometheus.wait()).unwrap();
    running.signal(Signal::SIGINT);
    running.finish().exited(130);
    assert_eq!(unanswered, [""; 0]);
}

#[test]
fn the_actions_command_passes_on_the_exit_code_and_takes_its_inputs_as_text() {
    let server = Server::ws(
        "on.request = (request, _, response) => { if (request.url == '/bad') response.statusCode = 500; return {}; }",
    );
    let scenario = "
        params: { path: /, note: x }
        groups: { a: { users: 1, steps: [get: '{{ path }}'] } }
    ";
    let gate =
        concat!("export CHATSTORM=$0; exec ", env!("CARGO_MANIFEST_DIR"), "/integrations/gate.sh");
    let note = "a b; $(touch owned) *";
    for (path, code, verdict) in [("/", 0, "pass"), ("/bad", 1, "fail")] {
        let action = Chatstorm::under(&["bash", "-c", gate], []).scenario_file(scenario);
        let action =
            action.env("SCENARIO", "s.yaml").env("TARGET", &server.url()).env("OUT", "out");
        let action = action
            .env("SET", &format!("path={path}\nnote={note}\n"))
            .env("BASELINE", "none-yet.json");
        let outcome =
            action.env("GITHUB_STEP_SUMMARY", "job.md").env("GITHUB_OUTPUT", "outputs").exits(code);
        assert_eq!(outcome.read("job.md"), outcome.read("out/summary.md"));
        assert_eq!(outcome.read("outputs"), format!("verdict={verdict}\n"));
        assert!(
            outcome.run().params["note"] == note && outcome.stderr.contains("There is no baseline")
        );
    }
}
