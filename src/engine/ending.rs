//! When a run is over, once every user's steps have ended.

use serde::{Deserialize, Serialize};

/// How long stamps must have stopped coming, so that late repeats and leaks are counted too.
const SETTLE_US: u64 = 250_000;
/// The whole wait, in drains.
pub const MAX_DRAINS: u64 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    /// Nothing is owed.
    Complete,
    /// What is owed has stopped coming.
    Silence,
    /// It was still coming after the longest wait.
    OutOfTime,
    Interrupted,
    /// A gate of `stop_unless` failed.
    Stopped,
    /// One of its machines, or the link between them, was lost.
    Broken,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Drain {
    pub steps_ended_us: u64,
    pub is_owed: bool,
    /// When any stamp or counter last came.
    pub last_arrival_us: u64,
    /// When something that was owed last came.
    pub last_progress_us: u64,
}

impl Drain {
    pub fn ending(&self, drain_us: u64, now_us: u64) -> Option<Ending> {
        let since = |at_us: u64| now_us.saturating_sub(at_us.max(self.steps_ended_us));
        if !self.is_owed && since(self.last_arrival_us) >= SETTLE_US {
            Some(Ending::Complete)
        } else if since(self.last_progress_us) >= drain_us {
            Some(Ending::Silence)
        } else {
            (since(0) >= drain_us * MAX_DRAINS).then_some(Ending::OutOfTime)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const S: u64 = 1_000_000;

    #[test]
    fn a_steady_backlog_is_waited_for_and_a_silence_is_not() {
        let owed = |last_us| Drain {
            steps_ended_us: S,
            is_owed: true,
            last_arrival_us: last_us,
            last_progress_us: last_us,
        };
        assert_eq!(owed(20 * S).ending(5 * S, 21 * S), None);
        assert_eq!(owed(20 * S).ending(5 * S, 25 * S), Some(Ending::Silence));
        assert_eq!(owed(0).ending(5 * S, 5 * S), None);
        assert_eq!(owed(60 * S).ending(5 * S, 61 * S), Some(Ending::OutOfTime));
        let done = Drain { is_owed: false, ..owed(2 * S) };
        assert_eq!(done.ending(5 * S, 2 * S + 249_000), None);
        assert_eq!(done.ending(5 * S, 2 * S + 250_000), Some(Ending::Complete));
    }
}
