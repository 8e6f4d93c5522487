//! The runs of a result, gathered by variant and by value of the sweep.

use serde_json::Value;

use super::{Results, Run};

/// Every round of one variant at one value of the sweep.
#[derive(Clone, Debug)]
pub struct Rounds<'a> {
    /// The value of the swept param, if there is a sweep.
    pub at: Option<&'a Value>,
    pub runs: Vec<&'a Run>,
    pub merged: Run,
}

impl Results {
    /// Groups the runs by variant and value of the sweep, in the order in which each group first
    /// ran.
    pub fn rounds(&self) -> Vec<Rounds<'_>> {
        self.rounds_of(&self.runs)
    }

    /// Like [`Self::rounds`], for some of the runs or for the old side of a comparison.
    pub fn rounds_of<'a>(&self, runs: impl IntoIterator<Item = &'a Run>) -> Vec<Rounds<'a>> {
        let mut all: Vec<Rounds> = Vec::new();
        for run in runs {
            let at = self.sweep.as_ref().and_then(|param| run.params.get(param));
            match all.iter_mut().find(|old| old.at == at && old.merged.variant == run.variant) {
                Some(rounds) => {
                    rounds.runs.push(run);
                    rounds.merged.merge(run);
                }
                None => all.push(Rounds { at, runs: vec![run], merged: run.clone() }),
            }
        }
        all
    }
}
