//! The audit's findings about one counter. Threads and machines each produce a part, and the parts
//! are added up.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use chatstorm_core::result::{Counter, Fault, Precision, Samples};

/// A counter's bumps from all machines, as one machine knows them.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bumps {
    pub sent: u64,
    pub unconfirmed: u64,
    pub from: i64,
    pub was_given_from: bool,
}

/// A watcher that ended on the wrong count.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Miscount {
    /// `Behind` or `Ahead`.
    pub fault: Fault,
    pub user: u32,
    pub last: Option<i64>,
    pub should_be: i64,
    /// Where in a frame the watcher looked. None if it counted frames.
    pub at: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct CounterOutcome {
    pub name: String,
    /// The id of the latency in which its watchers record their samples. None if nobody watched.
    pub latency: Option<usize>,
    /// Examples: at most one watcher that was behind, and one that was ahead.
    pub miscounts: Vec<Miscount>,
    pub(crate) bumps: Bumps,
    pub(crate) watchers: u64,
    pub(crate) behind: u64,
    pub(crate) ahead: u64,
    /// If other counters share that latency: this counter's own samples, as a count for each value.
    pub(crate) samples: BTreeMap<u64, u64>,
}

impl CounterOutcome {
    /// In a run with more counters than this, no counter gets a latency of its own. Only the
    /// latency that its family shares is kept.
    pub const MOST_TIMED_APART: usize = 100;

    pub(crate) fn new(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub(crate) fn sample(&mut self, us: u64) {
        // Eleven significant bits are all that a histogram of three digits keeps.
        let dropped_bits = (us | 1).ilog2().saturating_sub(10);
        *self.samples.entry(us >> dropped_bits << dropped_bits).or_default() += 1;
    }

    pub(crate) fn add_miscount(&mut self, new: Miscount) {
        if !self.miscounts.iter().any(|old| old.fault == new.fault) {
            self.miscounts.push(new);
        }
    }

    pub(crate) fn add(&mut self, other: Self) {
        let informed = |it: &Bumps| (it.sent + it.unconfirmed, it.unconfirmed, it.was_given_from);
        if other.bumps != Bumps::default() && informed(&other.bumps) >= informed(&self.bumps) {
            self.bumps = other.bumps;
        }
        self.latency = self.latency.or(other.latency);
        self.watchers += other.watchers;
        self.behind += other.behind;
        self.ahead += other.ahead;
        other.miscounts.into_iter().for_each(|miscount| self.add_miscount(miscount));
        other
            .samples
            .into_iter()
            .for_each(|(us, times)| *self.samples.entry(us).or_default() += times);
    }

    pub fn counts(&self) -> Counter {
        let (Bumps { sent, unconfirmed, from, .. }, &Self { watchers, behind, ahead, .. }) =
            (self.bumps, self);
        Counter { sent, unconfirmed, behind, ahead, watchers, from }
    }

    /// This counter's own samples, of a latency that it shares with others.
    pub fn own_samples(&self) -> Option<Samples> {
        (!self.samples.is_empty()).then(|| {
            let mut samples = Samples::new(Precision::Run);
            self.samples.iter().for_each(|(us, times)| samples.record(*us, *times));
            samples
        })
    }
}
