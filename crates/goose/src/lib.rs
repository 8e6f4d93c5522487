//! Runs scenarios that are written with Goose. Its transactions drive users of the engine.

mod attack;
mod chat;
mod names;
mod support_desk;
mod tap;

use std::sync::OnceLock;

use ::goose::metrics::GooseMetrics;
use ::goose::prelude::{GooseAttack, GooseError, Scenario};
use anyhow::{Result, bail};
use serde_json::json;

pub use self::attack::{Attacks, prepare};
pub use self::chat::Chat;
use chatstorm_scenario::Plan;

/// Goose's own prelude, at the version that chatstorm runs, with [`Test`] and [`Chat`].
pub mod prelude {
    pub use ::goose::prelude::*;

    pub use super::{Chat, Test};
}

type Configure = Box<dyn Fn(GooseAttack) -> Result<GooseAttack, GooseError> + Send + Sync>;
type Inspect = Box<dyn Fn(&GooseMetrics) + Send + Sync>;

/// The test that a user's binary has registered. It is unset in chatstorm's own binary.
static OWN: OnceLock<Test> = OnceLock::new();

pub struct Test {
    name: String,
    yaml: Option<String>,
    gates: Vec<String>,
    latencies: Vec<String>,
    scenarios: Vec<Scenario>,
    configure: Option<Configure>,
    inspect: Option<Inspect>,
}

impl Test {
    /// Creates a test that `run` and `list` know as `name`. It has the params `users`, `ramp` and
    /// `duration`.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            yaml: None,
            gates: Vec::new(),
            latencies: Vec::new(),
            scenarios: Vec::new(),
            configure: None,
            inspect: None,
        }
    }

    /// Creates a test from a scenario file's text, in which a group's `goose` key names the Goose
    /// scenarios.
    pub fn with_yaml(name: &str, yaml: &str) -> Self {
        Self { yaml: Some(yaml.to_owned()), ..Self::new(name) }
    }

    pub fn register_scenario(mut self, scenario: Scenario) -> Self {
        self.scenarios.push(scenario);
        self
    }

    /// Adds a gate to a test that has no scenario file. The rule may use `http`, and any name given
    /// to [`Self::latency`].
    pub fn gate(mut self, rule: &str) -> Self {
        assert!(self.yaml.is_none(), "this test has a scenario file: put its gates there");
        self.gates.push(rule.to_owned());
        self
    }

    /// Declares the name of a Goose request so that gates may use it. This is needed because gates
    /// are checked before the run.
    pub fn latency(mut self, name: &str) -> Self {
        self.latencies.push(name.to_owned());
        self
    }

    /// Sets a function that adjusts the `GooseAttack` of each run: for `test_start`, a scheduler, a
    /// client builder or a default.
    pub fn configure(
        self,
        configure: impl Fn(GooseAttack) -> Result<GooseAttack, GooseError> + Send + Sync + 'static,
    ) -> Self {
        Self { configure: Some(Box::new(configure)), ..self }
    }

    /// Sets a function that is given Goose's own metrics after each attack.
    pub fn inspect(self, inspect: impl Fn(&GooseMetrics) + Send + Sync + 'static) -> Self {
        Self { inspect: Some(Box::new(inspect)), ..self }
    }

    /// Makes this test's scenarios known to the command line.
    #[doc(hidden)]
    pub fn register(self) {
        chatstorm_scenario::bundle(
            &self.name,
            self.yaml.clone().unwrap_or_else(|| self.default_yaml()),
        );
        assert!(OWN.set(self).is_ok(), "a program has one `Test`");
    }

    fn default_yaml(&self) -> String {
        let scenarios: Vec<&str> = self.scenarios.iter().map(|scenario| &*scenario.name).collect();
        let goose =
            json!({ "scenarios": scenarios, "for": "{{ duration }}", "latencies": self.latencies });
        let scenario = json!({
            "about": format!("Goose: {}", scenarios.join(", ")),
            "params": { "users": 10, "ramp": "0s", "duration": "30s" },
            "groups": { "users": { "users": "{{ users }}", "ramp": "{{ ramp }}", "goose": goose } },
            "gates": self.gates,
        });
        format!("{scenario:#}")
    }
}

/// The registered Goose scenarios that a group names.
fn find(names: &[String]) -> Result<Vec<Scenario>> {
    let mut known = OWN.get().map(|test| test.scenarios.clone()).unwrap_or_default();
    known.push(support_desk::operator());
    let find = |name: &String| match known.iter().find(|scenario| *scenario.name == **name) {
        Some(scenario) => Ok(scenario.clone()),
        None => {
            let known: Vec<&str> = known.iter().map(|scenario| &*scenario.name).collect();
            bail!("this program has no Goose scenario `{name}`; it has {}", known.join(", "))
        }
    };
    names.iter().map(find).collect()
}

/// Fails unless this program has every Goose scenario that the plan names.
pub fn check(plan: &Plan) -> Result<()> {
    plan.groups
        .iter()
        .filter_map(|group| group.driver.as_ref())
        .try_for_each(|driver| find(&driver.scenarios).map(drop))
}
