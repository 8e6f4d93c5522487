//! A tally is the list of all of one counter's bumps. All threads of a machine read it without a
//! lock.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::sync::{Mutex, OnceLock};

use rustc_hash::FxHashMap;

use super::outcome::{Bumps, CounterOutcome};

const NOTHING_SEEN: i64 = i64::MIN;

pub(crate) struct Bump {
    pub user: u32,
    pub due_us: u64,
    pub sent_us: u64,
    withdrawn: AtomicBool,
}

impl Bump {
    /// Whether its step failed.
    pub(crate) fn is_withdrawn(&self) -> bool {
        self.withdrawn.load(SeqCst)
    }
}

pub(crate) struct Tally {
    pub name: String,
    pub bumps: boxcar::Vec<Bump>,
    withdrawn: AtomicU64,
    first_sent_us: AtomicU64,
    highest_before: AtomicI64,
    /// The `from` that a watcher was given.
    pub given_from: OnceLock<i64>,
}

impl Tally {
    pub(crate) fn stood_at_least_at(&self, value: i64) {
        self.highest_before.fetch_max(value, SeqCst);
    }

    /// The highest value seen before the first bump, or else 0.
    pub(crate) fn stood_at(&self) -> i64 {
        Some(self.highest_before.load(SeqCst)).filter(|seen| *seen != NOTHING_SEEN).unwrap_or(0)
    }

    /// Whether `at_us` is earlier than every bump that is known so far.
    #[inline]
    pub(crate) fn is_unbumped_at(&self, at_us: u64) -> bool {
        at_us < self.first_sent_us.load(SeqCst)
    }

    /// Adds a bump, and returns its index for [`Self::withdraw`].
    pub(crate) fn bump(&self, user: u32, due_us: u64, sent_us: u64) -> usize {
        self.first_sent_us.fetch_min(sent_us, SeqCst);
        self.bumps.push(Bump { user, due_us, sent_us, withdrawn: AtomicBool::new(false) })
    }

    pub(crate) fn withdraw(&self, index: usize) {
        self.bumps[index].withdrawn.store(true, SeqCst);
        self.withdrawn.fetch_add(1, SeqCst);
    }

    pub(crate) fn withdrawn(&self) -> u64 {
        self.withdrawn.load(SeqCst)
    }

    /// How many bumps there have been, whether or not their steps succeeded.
    pub(crate) fn attempts(&self) -> usize {
        self.bumps.count()
    }

    /// How many bumps had been sent by `at_us`. It searches from the end, because `at_us` is nearly
    /// always recent.
    pub(crate) fn attempts_by(&self, at_us: u64) -> usize {
        let is_later = |index: &usize| self.bumps.get(*index).is_none_or(|it| it.sent_us > at_us);
        (0..self.attempts()).rev().find(|index| !is_later(index)).map_or(0, |last| last + 1)
    }

    /// How many of the first `attempts` bumps succeeded.
    pub(crate) fn sent_among(&self, attempts: usize) -> u64 {
        match self.withdrawn() {
            0 => attempts as u64,
            all if attempts == self.attempts() => (attempts as u64).saturating_sub(all),
            _ => {
                self.bumps.iter().take(attempts).filter(|(_, it)| !it.is_withdrawn()).count() as u64
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Tallies {
    ids: Mutex<FxHashMap<String, usize>>,
    all: boxcar::Vec<Tally>,
}

impl std::ops::Index<usize> for Tallies {
    type Output = Tally;

    #[inline]
    fn index(&self, counter: usize) -> &Tally {
        &self.all[counter]
    }
}

impl Tallies {
    pub(crate) fn count(&self) -> usize {
        self.all.count()
    }

    /// Returns the id of the counter with this name, and creates its tally if it is new. This takes
    /// a lock, so callers cache the result.
    pub(crate) fn open(&self, name: &str) -> usize {
        *self.ids.lock().expect("never poisoned").entry(name.to_owned()).or_insert_with(|| {
            self.all.push(Tally {
                name: name.to_owned(),
                bumps: boxcar::Vec::new(),
                withdrawn: AtomicU64::new(0),
                first_sent_us: AtomicU64::new(u64::MAX),
                highest_before: AtomicI64::new(NOTHING_SEEN),
                given_from: OnceLock::new(),
            })
        })
    }

    /// The names of all but the first `known` counters.
    pub(crate) fn names_after(&self, known: usize) -> Vec<String> {
        (known..self.count()).map(|counter| self[counter].name.clone()).collect()
    }

    /// Returns the counters whose bumps have changed since the last report. `told` holds what was
    /// last reported, and is updated.
    pub(crate) fn changed_outcomes(&self, told: &mut Vec<Bumps>) -> Vec<CounterOutcome> {
        told.resize(self.count(), Bumps::default());
        let changed = told.iter_mut().enumerate().filter_map(|(counter, told)| {
            let tally = &self[counter];
            let bumps = Bumps {
                sent: tally.sent_among(tally.attempts()),
                unconfirmed: tally.withdrawn(),
                from: tally.given_from.get().copied().unwrap_or_else(|| tally.stood_at()),
                was_given_from: tally.given_from.get().is_some(),
            };
            let has_changed = std::mem::replace(told, bumps) != bumps;
            has_changed.then(|| CounterOutcome { bumps, ..CounterOutcome::new(&tally.name) })
        });
        changed.collect()
    }
}
