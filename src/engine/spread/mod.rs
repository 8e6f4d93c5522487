//! One run on several machines, whatever carries their messages.
//!
//! Each machine runs its [`Part`] of the users in an [`Outpost`]. Ten times a second that sends
//! [`News`] to every machine, of what was sent and who has reached a barrier, and a [`Report`] to
//! the one [`Assembly`], which builds the result and decides when to stop.

mod accounts;
mod assembly;
mod hearing;
mod inbox;
mod message;
mod outpost;
mod part;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard};

pub use self::assembly::Assembly;
pub(super) use self::hearing::Hearing;
pub(super) use self::message::{Balance, Tallied};
use self::message::{Change, CounterEvent};
pub use self::message::{Drift, Incoming, News, Order, Outgoing, Report};
pub use self::outpost::Outpost;
pub use self::part::Part;
use super::Clock;
use crate::measure::foreign::{Batch, Outbox};
use crate::measure::{Name, Stamp};

/// Batches of all other machines, with which everything sent before `heard_us` is known.
struct Round {
    batches: Vec<Batch>,
    heard_us: u64,
}

/// What the threads of one machine have for the next news.
struct Unsent {
    stamps: Outbox,
    counters: Vec<CounterEvent>,
    /// For each counter: how many bumps this machine has sent.
    bumps: Vec<usize>,
    /// For each counter: the highest value that has been told, and when it was seen.
    highest: Vec<(i64, u64)>,
}

/// What the threads of one machine share about the others.
pub struct Spread {
    pub part: Part,
    /// Times are read under the lock, so that news holds all that happened before it was cut.
    unsent: Mutex<Unsent>,
    /// For each thread.
    rounds: Vec<Mutex<Vec<Arc<Round>>>>,
    /// For each machine, what to add to a time of its clock to get one of ours.
    shifts_us: Vec<AtomicI64>,
    /// How far off that may be.
    margin_us: AtomicU64,
}

impl Spread {
    /// When schedules start: every machine's threads are up by then.
    pub const STARTS_US: u64 = 50_000;

    pub fn new(part: Part, threads: usize, counters: usize) -> Self {
        Self {
            part,
            unsent: Mutex::new(Unsent {
                stamps: Outbox::new(part.index, part.count),
                counters: Vec::new(),
                bumps: vec![0; counters],
                highest: vec![(i64::MIN, u64::MAX); counters],
            }),
            rounds: (0..threads).map(|_| Mutex::default()).collect(),
            shifts_us: (0..part.count).map(|_| AtomicI64::new(0)).collect(),
            margin_us: AtomicU64::new(0),
        }
    }

    fn unsent(&self) -> MutexGuard<'_, Unsent> {
        self.unsent.lock().expect("never poisoned")
    }

    /// A time of another machine's clock, on ours.
    #[inline]
    fn our_time(&self, origin: u32, at_us: u64) -> u64 {
        at_us.saturating_add_signed(self.shifts_us[origin as usize].load(Relaxed))
    }

    pub fn publish(
        &self,
        name: Name,
        clock: Clock,
        number: impl FnOnce() -> (Stamp, u32),
    ) -> (Stamp, u32) {
        let mut unsent = self.unsent();
        let (stamp, audience) = number();
        unsent.stamps.sent(name, &stamp, clock.now_us());
        (stamp, audience)
    }

    pub fn fail(&self, name: Name) {
        self.unsent().stamps.failed(name);
    }

    /// Returns the bump's place among this machine's.
    pub fn bump(&self, counter: usize, due_us: u64, clock: Clock) -> usize {
        let mut unsent = self.unsent();
        let (at_us, change) = (clock.now_us(), Change::Bump { due_us });
        unsent.counters.push(CounterEvent { counter, at_us, change });
        unsent.bumps[counter] += 1;
        unsent.bumps[counter] - 1
    }

    pub fn withdraw(&self, counter: usize, bump: usize, clock: Clock) {
        let mut unsent = self.unsent();
        let (at_us, change) = (clock.now_us(), Change::Withdrawn { bump });
        unsent.counters.push(CounterEvent { counter, at_us, change });
    }

    /// A watcher saw a value while no bump was known, so the counter may start from it.
    pub fn saw(&self, counter: usize, value: i64, at_us: u64) {
        let mut unsent = self.unsent();
        let (highest, since_us) = unsent.highest[counter];
        if value >= highest && (value > highest || at_us < since_us) {
            unsent.highest[counter] = (value, at_us);
        } else if at_us >= since_us {
            return;
        }
        unsent.counters.push(CounterEvent {
            counter,
            at_us,
            change: Change::Seen { value, at_us },
        });
    }
}
