//! Follows each stamp, across workers, until everyone who is owed it has it.

mod aside;
mod followed;

use rustc_hash::{FxHashMap, FxHashSet};

use self::aside::Aside;
pub use self::followed::Followed;
use self::followed::Slowest;
use super::journal::{Journal, Published, Sighting};
use super::{Ledger, Stamp, StreamId};
use crate::result::Delivery;

/// Past this many open stamps, those older than [`WINDOW_US`] stop being followed one by one.
/// The totals stay exact.
pub(super) const MAX_OPEN: usize = 1 << 16;
pub(super) const WINDOW_US: u64 = 120_000_000;
const MAX_FRAMES: usize = 256;

struct Open {
    published: Published,
    /// Its place among all stamps, which is also their order on a connection.
    order: u64,
    seen: Option<Sighting>,
    failed: bool,
}

impl Open {
    fn missing(&self) -> u64 {
        u64::from(
            self.published.audience.saturating_sub(self.seen.map_or(0, |seen| seen.deliveries)),
        )
    }
}

/// A stamp that not everyone got.
pub struct Unfinished<'a> {
    pub published: &'a Published,
    pub missing: u64,
    pub unconfirmed: bool,
}

#[derive(Default)]
pub struct Book {
    /// For each kind: `published`, `delivered`, and `expected` before anything is found to be
    /// unconfirmed.
    totals: Vec<Delivery>,
    open: FxHashMap<u64, Open>,
    /// Sightings whose stamp is not open, and when they were told: its worker may not have
    /// reported it yet.
    early: FxHashMap<u64, (Sighting, u64)>,
    /// For each connection, the order of the last of its stamps that anybody saw.
    last_seen: FxHashMap<u64, u64>,
    dropped: FxHashSet<u64>,
    order: u64,
    frames: usize,
    tidy_at: usize,
    slowest: Slowest,
    missed_by: FxHashMap<u64, Vec<u32>>,
    aside: Option<Aside>,
}

impl Book {
    pub fn new(kinds: usize) -> Self {
        Self { totals: vec![Delivery::default(); kinds], tidy_at: MAX_OPEN, ..Self::default() }
    }

    /// For one of several machines, which never sees most of the stamps that it sends. It sets
    /// those aside that no user of its own is owed, and opens them only if they come into doubt.
    pub fn of_part(kinds: usize) -> Self {
        Self { aside: Some(Aside::default()), ..Self::new(kinds) }
    }

    fn reopen(&mut self, stamp: Stamp, unacknowledged_on: Option<u64>, order: u64) {
        let published =
            Published { stamp, audience: 0, unacknowledged_on, stands_for: 1, frame: None };
        self.open.entry(stamp.key()).or_insert(Open {
            published,
            order,
            seen: None,
            failed: false,
        });
    }

    /// Calls `complete` with each stamp that has now reached everyone, and its first and its last
    /// receiver's latency.
    pub fn enter(
        &mut self,
        ledger: &Ledger,
        journal: Journal,
        at_us: u64,
        mut complete: impl FnMut(&Published, u64, u64),
    ) {
        let mut sightings: Vec<_> = journal.sightings.into_iter().collect();
        for (key, sighting) in &sightings {
            let total = &mut self.totals[ledger.kind((key >> 32) as StreamId)];
            total.delivered += u64::from(sighting.deliveries);
        }
        for mut published in journal.published {
            let (key, total) =
                (published.stamp.key(), &mut self.totals[ledger.kind(published.stamp.stream)]);
            total.published += 1;
            total.expected += u64::from(published.audience);
            self.order += 1;
            if let Some(aside) = self.aside.as_mut().filter(|_| published.audience == 0) {
                aside.add(&published, self.order);
                continue;
            }
            published.frame.take_if(|_| self.frames == MAX_FRAMES);
            self.frames += usize::from(published.frame.is_some());
            self.open.insert(key, Open { published, order: self.order, seen: None, failed: false });
            sightings.extend(self.early.remove(&key).map(|(sighting, _)| (key, sighting)));
        }
        for &connection in &journal.dropped_connections {
            let unsure =
                self.aside.as_mut().map(|aside| aside.take(connection)).unwrap_or_default();
            unsure
                .into_iter()
                .for_each(|(stamp, order)| self.reopen(stamp, Some(connection), order));
        }
        journal.failed_unowed.into_iter().for_each(|stamp| self.reopen(stamp, None, 0));
        for key in journal.failed {
            self.open.entry(key).and_modify(|open| open.failed = true);
        }
        self.dropped.extend(journal.dropped_connections);
        journal.missed.into_iter().for_each(|(key, user)| self.note_missed(key, user));

        for (key, sighting) in sightings {
            let Some(open) = self.open.get_mut(&key) else {
                self.early.entry(key).or_insert((Sighting::NO_DELIVERY, at_us)).0.add(sighting);
                continue;
            };
            let seen = open.seen.get_or_insert(Sighting::NO_DELIVERY);
            seen.add(sighting);
            let Sighting { deliveries, first_us, last_us, .. } = *seen;
            if let Some(connection) = open.published.unacknowledged_on {
                let last = self.last_seen.entry(connection).or_default();
                *last = open.order.max(*last);
            }
            if open.missing() == 0 {
                if deliveries > 0 {
                    complete(&open.published, first_us, last_us);
                    self.slowest.offer(open);
                }
                self.frames -= usize::from(open.published.frame.is_some());
                self.open.remove(&key);
            }
        }
    }

    /// Frees what can no longer matter, given that every worker has reported past `reported_us`.
    pub fn tidy(&mut self, reported_us: u64) {
        self.early.retain(|_, (_, told_us)| *told_us >= reported_us);
        self.aside.iter_mut().for_each(|aside| aside.tidy(reported_us));
        if self.open.len() + self.last_seen.len() + self.dropped.len() < self.tidy_at {
            return;
        }
        let mut open = std::mem::take(&mut self.open);
        open.retain(|_, open| {
            let stays =
                open.published.stamp.due_us + WINDOW_US > reported_us || self.is_unconfirmed(open);
            if !stays {
                self.slowest.offer(open);
            }
            stays
        });
        self.missed_by.retain(|key, _| open.contains_key(key));
        let unseen = open.values().filter(|open| open.seen.is_none());
        let connections = unseen.filter_map(|open| open.published.unacknowledged_on);
        let in_doubt: FxHashSet<u64> =
            connections.chain(self.aside.iter().flat_map(Aside::connections)).collect();
        self.last_seen.retain(|connection, _| in_doubt.contains(connection));
        self.dropped.retain(|connection| in_doubt.contains(connection));
        self.frames = open.values().filter(|open| open.published.frame.is_some()).count();
        self.tidy_at = MAX_OPEN.max(2 * (open.len() + self.last_seen.len() + self.dropped.len()));
        self.open = open;
    }

    fn is_unconfirmed(&self, open: &Open) -> bool {
        let in_dropped_tail = |connection| {
            self.dropped.contains(&connection)
                && self.last_seen.get(&connection).is_none_or(|last| *last < open.order)
        };
        open.seen.is_none()
            && (open.failed || open.published.unacknowledged_on.is_some_and(in_dropped_tail))
    }

    /// Whether any pair is still to come, if only of a stamp that may turn out unconfirmed.
    pub fn is_owed(&self) -> bool {
        self.totals.iter().any(|total| total.expected > total.delivered)
    }

    pub fn is_open(&self, key: u64) -> bool {
        self.open.contains_key(&key)
    }

    /// As [`Self::settle`], with the deliveries that it has been told of.
    pub fn balance(&self, ledger: &Ledger, in_flight_from_us: u64) -> (Vec<Delivery>, u64) {
        let mut kinds = self.totals.clone();
        let in_flight = self.settle(ledger, &mut kinds, in_flight_from_us);
        (kinds, in_flight)
    }

    pub fn unfinished(&self) -> impl Iterator<Item = Unfinished<'_>> {
        let unfinished = self.open.values().map(|open| Unfinished {
            published: &open.published,
            missing: open.missing(),
            unconfirmed: self.is_unconfirmed(open),
        });
        unfinished.filter(|it| it.unconfirmed || it.missing > 0)
    }

    /// Completes each kind's counts, of which the listeners gave `delivered`. Where the run was cut
    /// short, pairs of stamps due from `in_flight_from_us` on had no time to arrive, and are not
    /// expected. Returns how many those are.
    pub fn settle(&self, ledger: &Ledger, kinds: &mut [Delivery], in_flight_from_us: u64) -> u64 {
        for (counts, total) in kinds.iter_mut().zip(&self.totals) {
            (counts.published, counts.expected) = (total.published, total.expected);
        }
        let mut in_flight = 0;
        for Unfinished { published, missing, unconfirmed } in self.unfinished() {
            let counts = &mut kinds[ledger.kind(published.stamp.stream)];
            if unconfirmed {
                counts.unconfirmed += 1;
                counts.expected -= missing;
            } else if published.stamp.due_us >= in_flight_from_us {
                in_flight += missing;
                counts.expected -= missing;
            }
        }
        kinds
            .iter_mut()
            .for_each(|counts| counts.lost = counts.expected.saturating_sub(counts.delivered));
        in_flight
    }
}
