//! What users bring: scenarios with their templates and gates, data files, recordings and results.

use std::cell::{RefCell, RefMut};
use std::path::Path;

use chatstorm_core::result::Results;
use chatstorm_report as report;
use chatstorm_scenario::template::{Input, Names, Rendered, Scope};
use chatstorm_scenario::{Choices, Scenario, bundled, import, yaml};
use chatstorm_verdict::{Figure, Gate};
use minijinja::Value;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use serde_json::json;

use crate::mutate::{Cost, fuzz};

const RESULT: &str = include_str!("../../crates/report/tests/report/format-1.json");
const SCENARIO: &str = r#"
target: ws://h
params: { n: 3 }
variants: { a: { n: 2 }, b: {} }
warmup: 1s
drain: 2s
groups:
  members: &members
    users: "{{ n }}"
    ramp: 1s
    reconnect: { backoff: 1s..2s, attempts: 3 }
    steps:
      - { connect: /, timeout: 5s, max_frame: 1MB }
      - listen: a
      - { every: 1s, times: 2, steps: [send: "{{ stamp('a') }}", wait: 1s..2s] }
      - { repeat: 2, steps: [pick: [{ weight: 2, steps: [get: /] }]] }
  more: { <<: *members }
  visitors:
    arrive: 1/s
    stages: [{ ramp: 3s, to: 5/s }, hold: 1m, { spike: 5s, to: 20/s }]
    steps: [get: /]
gates: [delivery.p99 < 1s]
"#;

/// `read` says whether it took the file, as it must each good one.
fn fuzz_file(good: &[impl AsRef<[u8]>], read: impl Fn(&Path) -> bool) {
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in good {
        std::fs::write(&file, bytes).unwrap();
        assert!(read(file.path()), "{}", bytes.as_ref().escape_ascii());
    }
    fuzz(Cost::Large, good, |input| {
        std::fs::write(&file, &input.bytes).unwrap();
        read(file.path());
    });
}

fn plan(text: String) {
    match Scenario::from_text("s.yaml", text).plan(&Choices::default()) {
        Ok(suite) => suite.plans().for_each(|plan| _ = (plan.users(), plan.estimated_us())),
        // The storms include a bundled file, which may be where a damaged one fails.
        Err(error) => assert!(
            ["s.yaml", "reference:"].iter().any(|it| error.to_string().starts_with(it)),
            "{error}"
        ),
    }
}

#[test]
fn scenarios() {
    let bundled: Vec<String> = bundled().map(|scenario| scenario.text().to_owned()).collect();
    fuzz(Cost::Large, &bundled, |input| plan(input.text()));
    fuzz(Cost::Large, &[SCENARIO], |input| plan(input.text()));
}

#[test]
fn gates() {
    let suite = Scenario::from_text("s.yaml", SCENARIO).plan(&Choices::default()).unwrap();
    let (catalog, results) = (&suite.stages[0].plans[0].catalog, serde_json::from_str(RESULT));
    let Results { runs, .. } = results.unwrap();
    let hyphens = format!("{}x < 1", "a-".repeat(90));
    assert!(Gate::parse(&hyphens, catalog).is_err());
    let good = [
        "delivery.p99.9 <= 1.5 * (http.max + 20ms) / 2",
        "a.delivery.p50 * 2 < b.delivery.p50",
        "delivery.lost / delivery.expected != 1%",
        "traffic.bytes_in - 2MB",
    ];
    fuzz(Cost::Large, &good, |input| {
        let _ = Gate::parse(&input.text(), catalog).and_then(Gate::stopping);
        let _ = Figure::parse(&input.text(), catalog).map(|figure| figure.value(&runs[0]));
    });
}

struct Someone(RefCell<Xoshiro256PlusPlus>);

impl Scope for Someone {
    fn input(&self, _: &Input) -> Option<Value> {
        Some("a \"b\"&c/d".into())
    }

    fn stamp(&self, channel: &str, _: &str) -> Rendered<Value> {
        Ok(channel.into())
    }

    fn random(&self) -> Option<RefMut<'_, Xoshiro256PlusPlus>> {
        Some(self.0.borrow_mut())
    }
}

#[test]
fn templates_render_as_json_or_not_at_all() {
    let good = [
        r#"{ a: "{{ said }}", "{{ n }}": [x, "{{ n / 2 }} {{ stamp('a', kind='b') }}"], c: {} }"#,
        r#"/{{ random(1, 5) }}/{{ zipf(10, s=1.2) }}?{{ pareto(1, 2, 9) }}={{ choice([1, "}}"]) }}"#,
        r#"x{{ text(20) | b64encode | b64decode | hmac('k') }}{{ seconds("3s") }}{{ said | sha256 }}"#,
        r#"x{{ jwt({"sub": said, "exp": now() + 60}, "key") }}{{ uuid() }}{{ now_iso() }}"#,
    ];
    fuzz(Cost::Large, &good, |input| {
        let mut names = Names::default();
        names.define("n", Input::Constant(10.into()));
        names.define("said", Input::Saved(0));
        let Ok(template) = yaml::parse(&input.text()).and_then(|node| names.template(&node)) else {
            return;
        };
        let someone = Someone(Xoshiro256PlusPlus::seed_from_u64(1).into());
        let _ = (template.url(&someone), template.fixed_part());
        if let Ok(json) = template.json(&someone) {
            serde_json::from_str::<serde::de::IgnoredAny>(&json).unwrap();
        }
    });
}

#[test]
fn data_files() {
    let good = [
        "name,pin\nann,00123\n\"b,\"\"o\nb\",7\n",
        "\u{feff}Users\r\n\r\nName ;Pin\r\n;(digits)\r\nann;1,5\r\nbob;1\r\n",
        "| name | pin |\n|---|---|\n| ann | 1 |\n",
        "sep=\t\nname\tpin\nann\t1\n",
    ];
    fuzz_file(&good, |path| {
        let group = format!("{{ users: 1, data: {path:?}, steps: [get: '/{{{{ row.name }}}}'] }}");
        let scenario =
            Scenario::from_text("s.yaml", format!("target: ws://h\ngroups: {{ a: {group} }}"));
        let Ok(suite) = scenario.plan(&Choices::default()) else { return false };
        let table = suite.stages[0].plans[0].groups[0].table.clone().unwrap();
        assert_eq!(table.cells_under(|_| true).count(), table.row_count() * table.columns().len());
        (0..table.row_count()).for_each(|index| _ = table.row(index).to_string());
        true
    });
}

#[test]
fn recordings() {
    let frame = |direction, time, data| json!({ "type": direction, "time": time, "opcode": 1, "data": data });
    let socket = |url, frames: Vec<_>| json!({ "startedDateTime": "1970-01-01T00:00:02Z", "request": { "url": url }, "_webSocketMessages": frames });
    let login = json!({
        "startedDateTime": "1970-01-01T00:00:01.5+00:00", "time": 20,
        "request": {
            "method": "POST", "url": "https://chat.example/login?next=%2Fa",
            "headers": [{ "name": "Authorization", "value": "Bearer abcdefgh1234" }, { "name": "X".repeat(1100), "value": "1" }],
            "postData": { "mimeType": "application/json", "text": r#"{"password":"pw"}"# },
        },
        "response": { "status": 200, "content": { "text": r#"{"token":"t0k3n-12345","ids":[48213]}"# } },
    });
    let plain =
        vec![frame("send", 3, r#"{"join":48213,"id":1}"#), frame("receive", 4, r#"{"id":1}"#)];
    let socketio = vec![
        frame("send", 3, r#"40/a,{"token":"t0k3n-12345"}"#),
        frame("send", 4, r#"42/a,1["say","hi"]"#),
        frame("receive", 5, r#"43/a,1["ok"]"#),
    ];
    let good = [
        socket("wss://chat.example/ws?token=t0k3n-12345", plain),
        socket("wss://chat.example/socket.io/?EIO=4&transport=websocket", socketio),
    ];
    let good = good.map(|socket| json!({ "log": { "entries": [login, socket] } }).to_string());
    fuzz_file(&good, |path| {
        import(path, &[]).map(|imported| yaml::parse(&imported.scenario).unwrap()).is_ok()
    });
}

#[test]
fn stored_results() {
    fuzz_file(&[RESULT], |path| {
        let Ok(results) = Results::load(path) else { return false };
        report::html(&results);
        report::trend(&[("a".into(), &results), ("b".into(), &results)]);
        true
    });
}
