//! The news: what each machine tells all machines about the stamps and bumps that it has sent.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::stamp::{StampId, Stream};

/// How far a machine's clock has moved from the run's since they began together.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Drift {
    /// What to add to the machine's time to get the run's.
    pub correction_us: i64,
    pub uncertainty_us: u64,
}

/// From one machine to every machine, itself included. Its times are on the sender's clock.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct News {
    pub(super) origin: u32,
    /// This news and the sender's earlier news cover everything that it did before this time.
    pub(super) until_us: u64,
    pub(super) drift: Drift,
    pub(super) ranges: Vec<SentRange>,
    /// The digests of the texts that stamps were sent in.
    pub(super) digests: Vec<(StampId, u32)>,
    /// Counters that the sender has not named before. Its events number them in this order.
    pub(super) new_counters: Vec<String>,
    pub(super) counter_events: Vec<CounterEvent>,
    /// The sender's own stamps that are unconfirmed, unless another machine saw them.
    pub(super) unconfirmed: Vec<Range<StampId>>,
    /// Other machines' unconfirmed stamps that the sender saw.
    pub(super) seen: Vec<Range<StampId>>,
    pub(super) phase: Phase,
}

/// Once the users have stopped, all machines go through the last three phases together.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(super) enum Phase {
    #[default]
    Running,
    /// Each machine lists its unconfirmed stamps.
    Asking,
    /// Each machine says which of those stamps it saw.
    Answering,
    /// Each machine lists its stamps that nobody saw.
    Concluding,
}

/// What one machine sent on one stream since its last news.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct SentRange {
    pub stream: Stream,
    pub first_number: u32,
    /// For each stamp, the time since the previous one was sent. For the first, the time since the
    /// run began.
    pub gaps_us: Vec<u64>,
    /// The numbers that are followed to their last receiver.
    pub followed: Vec<u32>,
    /// How many of the stream's stamps have had their step fail since the last news. They may be
    /// from an earlier range.
    pub failed: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct CounterEvent {
    pub counter: usize,
    pub at_us: u64,
    pub change: CounterChange,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum CounterChange {
    Bump {
        user: u32,
        due_us: u64,
    },
    /// The step of a bump failed. `bump` is its index among its machine's bumps of that counter.
    Withdrawn {
        bump: usize,
    },
    /// A watcher saw this value while it knew of no bump.
    Seen {
        value: i64,
        at_us: u64,
    },
}

/// Other machines' news, put in order for this machine's threads.
#[derive(Default)]
pub(super) struct Update {
    /// In order of time.
    pub sends: Vec<RemoteSend>,
    pub failed: Vec<(Stream, u32)>,
    /// With this update, all that was sent before this time is known.
    pub known_us: u64,
    /// No more news will come.
    pub is_last: bool,
}

#[derive(Clone, Copy)]
pub(super) struct RemoteSend {
    pub id: StampId,
    /// The earliest time on our clock at which it may have been sent.
    pub at_us: u64,
    pub is_followed: bool,
}
