//! Counters: a number that users bump and watch, with no stamp to tell one bump from another.

mod outcome;
mod tally;

pub use self::outcome::{Bumps, CounterOutcome, Miscount};
pub use self::tally::{Bump, Tallies, Tally};

/// A counter's place among those that this machine knows.
pub type CounterId = usize;
