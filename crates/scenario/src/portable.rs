//! Packs a plan's inputs for a worker, which can then make the same plan without this machine's
//! files.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};
use url::Url;

use super::error::Checked;
use super::recipe::{Given, Recipe};
use super::{Choices, Plan, Scenario, Suite, data};
use chatstorm_transport::Network;

/// Everything that a worker needs to make a plan. This includes secrets.
#[derive(Serialize, Deserialize)]
pub struct Portable {
    scenario: Scenario,
    given: Given,
    variant: String,
    set: Vec<(String, String)>,
    point: Option<(String, String)>,
    targets: Vec<String>,
}

impl Plan {
    pub fn portable(&self, target: Option<&Url>) -> Checked<Portable> {
        let Recipe { scenario, set, point, files, varied } = &self.recipe;
        let read = |path: &PathBuf| Ok((path.clone(), data::text_of_file(path)?));
        let files = files.iter().map(read).collect::<Checked<_>>()?;
        Ok(Portable {
            scenario: Scenario::clone(scenario),
            given: Given { files, env: self.secrets.env.variables(), varied: varied.clone() },
            variant: self.variant.clone(),
            set: set.clone(),
            point: point.clone(),
            targets: target.into_iter().chain(&self.more_targets).map(Url::to_string).collect(),
        })
    }

    /// The names of the environment variables that the plan reads and that are set. None if the
    /// plan computes a variable's name at run time.
    pub fn variables(&self) -> Option<Vec<String>> {
        let env = &self.secrets.env;
        (!env.is_open_ended.load(Relaxed)).then(|| env.variables().into_keys().collect())
    }
}

impl Portable {
    /// Plans the scenario on this machine. The suite holds exactly one plan.
    pub fn suite(self, network: Network) -> Checked<Suite> {
        let mut targets = self.targets.iter().map(|url| url.parse().expect("it was a URL"));
        self.scenario.plan(&Choices {
            target: targets.next(),
            more_targets: targets.collect(),
            network: Arc::new(network),
            variants: vec![self.variant],
            set: self.set,
            sweep: self.point.map(|(param, value)| (param, vec![value])),
            given: Some(Arc::new(self.given)),
            ..Choices::default()
        })
    }
}
