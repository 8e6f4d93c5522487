//! The search for the largest value of a param at which the gates hold.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{GateOutcome, Results, Run};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Capacity {
    pub param: String,
    /// None if the gates never held, or if the search says nothing about the server.
    pub holds: Option<u64>,
    /// None if the gates never failed, or if the search says nothing about the server.
    pub fails: Option<u64>,
    /// The lowest value that the generator could not drive, if that is what ended the search.
    pub generator_limit: Option<u64>,
    /// Whether each side of the boundary came out the same way twice.
    pub confirmed: bool,
    /// In the order in which they ran.
    pub trials: Vec<Trial>,
    /// The places in `trials` of the last trial on each side of the boundary, lower side first.
    pub boundary: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub value: u64,
    pub outcome: TrialOutcome,
    /// The gates that failed.
    pub broke: Vec<GateOutcome>,
    /// Why it says nothing about the server.
    pub invalid: Option<String>,
    /// Its places in the result's `runs`.
    pub runs: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrialOutcome {
    Held,
    Failed,
    /// The generator fell behind, or ran out of a resource.
    GeneratorLimit,
    /// Nothing connected, nothing was measured, or it was interrupted.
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
