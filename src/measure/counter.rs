//! Counters: a number that users bump and watch, with no stamp to tell one bump from another.

mod watcher;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

pub use self::watcher::{Standing, Watcher};

const NOTHING_SEEN: i64 = i64::MIN;

struct Bump {
    due_us: u64,
    sent_us: u64,
    /// Its step failed.
    withdrawn: AtomicBool,
}

/// What all workers share about one counter. Reading it takes no lock.
pub struct Tally {
    bumps: boxcar::Vec<Bump>,
    withdrawn: AtomicU64,
    first_sent_us: AtomicU64,
    highest_before: AtomicI64,
    /// The `from` that a watcher was given.
    given: OnceLock<i64>,
    /// Every bump that was sent by this time is here.
    known_us: AtomicU64,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            bumps: boxcar::Vec::new(),
            withdrawn: AtomicU64::new(0),
            first_sent_us: AtomicU64::new(u64::MAX),
            highest_before: AtomicI64::new(NOTHING_SEEN),
            given: OnceLock::new(),
            known_us: AtomicU64::new(u64::MAX),
        }
    }
}

impl Tally {
    /// For a run across machines, where it is told afterwards, in order, of every bump and of what
    /// was seen before the first.
    pub fn told_later() -> Self {
        Self { first_sent_us: AtomicU64::new(0), known_us: AtomicU64::new(0), ..Self::default() }
    }

    pub fn stood_at_least_at(&self, value: i64) {
        self.highest_before.fetch_max(value, SeqCst);
    }

    /// Whether no bump is known that was sent before this time.
    pub fn may_be_unbumped(&self, at_us: u64) -> bool {
        self.bumps.get(0).is_none_or(|first| at_us <= first.sent_us)
    }

    pub fn is_told_until(&self, at_us: u64) {
        self.known_us.store(at_us, SeqCst);
    }

    /// How many bumps had been sent by then. They must have been told in order.
    fn attempts_by(&self, at_us: u64) -> usize {
        let (mut low, mut high) = (0, self.attempts());
        while low < high {
            let middle = low.midpoint(high);
            if self.bumps[middle].sent_us <= at_us { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// Call it before the bump leaves. Returns its index, for [`Self::withdraw`].
    pub fn bump(&self, due_us: u64, now_us: u64) -> usize {
        self.first_sent_us.fetch_min(now_us, SeqCst);
        self.bumps.push(Bump { due_us, sent_us: now_us, withdrawn: AtomicBool::new(false) })
    }

    pub fn withdraw(&self, index: usize) {
        self.bumps[index].withdrawn.store(true, SeqCst);
        self.withdrawn.fetch_add(1, SeqCst);
    }

    pub fn unconfirmed(&self) -> u64 {
        self.withdrawn.load(SeqCst)
    }

    /// How many bumps there have been, confirmed or not.
    pub fn attempts(&self) -> usize {
        self.bumps.count()
    }

    pub fn sent(&self) -> u64 {
        self.sent_among(self.attempts())
    }

    fn sent_among(&self, attempts: usize) -> u64 {
        match self.unconfirmed() {
            0 => attempts as u64,
            all if attempts == self.attempts() => (attempts as u64).saturating_sub(all),
            _ => self
                .bumps
                .iter()
                .take(attempts)
                .filter(|(_, bump)| !bump.withdrawn.load(SeqCst))
                .count() as u64,
        }
    }

    /// How many bumps there had been before the first that was due at `at_us` or later.
    pub fn attempts_before(&self, at_us: u64) -> usize {
        self.bumps.iter().take_while(|(_, bump)| bump.due_us < at_us).count()
    }

    /// What it counted from, for the result.
    pub fn from(&self) -> i64 {
        self.given.get().copied().unwrap_or_else(|| self.stood_at())
    }

    pub fn was_given_from(&self) -> bool {
        self.given.get().is_some()
    }

    /// The highest value seen before the first bump, or else 0.
    fn stood_at(&self) -> i64 {
        Some(self.highest_before.load(SeqCst)).filter(|seen| *seen != NOTHING_SEEN).unwrap_or(0)
    }
}
