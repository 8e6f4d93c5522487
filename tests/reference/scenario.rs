//! Runs a scenario through the binary.

use serde_json::Value;

use crate::service::chatstorm;

pub struct Outcome {
    pub result: Value,
    summary: String,
}

/// `params` are `KEY=VALUE`, with spaces between.
pub fn run(scenario: &str, flags: &[&str], params: &str) -> Outcome {
    let out = tempfile::tempdir().unwrap();
    let mut command = chatstorm();
    command.args(["run", scenario, "--threads", "1", "--out"]).arg(out.path()).args(flags);
    command.args(params.split_whitespace().flat_map(|param| ["--set", param]));
    let output = command.output().unwrap();
    let summary = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    let result = std::fs::read(out.path().join("result.json")).expect(&summary);
    Outcome { result: serde_json::from_slice(&result).unwrap(), summary }
}

impl Outcome {
    fn runs(&self) -> &[Value] {
        self.result["runs"].as_array().unwrap()
    }

    pub fn variant(&self, name: &str) -> &Value {
        self.runs().iter().find(|run| run["variant"] == name).expect("the variant ran")
    }

    pub fn failed_gates(&self) -> Vec<&str> {
        let holders = self.runs().iter().chain([&self.result]);
        let gates = holders.flat_map(|holder| holder["gates"].as_array().unwrap());
        gates.filter(|gate| gate["holds"] == false).map(|it| it["rule"].as_str().unwrap()).collect()
    }

    /// Looks at the gates and not the verdict, which a busy machine may turn to `invalid`.
    pub fn holds(self) -> Self {
        assert!(self.failed_gates().is_empty(), "{}", self.summary);
        self
    }
}
