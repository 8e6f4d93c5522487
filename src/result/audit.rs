//! Who got what: the counts of the delivery audit, of counters and of probes.

use serde::{Deserialize, Serialize};

/// `expected`, `delivered`, `lost` and `reordered` count pairs of a stamp and a listener.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    pub published: u64,
    pub unconfirmed: u64,
    pub expected: u64,
    pub delivered: u64,
    pub lost: u64,
    pub duplicated: u64,
    pub reordered: u64,
    pub misdelivered: u64,
    #[serde(default)]
    pub altered: u64,
    #[serde(default)]
    pub diverged: u64,
    #[serde(default)]
    pub backfilled: u64,
    /// Pairs that fell between a user's `disconnect` and its next `listen`, and were not checked.
    #[serde(default)]
    pub unaudited: u64,
}

impl Delivery {
    /// None for a fault of counters.
    pub fn count_of(&mut self, fault: Fault) -> Option<&mut u64> {
        Some(match fault {
            Fault::Lost => &mut self.lost,
            Fault::Unconfirmed => &mut self.unconfirmed,
            Fault::Duplicated => &mut self.duplicated,
            Fault::Reordered => &mut self.reordered,
            Fault::Misdelivered => &mut self.misdelivered,
            Fault::Altered => &mut self.altered,
            Fault::Diverged => &mut self.diverged,
            Fault::Backfilled => &mut self.backfilled,
            Fault::Behind | Fault::Ahead => return None,
        })
    }

    pub fn merge(&mut self, other: &Delivery) {
        self.published += other.published;
        self.unconfirmed += other.unconfirmed;
        self.expected += other.expected;
        self.delivered += other.delivered;
        self.lost += other.lost;
        self.duplicated += other.duplicated;
        self.reordered += other.reordered;
        self.misdelivered += other.misdelivered;
        self.altered += other.altered;
        self.diverged += other.diverged;
        self.backfilled += other.backfilled;
        self.unaudited += other.unaudited;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counter {
    /// Bumps whose step succeeded.
    pub sent: u64,
    /// Bumps whose step failed: the server may or may not have counted them.
    pub unconfirmed: u64,
    /// Watchers whose last value was below `from + sent`.
    pub behind: u64,
    /// Watchers whose last value was above `from + sent + unconfirmed`.
    pub ahead: u64,
    pub watchers: u64,
    /// The value that it counted from.
    pub from: i64,
}

impl Counter {
    pub fn merge(&mut self, other: &Counter) {
        self.sent += other.sent;
        self.unconfirmed += other.unconfirmed;
        self.behind += other.behind;
        self.ahead += other.ahead;
        self.watchers += other.watchers;
    }
}

/// Writes that were polled for until they showed. Their lag is the latency of the same name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    pub written: u64,
    pub shown: u64,
    pub never_shown: u64,
    pub polls: u64,
    /// The time between polls, and so how much later than the truth a sample may be.
    pub interval_us: u64,
}

impl Probe {
    pub fn merge(&mut self, other: &Probe) {
        self.written += other.written;
        self.shown += other.shown;
        self.never_shown += other.never_shown;
        self.polls += other.polls;
        self.interval_us = self.interval_us.max(other.interval_us);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    Lost,
    Unconfirmed,
    Duplicated,
    Reordered,
    Misdelivered,
    Altered,
    Diverged,
    Backfilled,
    Behind,
    Ahead,
}

/// One case of a fault, to look up in the server's logs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FaultExample {
    pub fault: Fault,
    /// `delivery`, another kind of stamp, or a counter's name.
    pub of: String,
    /// What happened, as a sentence.
    pub story: String,
    /// The frame as it arrived or, where none did, as it was sent.
    pub frame: Option<String>,
    /// What to change, where the scenario may be the cause.
    pub mend: Option<String>,
    /// The channel that the story names.
    #[serde(default)]
    pub channel: Option<String>,
}
