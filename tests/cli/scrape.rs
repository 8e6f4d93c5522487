//! Scraped metrics mean what they mean to Prometheus.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Chatstorm, Server};

/// OpenMetrics behind a redirect, with names that say the opposite of the types.
const EXPORTER: &str = r#"
    let hits = 0;
    on.request = ({ url, headers }, _, response) => {
        if (url == '/metrics') return void response.writeHead(307, { location: `http://${headers.host}/page` }).end();
        if (url == '/loop') return void response.writeHead(302, { location: '/loop' }).end();
        if (url != '/page') return ++hits;
        response.setHeader('content-type', 'application/openmetrics-text; version=1.0.0');
        response.end([
            '# TYPE open_count gauge', 'open_count 5000',
            '# TYPE received counter', `received ${1000 + hits}`,
            '# TYPE calls counter', `calls_total{code="a # b"} ${hits} # {trace_id="x"} 1 1.5`, `calls_total{code="c"} ${2 * hits} ${Date.now() / 1000}`,
            '# TYPE wait_seconds histogram', `wait_seconds_bucket{le="+Inf"} ${7 + hits} # {trace_id="y"} 0.2`,
            '# EOF', '',
        ].join('\n'));
    }
"#;

const SCENARIO: &str = r#"
    scrape:
      url: /metrics
      series: { open: open_count, received: received, calls: calls_total, waits: wait_seconds_bucket }
    groups: { a: { users: 2, steps: [{ repeat: 5, steps: [get: /x] }] } }
"#;

#[test]
fn types_exemplars_and_redirects_are_followed() {
    let server = Server::ws(EXPORTER);
    let run = Chatstorm::run(SCENARIO, &server).passes();
    let totals = Vec::from_iter(run.server.values().map(|series| series.total));
    assert_eq!(totals, [None, Some(10.0), Some(30.0), Some(10.0)]);
    assert_eq!(run.server["open"].max, 5000.0);

    let looping = Chatstorm::run(&SCENARIO.replace("/metrics", "/loop"), &server).finish().run();
    assert!(
        looping.notes.concat().contains("redirected more than 10 times"),
        "{:?}",
        looping.notes
    );
}

fn ask(port: u16, path: &str) -> Option<Value> {
    let (mut stream, mut answer) =
        (std::net::TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
    write!(stream, "GET /api/v1/{path} HTTP/1.0\r\n\r\n").ok()?;
    stream.read_to_string(&mut answer).ok()?;
    Some(answer.split_once("\r\n\r\n")?.1.parse::<Value>().ok()?["data"].take())
}

#[test]
fn prometheus_reads_the_same_page_in_the_same_way() {
    let server = Server::ws(EXPORTER);
    let run = Chatstorm::run(SCENARIO, &server).passes();

    let folder = tempfile::tempdir().unwrap();
    let job = json!({ "job_name": "it", "static_configs": [{ "targets": [format!("127.0.0.1:{}", server.port)] }] });
    let config = json!({ "global": { "scrape_interval": "1s" }, "scrape_configs": [job] });
    std::fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
    let mut command = Command::new("prometheus");
    command.current_dir(&folder).stderr(Stdio::piped()).args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
    ]);
    let mut prometheus = command.spawn().expect("`.ci/test` installs it");
    let log = BufReader::new(prometheus.stderr.as_mut().unwrap()).lines().map_while(Result::ok);
    let port = log
        .filter(|it| it.contains("Listening on"))
        .find_map(|it| it.rsplit(':').next()?.parse().ok());
    let read = || {
        let sum = ask(port?, "query?query=sum(calls_total)")?["result"][0]["value"][1]
            .as_str()?
            .parse()
            .ok()?;
        Some((sum, ask(port?, "metadata")?))
    };
    let (deadline, mut theirs) = (Instant::now() + Duration::from_secs(60), None::<(f64, Value)>);
    while theirs.is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(500));
        theirs = read();
    }
    prometheus.kill().and_then(|()| prometheus.wait()).unwrap();

    let (calls, types) = theirs.expect("Prometheus scraped the page");
    assert_eq!(run.server["calls"].total, Some(calls));
    for (series, family) in [("open", "open_count"), ("received", "received"), ("calls", "calls")] {
        let ours = if run.server[series].total.is_some() { "counter" } else { "gauge" };
        assert_eq!(types[family][0]["type"], ours);
    }
}
