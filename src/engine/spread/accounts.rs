//! One machine's audit: its own stamps, what its listeners are owed by others, and the doubts that
//! only the other machines can settle.

use std::ops::Range;
use std::sync::Arc;

use rangemap::RangeSet;

use super::{Balance, Spread, Tallied};
use crate::engine::examples;
use crate::engine::shared::Shared;
use crate::format;
use crate::measure::foreign::{Debts, Key, Notes, Told, Unpaid};
use crate::measure::{Book, Journal, Stamp};
use crate::result::{Fault, FaultExample, Run};

/// How many stamps of the sample take their frame along, for an example.
const FRAMES: usize = 32;

pub struct Accounts {
    shared: Arc<Shared>,
    book: Book,
    pub debts: Debts,
    /// What the assembly has not been told.
    pub sample: Vec<Told>,
    frames: usize,
    /// The doubts that the others have been told of.
    voiced: RangeSet<Key>,
}

impl Accounts {
    pub fn new(shared: Arc<Shared>) -> Self {
        let (book, (debts, sample, voiced)) =
            (Book::of_part(shared.plan.kinds.len()), Default::default());
        Self { shared, book, debts, sample, frames: FRAMES, voiced }
    }

    fn key(&self, stamp: &Stamp) -> Key {
        Key::of(self.shared.part().index, &self.shared.ledger, stamp.key())
    }

    pub fn enter(&mut self, spread: &Spread, journal: Journal, foreign: Notes, at_us: u64) {
        let (ledger, origin) = (&self.shared.ledger, spread.part.index);
        let told = Told::of(&journal, (origin, &spread.unsent().stamps, ledger), &mut self.frames);
        self.sample.extend(told);
        // The book forgets a sighting of what it has set aside.
        journal.seen().for_each(|key| self.debts.note_seen(Key::of(origin, ledger, key).alone()));
        self.book.enter(ledger, journal, at_us, |_, _, _| {});
        self.debts.enter(foreign, &mut self.sample);
    }

    /// Every thread has reported past `reported_us`.
    pub fn tidy(&mut self, spread: &Spread, reported_us: u64) {
        self.book.tidy(reported_us);
        self.debts.tidy(reported_us);
        spread.unsent().stamps.tidy(reported_us, |key| self.book.is_open(key));
    }

    pub fn is_owed(&self) -> bool {
        self.book.is_owed() || self.debts.is_owed()
    }

    fn doubted(&self) -> impl Iterator<Item = &Stamp> {
        self.book.unfinished().filter(|it| it.unconfirmed).map(|it| &it.published.stamp)
    }

    pub fn doubts(&self) -> Vec<Range<Key>> {
        RangeSet::from_iter(self.doubted().map(|stamp| self.key(stamp).alone()))
            .into_iter()
            .collect()
    }

    pub fn new_doubts(&mut self) -> Vec<Range<Key>> {
        let doubts = self.doubts();
        let new: Vec<_> = doubts.iter().flat_map(|keys| self.voiced.gaps(keys)).collect();
        self.voiced = doubts.into_iter().collect();
        new
    }

    /// Takes back the doubts about stamps that have been seen, as far as the others have said.
    pub fn dispel_doubts(&mut self, at_us: u64) {
        let mut journal = Journal::default();
        let seen = self.doubted().filter(|stamp| self.debts.was_seen(&self.key(stamp)));
        seen.for_each(|stamp| journal.sight(stamp, 0, None));
        self.book.enter(&self.shared.ledger, journal, at_us, |_, _, _| {});
    }

    /// Pairs of stamps from `in_flight_from_us` on have had no time to arrive.
    pub fn balance(&self, in_flight_from_us: u64) -> Balance {
        let (mut kinds, mut in_flight) = self.book.balance(&self.shared.ledger, in_flight_from_us);
        for Unpaid { key, missing, sent_us } in self.debts.unpaid() {
            match sent_us < in_flight_from_us {
                true => kinds[self.shared.ledger.kind_of_name(key.name)].lost += missing,
                false => in_flight += missing,
            }
        }
        Balance {
            kinds,
            in_flight,
            tallies: Tallied::of(&self.shared.tallies),
            examples: Vec::new(),
        }
    }

    /// The last balance, once the doubts are settled.
    pub fn close(&mut self, spread: &Spread) -> Balance {
        let (shared, in_flight_from_us) = (&*self.shared, self.shared.in_flight_from_us());
        let followed =
            self.doubted().filter(|it| spread.unsent().stamps.follows(it.key()).is_some());
        let unconfirmed: Vec<_> =
            followed.map(|stamp| Told::unconfirmed(self.key(stamp))).collect();
        self.sample.extend(unconfirmed);

        let mut run = Run::default();
        examples::add_missing(&mut run, self.book.unfinished().filter(|it| it.unconfirmed), shared);
        let own = self.book.unfinished().filter(|it| !it.unconfirmed).map(|it| Unpaid {
            key: self.key(&it.published.stamp),
            missing: it.missing,
            sent_us: it.published.stamp.due_us,
        });
        let lost = own.chain(self.debts.unpaid());
        let mut lost: Vec<_> =
            lost.filter(|it| (1..in_flight_from_us).contains(&it.sent_us)).collect();
        let kind = |it: &Unpaid| shared.ledger.kind_of_name(it.key.name);
        lost.sort_by_key(|it| (kind(it), it.sent_us));
        lost.dedup_by_key(|it| kind(it));
        lost.iter().for_each(|it| run.add_fault(self.example(it)));
        Balance { examples: run.faults, ..self.balance(in_flight_from_us) }
    }

    fn example(&self, Unpaid { key, missing, sent_us }: &Unpaid) -> FaultExample {
        let Shared { ledger, plan, .. } = &*self.shared;
        let channel = ledger.channel(ledger.named(key.name, "")).to_string();
        let story = format!(
            "A stamp that worker {} sent on `{channel}` at about {} never reached {missing} of the listeners on worker {}.",
            key.origin,
            format::duration(*sent_us),
            self.shared.part().index,
        );
        let of = plan.kinds[ledger.kind_of_name(key.name)].name.clone();
        FaultExample {
            fault: Fault::Lost,
            of,
            story,
            frame: None,
            mend: None,
            channel: Some(channel),
        }
    }
}
