//! Counters: a number that users bump and watch, with no stamp to tell one bump from another.

mod outcome;
mod tally;

pub(crate) use self::outcome::Bumps;
pub use self::outcome::{CounterOutcome, Miscount};
pub(crate) use self::tally::{Bump, Tallies, Tally};

/// A counter's index among the counters that this machine knows.
pub type CounterId = usize;
