//! Judges results: gates, verdicts and comparisons. Everything here is a pure function of results,
//! which may be those of a run still in progress.

mod answer;
mod baseline;
mod breaches;
mod catalog;
mod compare;
mod crowding;
mod defaults;
mod expression;
mod gate;
mod invalid;
mod judge;
mod misspelt;
mod ratio;
mod syntax;
mod term;

pub use answer::{is_settled, judge_comparison};
pub use baseline::{check_baseline, check_inputs, differences, has_evidence};
pub use catalog::{Catalog, RESERVED};
pub use compare::{Method, SET_UP, compare};
pub use crowding::{Side, crowding};
pub use gate::{Figure, Gate};
pub use invalid::{Flaw, flaw};
pub use judge::{judge, judge_run, overall, reason_to_stop};

/// What is wrong with a gate, a figure or a baseline, and how to put it right.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}; {mend}")]
pub struct RuleError {
    pub cause: String,
    pub mend: String,
}

impl RuleError {
    fn new(cause: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { cause: cause.into(), mend: mend.into() }
    }
}
