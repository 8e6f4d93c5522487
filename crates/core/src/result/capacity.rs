//! The stored outcome of a capacity search: each trial, and the values at which the gates hold and
//! fail.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{GateOutcome, Results, Run};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Capacity {
    pub param: String,
    /// The highest value at which the gates held. None if they never held, or if the search is
    /// invalid.
    pub holds: Option<u64>,
    /// The lowest value at which the gates failed. None if they never failed, or if the search is
    /// invalid.
    pub fails: Option<u64>,
    /// The lowest value whose load the generator could not produce, if that ended the search.
    pub generator_limit: Option<u64>,
    /// Whether the values just below and just above the boundary each gave the same outcome twice.
    pub confirmed: bool,
    /// The trials, in the order in which they ran.
    pub trials: Vec<Trial>,
    /// Indexes into `trials`: the last trial on each side of the boundary, lower side first.
    pub boundary: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub value: u64,
    pub outcome: TrialOutcome,
    /// The gates that failed.
    pub broke: Vec<GateOutcome>,
    /// Why the trial says nothing about the server, if it is invalid.
    pub invalid: Option<String>,
    /// The indexes of this trial's runs in `Results::runs`.
    pub runs: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrialOutcome {
    Held,
    Failed,
    /// The generator fell behind, or ran out of a resource.
    GeneratorLimit,
    /// Nothing connected, nothing was measured, or the trial was interrupted.
    Unjudged,
}

impl Capacity {
    pub fn at_boundary(&self) -> impl Iterator<Item = &Trial> {
        self.boundary.iter().filter_map(|index| self.trials.get(*index))
    }
}

impl Results {
    pub fn runs_of(&self, trial: &Trial) -> &[Run] {
        self.runs.get(trial.runs.clone()).unwrap_or_default()
    }
}
