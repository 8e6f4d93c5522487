//! What a worker notes about single stamps, for the book.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Stamp;

pub(super) const MAX_MISSED: usize = 1 << 16;

pub struct Published {
    pub stamp: Stamp,
    /// How many users it is owed to.
    pub audience: u32,
    /// The connection that it left on, if nothing acknowledges it.
    pub unacknowledged_on: Option<u64>,
    /// How many stamps its latencies count for, where only a sample is followed.
    pub stands_for: u32,
    /// For an example, should it be lost.
    pub frame: Option<Box<str>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Sighting {
    pub deliveries: u32,
    pub first_us: u64,
    pub last_us: u64,
    pub last_receiver: u32,
}

impl Sighting {
    pub const NO_DELIVERY: Self =
        Self { deliveries: 0, first_us: u64::MAX, last_us: 0, last_receiver: 0 };

    /// A delivery with this latency, or some other arrival.
    #[inline]
    pub fn by(user: u32, latency_us: Option<u64>) -> Self {
        let delivery = |us| Self { deliveries: 1, first_us: us, last_us: us, last_receiver: user };
        latency_us.map_or(Self::NO_DELIVERY, delivery)
    }

    #[inline]
    pub fn add(&mut self, other: Sighting) {
        self.deliveries += other.deliveries;
        self.first_us = self.first_us.min(other.first_us);
        if other.deliveries > 0 && other.last_us >= self.last_us {
            (self.last_us, self.last_receiver) = (other.last_us, other.last_receiver);
        }
    }
}

/// What one worker has to tell since it last did.
#[derive(Default)]
pub struct Journal {
    pub published: Vec<Published>,
    /// The keys of stamps whose step failed.
    pub failed: Vec<u64>,
    /// Those of them that a book may have [set aside](super::Book::of_part).
    pub failed_unowed: Vec<Stamp>,
    pub dropped_connections: Vec<u64>,
    pub(super) sightings: FxHashMap<u64, Sighting>,
    /// Keys of stamps, each with a listener that ended without it.
    pub(super) missed: Vec<(u64, u32)>,
}

impl Journal {
    /// Somebody saw the stamp: as a delivery with this latency, or in some other way.
    #[inline]
    pub fn sight(&mut self, stamp: &Stamp, user: u32, latency_us: Option<u64>) {
        let sighting = self.sightings.entry(stamp.key()).or_insert(Sighting::NO_DELIVERY);
        sighting.add(Sighting::by(user, latency_us));
    }

    /// The keys of the stamps that anybody saw.
    pub fn seen(&self) -> impl Iterator<Item = u64> {
        self.sightings.keys().copied()
    }

    /// A listener has ended without the stamps of these keys. It is for examples, and bounded.
    pub fn miss(&mut self, user: u32, keys: impl Iterator<Item = u64>) {
        let room = MAX_MISSED.saturating_sub(self.missed.len());
        self.missed.extend(keys.take(room).map(|key| (key, user)));
    }
}
