//! Whether it got worse: the runs of a result against older ones.

use serde::{Deserialize, Serialize};

use super::{Run, Unit};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Worse,
    Better,
    /// None beyond the tolerance.
    NoChange,
    #[default]
    CannotTell,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub answer: Answer,
    /// 0.1 is 10%.
    pub tolerance: f64,
    /// The chance that all intervals hold their true ratios at once.
    pub confidence: f64,
    /// Whether each old round has a new one that ran beside it, or just before or after it.
    pub paired: bool,
    /// Whether the two rounds of each pair ran at once.
    #[serde(default)]
    pub together: bool,
    /// Whether a failed gate fails the result whatever the old side did, as in `run --baseline`.
    pub with_gates: bool,
    pub figures: Vec<Change>,
    /// Why the two sides cannot be compared.
    pub invalid: Vec<String>,
    pub notes: Vec<String>,
    /// The result's own `runs` are the new side.
    pub old_runs: Vec<Run>,
}

/// One figure of one variant. More is worse.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub figure: String,
    /// The variant and the value of the sweep; empty where there is only one.
    pub place: String,
    pub unit: Unit,
    /// A count that should be 0, of which the old side had none.
    pub is_new_fault: bool,
    /// `figure` is a gate, and a round's value is 1 if it broke the gate.
    #[serde(default)]
    pub is_gate: bool,
    /// It can show the new side to be worse, but "no change" does not wait for its interval.
    #[serde(default)]
    pub is_secondary: bool,
    /// Its value in each round that counts.
    pub old: Vec<f64>,
    pub new: Vec<f64>,
    /// New over old. None where a side has no value, and for a new fault.
    pub ratio: Option<f64>,
    /// Of the ratio. None where the rounds are too few to show their spread.
    pub interval: Option<(f64, f64)>,
    pub answer: Answer,
}
