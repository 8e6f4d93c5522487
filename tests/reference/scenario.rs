//! Runs a scenario through the binary.

use serde_json::Value;

use crate::service::chatstorm;

pub struct Outcome {
    pub result: Value,
    pub summary: String,
    /// How many runs the command line asks for.
    planned: usize,
}

/// `params` are `KEY=VALUE`, with spaces between.
pub fn run(scenario: &str, flags: &[&str], params: &str) -> Outcome {
    let out = tempfile::tempdir().unwrap();
    let set = params.split_whitespace().flat_map(|param| ["--set", param]);
    let chosen = Vec::from_iter([scenario].into_iter().chain(flags.iter().copied()).chain(set));
    // `check` prints a heading, and then a line for each run.
    let listed = chatstorm().arg("check").args(&chosen).output().unwrap().stdout;
    let planned = String::from_utf8_lossy(&listed).lines().skip(1).count();
    let mut command = chatstorm();
    command.arg("run").args(&chosen).args(["--threads", "1", "--out"]).arg(out.path());
    let output = command.output().unwrap();
    let summary = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    let result = std::fs::read(out.path().join("result.json")).expect(&summary);
    Outcome { result: serde_json::from_slice(&result).unwrap(), summary, planned }
}

impl Outcome {
    fn runs(&self) -> &[Value] {
        self.result["runs"].as_array().unwrap()
    }

    pub fn variant(&self, name: &str) -> &Value {
        self.runs().iter().find(|run| run["variant"] == name).expect("the variant ran")
    }

    pub fn gate(&self, variant: &str, rule: &str) -> &Value {
        let gates = self.variant(variant)["gates"].as_array().unwrap();
        gates.iter().find(|gate| gate["rule"] == rule).expect("the gate was judged")
    }

    /// It leaves out the budgets that a variant is meant to break.
    pub fn failed_gates(&self) -> Vec<&str> {
        let holders = self.runs().iter().chain([&self.result]);
        let gates = holders.flat_map(|holder| holder["gates"].as_array().unwrap());
        let failed = gates.filter(|gate| gate["holds"] == false && gate["excused"] != true);
        failed.map(|it| it["rule"].as_str().unwrap()).collect()
    }

    /// Every run was made and judged, and no gate failed. It does not look at the verdict, which a
    /// busy machine may turn to `invalid`.
    pub fn holds(self) -> Self {
        let was_judged = |run: &&Value| run["users"] != 0 && run["gates"][0].is_object();
        let judged = self.runs().iter().filter(was_judged).count();
        assert!(judged == self.planned && judged > 0, "a variant never ran: {}", self.summary);
        assert!(self.failed_gates().is_empty(), "{}", self.summary);
        self
    }
}

#[test]
#[should_panic(expected = "a variant never ran")]
fn a_variant_whose_service_does_not_start_does_not_hold() {
    let file = tempfile::NamedTempFile::with_suffix(".yaml").unwrap();
    let scenario = r#"
        params: { redis: "" }
        variants: { embedded: {}, absent: { redis: "redis://ADDRESS" } }
        target: { reference: chat, redis: "{{ redis }}" }
        groups: { visitors: { users: 1, steps: [get: /metrics] } }"#;
    // It is bound and does not listen, so it refuses every connection.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = closed.local_addr().unwrap().to_string();
    std::fs::write(&file, scenario.replace("ADDRESS", &address)).unwrap();
    run(file.path().to_str().unwrap(), &[], "").holds();
}
