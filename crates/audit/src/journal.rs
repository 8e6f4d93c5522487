//! What one thread has found out since it last reported.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::clues::{Clues, Example};
use super::counter::CounterOutcome;
use super::integrity::ReceivedText;
use super::stamp::{Stamp, StampId};
use super::total_order::Successions;
use chatstorm_core::result::Delivery;

/// A number of this machine's devices that are newly owed a stamp.
#[derive(Clone, Copy)]
pub(super) struct Owed {
    pub id: StampId,
    pub audience: u32,
    pub sent_us: u64,
    /// Whether the run follows it to its last receiver.
    pub is_followed: bool,
}

/// One of this machine's stamps has left.
pub(super) struct Sent {
    pub stamp: Stamp,
    pub sent_us: u64,
    /// How many stamps it stands for among those that are followed, or 0.
    pub weight: u32,
    /// The connection that it left on, if nothing acknowledges it.
    pub unacknowledged_on: Option<u64>,
    /// For an example, should it be lost.
    pub frame: Option<Box<str>>,
}

/// Who has had a stamp, and how soon.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Sighting {
    pub deliveries: u32,
    pub last_receiver: u32,
    /// The shortest and the longest latency, of the deliveries that were timed.
    pub first_us: u64,
    pub last_us: u64,
}

impl Default for Sighting {
    fn default() -> Self {
        Self { deliveries: 0, first_us: u64::MAX, last_us: 0, last_receiver: 0 }
    }
}

impl Sighting {
    pub(crate) fn is_timed(&self) -> bool {
        self.first_us != u64::MAX
    }

    #[inline]
    pub(crate) fn time(&mut self, receiver: u32, latency_us: u64) {
        self.first_us = self.first_us.min(latency_us);
        if latency_us >= self.last_us {
            (self.last_us, self.last_receiver) = (latency_us, receiver);
        }
    }

    pub(crate) fn add(&mut self, other: Sighting) {
        self.deliveries += other.deliveries;
        if other.is_timed() {
            self.first_us = self.first_us.min(other.first_us);
            self.time(other.last_receiver, other.last_us);
        }
    }
}

#[derive(Default)]
pub struct Journal {
    pub(super) thread: usize,
    /// The journal holds the audience of every stamp that was sent before this time.
    pub(super) known_us: u64,
    /// For each kind, what its listeners can count by themselves.
    pub(super) counts: Vec<Delivery>,
    pub(super) sent: Vec<Sent>,
    pub(super) owed: Vec<Owed>,
    /// Every stamp that anybody saw, delivered or not.
    pub(super) sightings: FxHashMap<StampId, Sighting>,
    /// Stamps whose step failed, each with whether its user's own going offline was the cause.
    pub(super) failed: Vec<(Stamp, bool)>,
    /// Connections that have gone, each with when its user cut it, if it did.
    pub(super) ended_connections: Vec<(u64, Option<u64>)>,
    /// Some stamps, each with a user that ended without it.
    pub(super) missed: Vec<(StampId, u32)>,
    pub(super) sent_texts: Vec<(StampId, u32)>,
    /// By stamp and digest.
    pub(super) received_texts: FxHashMap<(StampId, u32), ReceivedText>,
    pub(super) successions: Successions,
    pub(super) counters: FxHashMap<usize, CounterOutcome>,
    pub(super) examples: Vec<Example>,
    pub(super) clues: Clues,
}
