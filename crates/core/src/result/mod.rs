//! The stored format, `result.json`. Everything after a run reads these types and nothing else.
//!
//! A stored file must open in every later release: a field may be added with
//! `#[serde(default)]`, and any other change needs a new [`FORMAT`] and a migration.

mod audit;
mod capacity;
mod comparison;
mod counts;
mod distribution;
mod errors;
mod fields;
mod latencies;
mod recorded;
mod rounds;
mod run;
mod server;
mod store;
mod timeline;
mod trace;
mod worker;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub use audit::{Fault, FaultExample};
pub use capacity::{Capacity, Trial, TrialOutcome};
pub use comparison::{Answer, Change, Comparison};
pub use counts::{Counter, Delivery, Probe, Reconnects, Traffic};
pub use distribution::{Distribution, MAX_LATENCY_US, Precision, Samples, Sparse};
pub use errors::{ErrorGroup, ErrorKind, Errors};
pub use fields::{Field, Figures, Metric, Shown, Wording};
pub use latencies::Latencies;
pub use recorded::Recorded;
pub use rounds::Rounds;
pub use run::{Generator, Lag, Run};
pub use server::{Point, Series, Unit};
pub use store::{LoadError, write_atomically};
pub use timeline::{Interval, Mark, Timeline};
pub use trace::{Trace, Traces, Who};
pub use worker::Worker;

pub const FORMAT: u32 = 1;

/// A whole `result.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Results {
    pub format: u32,
    pub scenario: String,
    pub verdict: Verdict,
    /// The gates that compare several variants, and those that were skipped. Each run has its own
    /// other gates.
    pub gates: Vec<GateOutcome>,
    pub runs: Vec<Run>,
    pub about: String,
    /// The figures that the scenario asks the report to compare first.
    pub headlines: Vec<Headline>,
    /// The param that the runs sweep over, if any.
    pub sweep: Option<String>,
    /// RFC 3339, in UTC.
    pub started_at: String,
    pub seed: u64,
    /// The arguments that repeat the run, program name first, with secrets masked.
    pub command: Vec<String>,
    /// The version of chatstorm that made the measurement.
    pub version: String,
    pub machine: Machine,
    /// A checksum of what the scenario's users do. Results are comparable only if it is equal.
    #[serde(default)]
    pub load: String,
    /// Checksums of the variables and files that shape the load. None in older results.
    #[serde(default)]
    pub inputs: Option<Inputs>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comparison: Option<Comparison>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capacity: Option<Capacity>,
}

/// The variants are ordered so that the greatest of several verdicts is the overall one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    #[default]
    Pass,
    Fail,
    Invalid,
    Interrupted,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GateOutcome {
    pub rule: String,
    /// The value of the rule's left side, with times in microseconds. None if the gate was skipped,
    /// or for a latency with no samples.
    pub value: Option<serde_json::Number>,
    /// None when the gate was skipped.
    pub holds: Option<bool>,
    /// The value of the rule's right side.
    pub limit: Option<serde_json::Number>,
    pub unit: Unit,
    /// Whether this is a default gate, not one that the scenario wrote.
    pub default: bool,
    /// Why the gate was skipped or has no value, or the value of the sweep that it was judged at.
    pub note: Option<String>,
    /// Whether the gate failed, but would hold if the generator's own lag were subtracted from the
    /// latencies.
    pub within_lag: bool,
    /// Whether the uncertainty of the workers' clocks is too large to decide the gate.
    #[serde(default)]
    pub within_clocks: bool,
    /// The gate's words, if it is a budget.
    #[serde(default)]
    pub budget: Option<Budget>,
    /// Whether this variant is meant to break the gate.
    #[serde(default)]
    pub excused: bool,
}

impl GateOutcome {
    /// Whether the gate was judged and does not hold, excused or not.
    pub fn is_broken(&self) -> bool {
        self.holds == Some(false)
    }

    /// Whether the gate counts against the server. Every verdict rests on this.
    pub fn has_failed(&self) -> bool {
        self.is_broken() && !self.excused
    }

    /// Whether the gate is broken, as the variant meant it to be.
    pub fn is_over_budget(&self) -> bool {
        self.is_broken() && self.excused
    }
}

/// The words that explain a gate to someone who has not read the scenario.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    /// What is measured, such as "growth of an update for each like".
    pub label: String,
    /// What it says about the server if the gate fails.
    pub means: String,
    /// The known remedy.
    pub cure: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Headline {
    /// The scenario's name for the figure, such as "frames received".
    pub label: String,
    /// The figure, written as in a gate: `traffic.frames_in`.
    pub figure: String,
    /// The variants to compare. Empty means all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variants: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub os: String,
    pub arch: String,
    pub cpu: String,
    pub cores: usize,
    pub memory_bytes: u64,
}

impl Machine {
    /// Allows the memory to differ by 5%, because the size that a kernel reports varies from boot
    /// to boot.
    pub fn differs_from(&self, other: &Machine) -> bool {
        self.memory_bytes.abs_diff(other.memory_bytes) > self.memory_bytes / 20
            || *self != Machine { memory_bytes: self.memory_bytes, ..other.clone() }
    }
}

/// The checksum of each input, keyed by `env.NAME` or by the name of a file.
pub type Inputs = std::collections::BTreeMap<String, String>;
pub type Params = IndexMap<String, serde_json::Value>;

/// Adds each of `from`'s values to the one that `into` has under the same key.
fn merge_by_name<T: Clone>(
    into: &mut IndexMap<String, T>,
    from: &IndexMap<String, T>,
    merge: impl Fn(&mut T, &T),
) {
    for (name, theirs) in from {
        match into.get_mut(name) {
            Some(ours) => merge(ours, theirs),
            None => drop(into.insert(name.clone(), theirs.clone())),
        }
    }
}
