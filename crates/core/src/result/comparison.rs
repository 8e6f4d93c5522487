//! The stored outcome of a comparison: whether the new runs are worse than the old ones.

use serde::{Deserialize, Serialize};

use super::{Run, Unit};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Worse,
    Better,
    /// No change larger than the tolerance.
    NoChange,
    #[default]
    CannotTell,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub answer: Answer,
    /// The largest change that is too small to matter, as a fraction: 0.1 is 10%.
    pub tolerance: f64,
    /// The probability that every figure's interval contains its true ratio.
    pub confidence: f64,
    /// Whether each old round is paired with a new one that ran at the same time, or just before or
    /// after.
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
    /// The runs of the old side. Those of the new side are `Results::runs`.
    pub old_runs: Vec<Run>,
}

/// How one figure of one variant changed. A higher value is always worse.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub figure: String,
    /// The variant and the value of the sweep; empty where there is only one.
    pub place: String,
    pub unit: Unit,
    /// Whether the figure is a count that should be 0, and was always 0 on the old side.
    pub is_new_fault: bool,
    /// Whether `figure` is a gate's rule. A round's value is then 1 if the gate failed, or else 0.
    #[serde(default)]
    pub is_gate: bool,
    /// A secondary figure can make the answer "worse", but the answer can be "no change" while its
    /// interval is still wide.
    #[serde(default)]
    pub is_secondary: bool,
    /// The figure's value in each valid round of the old side. `new` is the same for the new side.
    pub old: Vec<f64>,
    pub new: Vec<f64>,
    /// New divided by old. None if a side has no value, and for a new fault.
    pub ratio: Option<f64>,
    /// The confidence interval of `ratio`. None if there are too few rounds to estimate it.
    pub interval: Option<(f64, f64)>,
    pub answer: Answer,
}
