//! The foreign stamps that this machine's listeners are owed and have not had.

use std::ops::Range;

use rangemap::RangeSet;
use rustc_hash::FxHashMap;

use super::sample::{Fact, Told};
use super::{Key, Notes};
use crate::measure::Name;
use crate::measure::book::{MAX_OPEN, WINDOW_US};
use crate::measure::journal::Sighting;

struct Debt {
    /// Below zero while a stamp has come and its batch has not.
    missing: i64,
    sent_us: u64,
    is_followed: bool,
    /// What the sample has not been told.
    untold: Sighting,
}

impl Default for Debt {
    fn default() -> Self {
        Self { missing: 0, sent_us: u64::MAX, is_followed: false, untold: Sighting::NO_DELIVERY }
    }
}

pub struct Unpaid {
    pub key: Key,
    pub missing: u64,
    pub sent_us: u64,
}

#[derive(Default)]
pub struct Debts {
    open: FxHashMap<Key, Debt>,
    tidy_at: usize,
    /// Stamps too old to follow one by one, and what is missing of them, by origin and stream.
    retired: (RangeSet<Key>, FxHashMap<(u32, Name), i64>),
    seen: RangeSet<Key>,
    /// Their senders doubt that the server took them. They are owed only if somebody saw them.
    in_doubt: RangeSet<Key>,
    /// Machines that may have numbered stamps that they never sent.
    lost_origins: Vec<u32>,
}

impl Debts {
    pub fn enter(&mut self, notes: Notes, sample: &mut Vec<Told>) {
        for owed in notes.owed {
            sample
                .extend(owed.is_followed.then_some(Told(owed.key, Fact::Audience(owed.audience))));
            self.change(owed.key, sample, |debt| {
                debt.missing += i64::from(owed.audience);
                (debt.sent_us, debt.is_followed) = (owed.sent_us, owed.is_followed);
            });
        }
        for (key, sighting) in notes.sightings {
            self.seen.insert(key.alone());
            let deliveries = i64::from(sighting.deliveries);
            if self.retired.0.contains(&key) {
                *self.retired.1.entry((key.origin, key.name)).or_default() -= deliveries;
            } else {
                self.change(key, sample, |debt| {
                    debt.missing -= deliveries;
                    debt.untold.add(sighting);
                });
            }
        }
        let is_followed =
            |(key, _): &(Key, u32)| self.open.get(key).is_some_and(|it| it.is_followed);
        let missed = notes.missed.into_iter().filter(is_followed);
        sample.extend(missed.map(|(key, user)| Told(key, Fact::MissedBy(user))));
    }

    fn change(&mut self, key: Key, sample: &mut Vec<Told>, change: impl FnOnce(&mut Debt)) {
        let debt = self.open.entry(key).or_default();
        change(debt);
        if debt.is_followed && debt.untold.deliveries > 0 {
            let sighting = std::mem::replace(&mut debt.untold, Sighting::NO_DELIVERY);
            sample.push(Told(key, Fact::Seen(sighting)));
        }
        if debt.missing == 0 {
            self.open.remove(&key);
        }
    }

    pub fn doubt(&mut self, keys: Range<Key>) {
        self.in_doubt.insert(keys);
    }

    pub fn was_seen(&self, key: &Key) -> bool {
        self.seen.contains(key)
    }

    pub fn seen_among(&self, doubts: &Range<Key>) -> impl Iterator<Item = Range<Key>> {
        let both = |seen: &Range<Key>| seen.start.max(doubts.start)..seen.end.min(doubts.end);
        self.seen.overlapping(doubts).map(both)
    }

    pub fn note_seen(&mut self, keys: Range<Key>) {
        self.seen.insert(keys);
    }

    /// An origin's last word on its doubts.
    pub fn unconfirmed(&mut self, origin: u32, keys: Vec<Range<Key>>) {
        let first_of = |origin| Key { origin, name: 0, number: 0 };
        self.in_doubt.remove(first_of(origin)..first_of(origin + 1));
        self.in_doubt.extend(keys);
    }

    pub fn forgive(&mut self, origin: u32) {
        self.lost_origins.push(origin);
    }

    fn is_unconfirmed(&self, key: &Key) -> bool {
        self.in_doubt.contains(key) && !self.seen.contains(key)
    }

    /// Whether any pair is still to come, if only of a stamp that may turn out unconfirmed.
    pub fn is_owed(&self) -> bool {
        self.open.values().any(|it| it.missing > 0) || self.retired.1.values().any(|it| *it > 0)
    }

    /// Retired stamps come as one for each stream, with a time of 0.
    pub fn unpaid(&self) -> impl Iterator<Item = Unpaid> {
        let open = self.open.iter().filter(|(key, it)| it.missing > 0 && !self.is_unconfirmed(key));
        let retired = self.retired.1.iter();
        open.map(|(key, debt)| (*key, debt.missing, debt.sent_us))
            .chain(retired.map(|(&(origin, name), it)| (Key { origin, name, number: 0 }, *it, 0)))
            .filter(|(key, missing, _)| *missing > 0 && !self.lost_origins.contains(&key.origin))
            .map(|(key, missing, sent_us)| Unpaid { key, missing: missing as u64, sent_us })
    }

    pub fn tidy(&mut self, now_us: u64) {
        if self.open.len() < self.tidy_at.max(MAX_OPEN) {
            return;
        }
        for (key, debt) in std::mem::take(&mut self.open) {
            if debt.sent_us.saturating_add(WINDOW_US) > now_us || self.is_unconfirmed(&key) {
                self.open.insert(key, debt);
            } else {
                self.retired.0.insert(key.alone());
                *self.retired.1.entry((key.origin, key.name)).or_default() += debt.missing;
            }
        }
        self.tidy_at = 2 * self.open.len();
    }
}
