//! When a run is over, once every user's steps have ended.

use serde::{Deserialize, Serialize};

/// How long a run with nothing to audit waits for a frame that a `react` may answer.
pub(crate) const SHORT_SETTLE_US: u64 = 250_000;
/// How long stamps must have stopped coming. A server that retries does so after about a second,
/// and even a short run must see those repeats.
pub(crate) const SETTLE_US: u64 = 1_500_000;
/// The longest wait after the last step, as a multiple of `drain`.
pub(crate) const MAX_DRAINS: u64 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    /// Nothing is owed.
    Complete,
    /// What is owed has stopped coming.
    Silence,
    /// Owed messages were still coming after the longest wait.
    OutOfTime,
    Interrupted,
    /// A gate of `stop_unless` failed.
    Stopped,
    /// One of its machines, or the link between them, was lost.
    Broken,
    /// A step of a group's `setup` failed.
    SetupFailed,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Drain {
    pub steps_ended_us: u64,
    /// When a user was last in the middle of a reaction, or of coming back.
    pub busy_us: u64,
    pub is_owed: bool,
    /// When any stamp or counter last came.
    pub last_arrival_us: u64,
    /// When something that was owed last came.
    pub last_progress_us: u64,
}

impl Drain {
    pub(crate) fn ending(&self, drain_us: u64, settle_us: u64, now_us: u64) -> Option<Ending> {
        let since =
            |at_us: u64| now_us.saturating_sub(at_us.max(self.steps_ended_us).max(self.busy_us));
        if !self.is_owed && since(self.last_arrival_us) >= settle_us {
            Some(Ending::Complete)
        } else if since(self.last_progress_us) >= drain_us {
            Some(Ending::Silence)
        } else {
            (now_us >= self.steps_ended_us + drain_us * MAX_DRAINS).then_some(Ending::OutOfTime)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const S: u64 = 1_000_000;

    fn ending(drain: Drain, now_us: u64) -> Option<Ending> {
        drain.ending(5 * S, SETTLE_US, now_us)
    }

    fn owed(last_us: u64) -> Drain {
        Drain {
            steps_ended_us: S,
            busy_us: 0,
            is_owed: true,
            last_arrival_us: last_us,
            last_progress_us: last_us,
        }
    }

    #[test]
    fn a_steady_backlog_is_waited_for_and_a_silence_is_not() {
        assert_eq!(ending(owed(20 * S), 21 * S), None);
        assert_eq!(ending(owed(20 * S), 25 * S), Some(Ending::Silence));
        assert_eq!(ending(owed(0), 5 * S), None);
        assert_eq!(ending(owed(60 * S), 61 * S), Some(Ending::OutOfTime));
        let done = Drain { is_owed: false, ..owed(2 * S) };
        assert_eq!(ending(done, 3 * S + 499_000), None);
        assert_eq!(ending(done, 3 * S + 500_000), Some(Ending::Complete));
    }

    #[test]
    fn a_reaction_is_waited_for_up_to_the_limit() {
        let busy = |busy_us| Drain { busy_us, is_owed: false, ..owed(0) };
        assert_eq!(ending(busy(30 * S), 30 * S), None);
        assert_eq!(ending(busy(30 * S), 32 * S), Some(Ending::Complete));
        assert_eq!(ending(busy(61 * S), 61 * S), Some(Ending::OutOfTime));
    }
}
