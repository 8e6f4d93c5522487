//! A plan in a form that another machine can make the same plan from, with none of our files.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};
use url::Url;

use super::error::Checked;
use super::recipe::{Given, Recipe};
use super::{Choices, Plan, Scenario, Suite, data};
use crate::transport::Network;

/// It holds secrets.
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

    /// The environment variables that it names, and that are set. None if it computes a name.
    pub fn variables(&self) -> Option<Vec<String>> {
        let env = &self.secrets.env;
        (!env.is_open_ended.load(Relaxed)).then(|| env.variables().into_keys().collect())
    }
}

impl Portable {
    /// It has just the one plan.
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
