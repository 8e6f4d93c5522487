//! What one thread has found out since it last reported.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::clues::{Clues, Example};
use super::counter::CounterOutcome;
use super::integrity::ReceivedText;
use super::stamp::{Stamp, StampId};
use super::total_order::Successions;
use chatstorm_core::result::Delivery;

/// Says that `audience` more of this machine's devices are owed a stamp.
#[derive(Clone, Copy)]
pub(super) struct Owed {
    pub id: StampId,
    pub audience: u32,
    pub sent_us: u64,
    /// Whether the run follows it to its last receiver.
    pub is_followed: bool,
}

/// Says that this machine has sent a stamp.
pub(super) struct Sent {
    pub stamp: Stamp,
    pub sent_us: u64,
    /// How many times its first and last receiver's latencies count, or 0 if it is not followed.
    pub weight: u32,
    /// The connection that it left on, if nothing acknowledges it.
    pub unacknowledged_on: Option<u64>,
    /// The frame as it was sent, to show as an example if the stamp is lost.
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
    /// Every stamp sent before this time has its audience in this journal or an earlier one.
    pub(super) known_us: u64,
    /// For each kind, the counts that a listener can make alone. `lost` and `unconfirmed` need the
    /// whole machine's journals, and are counted later.
    pub(super) counts: Vec<Delivery>,
    pub(super) sent: Vec<Sent>,
    pub(super) owed: Vec<Owed>,
    /// Every stamp that anybody saw, delivered or not.
    pub(super) sightings: FxHashMap<StampId, Sighting>,
    /// Stamps whose step failed, each with whether it failed because its user went offline.
    pub(super) failed: Vec<(Stamp, bool)>,
    /// Connections that have ended, each with when its user cut it, or None if it dropped.
    pub(super) ended_connections: Vec<(u64, Option<u64>)>,
    /// Stamps that never arrived, each with a user that missed it. Only a few are listed, for
    /// examples.
    pub(super) missed: Vec<(StampId, u32)>,
    pub(super) sent_texts: Vec<(StampId, u32)>,
    /// By stamp and digest.
    pub(super) received_texts: FxHashMap<(StampId, u32), ReceivedText>,
    pub(super) successions: Successions,
    pub(super) counters: FxHashMap<usize, CounterOutcome>,
    pub(super) examples: Vec<Example>,
    pub(super) clues: Clues,
}
