//! The audit of stamps that cross machines.
//!
//! Each machine numbers its own stamps and accounts for its own listeners. Its [`Outbox`] sums up
//! what it has sent as a [`Batch`] for each stream, and the others' [`Listeners`] work out from
//! the batches' times which numbers they are owed. [`Debts`] keeps what has not come. Only a
//! [`Sample`] of stamps is followed to its last receiver, wherever that is.

mod debts;
mod listener;
mod listeners;
mod outbox;
mod sample;

use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub use self::debts::{Debts, Unpaid};
pub use self::listener::Waiting;
pub use self::listeners::{Judged, Listeners};
pub use self::outbox::Outbox;
pub use self::sample::{Sample, Told};
use super::journal::Sighting;
use super::{Ledger, Name, StreamId};

/// A stamp, as every machine knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    /// The machine that sent it.
    pub origin: u32,
    pub name: Name,
    pub number: u32,
}

impl Key {
    /// From the [`Stamp::key`](super::Stamp::key) that it has on its own machine.
    pub fn of(origin: u32, ledger: &Ledger, key: u64) -> Self {
        Self { origin, name: ledger.name((key >> 32) as StreamId), number: key as u32 }
    }

    pub fn alone(self) -> Range<Self> {
        self..Self { number: self.number + 1, ..self }
    }
}

/// What one machine sent on one stream since its last batch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    pub origin: u32,
    pub name: Name,
    pub numbers: Range<u32>,
    /// None of them was sent before this, nor after the next.
    pub earliest_us: u64,
    pub latest_us: u64,
    /// Stamps of the stream, in this batch or not, whose step has now failed.
    pub failed: u32,
    /// The numbers that are in the sample.
    pub followed: Vec<u32>,
}

/// Some listeners have turned out to be owed a stamp.
struct Owed {
    key: Key,
    audience: u32,
    sent_us: u64,
    is_followed: bool,
}

/// What one thread has found out about foreign stamps since it last told.
#[derive(Default)]
pub struct Notes {
    owed: Vec<Owed>,
    sightings: FxHashMap<Key, Sighting>,
    /// Each with a listener that ended without it.
    missed: Vec<(Key, u32)>,
}

#[cfg(test)]
mod tests;
