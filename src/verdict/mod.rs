//! Gates and verdicts: pure functions of results, partial ones too.

mod catalog;
mod defaults;
mod doubts;
mod expression;
mod gate;
mod judge;
mod syntax;
mod term;

pub use catalog::{Catalog, RESERVED};
pub use gate::{Figure, Gate};
pub use judge::{judge, judge_run};

/// What is wrong with a gate or a figure, and how to put it right.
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
