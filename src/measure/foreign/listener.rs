//! One user on one stream: from the times when it listened to the numbers that it is owed.
//!
//! A batch that a `listen` or an `unlisten` falls into is owed only as far as the listener's own
//! arrivals prove it, so nothing is ever called lost that may have been sent to nobody.

use std::ops::Range;

use smallvec::SmallVec;

use super::Batch;
use crate::measure::subscription::Subscription;
use crate::measure::{Arrival, Stamp};

const STILL_LISTENING: u64 = u64::MAX;

/// An arrival that cannot be judged until its batch has been heard of.
pub struct Waiting {
    pub stamp: Stamp,
    pub at_us: u64,
    /// For an example, where it looks like a fault.
    pub frame: Option<Box<str>>,
}

/// The stream as one other machine sends it.
struct Source {
    origin: u32,
    subscription: Subscription,
    /// The end of the numbers that it has been found to be owed.
    owed_until: u32,
    failed: u32,
    /// The start of the spell that the subscription was last opened for.
    spell_us: u64,
    waiting: Vec<Waiting>,
}

#[derive(Default)]
pub struct Listener {
    /// When it listened, but for spells that every machine has been heard past.
    spells: SmallVec<[Range<u64>; 1]>,
    /// In order of origin.
    sources: Vec<Source>,
}

fn source(sources: &mut Vec<Source>, origin: u32) -> &mut Source {
    let index = sources.binary_search_by_key(&origin, |it| it.origin).unwrap_or_else(|index| {
        let (subscription, waiting) = (Subscription::new(0), Vec::new());
        let new = Source { origin, subscription, owed_until: 0, failed: 0, spell_us: 0, waiting };
        sources.reserve_exact(1);
        sources.insert(index, new);
        index
    });
    &mut sources[index]
}

impl Source {
    fn is_open_for(&self, spell: &Range<u64>) -> bool {
        self.subscription.open && self.spell_us == spell.start
    }

    fn is_steady(&self, spells: &[Range<u64>]) -> bool {
        spells.last().is_some_and(|spell| spell.end == STILL_LISTENING && self.is_open_for(spell))
    }

    fn close(&mut self) {
        self.owed_until = self.owed_until.max(self.subscription.reached().end);
        // The member tells leaks.
        self.subscription.close(self.owed_until, u64::MAX);
    }

    fn owed_of(&self, batch: &Batch, spell: &Range<u64>, margin_us: u64) -> Range<u32> {
        let is_open = self.is_open_for(spell);
        let start = if is_open || spell.start <= batch.earliest_us {
            batch.numbers.start
        } else {
            let due_since =
                self.waiting.iter().filter(|it| it.stamp.due_us >= spell.start + margin_us);
            due_since.map(|it| it.stamp.number).min().unwrap_or(u32::MAX)
        };
        let end = if batch.latest_us <= spell.end {
            batch.numbers.end
        } else {
            let came_before = self.waiting.iter().filter(|it| it.at_us <= spell.end);
            let judged = if is_open { self.subscription.reached().end } else { 0 };
            came_before.map(|it| it.stamp.number + 1).fold(judged, u32::max)
        };
        start.max(batch.numbers.start).max(self.owed_until)..end.min(batch.numbers.end)
    }
}

impl Listener {
    pub fn listen(&mut self, now_us: u64) {
        self.spells.push(now_us..STILL_LISTENING);
    }

    pub fn unlisten(&mut self, now_us: u64) {
        if let Some(spell) = self.spells.last_mut().filter(|it| it.end == STILL_LISTENING) {
            spell.end = now_us;
        }
        self.spells.retain(|spell| !spell.is_empty());
    }

    /// None if it must wait. `frame` is asked for if it then looks like a fault.
    #[inline]
    pub fn receive(
        &mut self,
        origin: u32,
        stamp: &Stamp,
        at_us: u64,
        frame: impl FnOnce() -> Option<Box<str>>,
    ) -> Option<Arrival> {
        let source = source(&mut self.sources, origin);
        if source.is_steady(&self.spells) {
            return Some(source.subscription.receive(stamp));
        }
        let after = source.waiting.last().map(|it| it.stamp.number + 1);
        let is_odd = stamp.number < after.unwrap_or(source.subscription.reached().end);
        source.waiting.push(Waiting { stamp: *stamp, at_us, frame: is_odd.then(frame).flatten() });
        None
    }

    /// Calls `owed` with the numbers of the batch that it is owed. Due times are good to `margin_us`.
    pub fn hear(&mut self, batch: &Batch, margin_us: u64, mut owed: impl FnMut(Range<u32>)) {
        for spell in &self.spells {
            let source = source(&mut self.sources, batch.origin);
            if source.subscription.open && !source.is_open_for(spell) {
                continue;
            }
            let numbers = source.owed_of(batch, spell, margin_us);
            if !numbers.is_empty() {
                if !source.subscription.open {
                    source.subscription.open(numbers.start);
                    (source.spell_us, source.failed) = (spell.start, 0);
                }
                source.owed_until = numbers.end;
                owed(numbers.clone());
            }
            source.failed += batch.failed;
            if source.subscription.open && numbers.end < batch.numbers.end {
                source.close();
            }
        }
    }

    /// Judges what can be, now that every batch up to `heard_us` has been heard. Returns whether
    /// anything is left for later.
    pub fn settle(&mut self, heard_us: u64, mut judged: impl FnMut(u32, Waiting, Arrival)) -> bool {
        for spell in self.spells.iter().filter(|spell| spell.end < heard_us) {
            self.sources.iter_mut().filter(|it| it.is_open_for(spell)).for_each(Source::close);
        }
        self.spells.retain(|spell| spell.end >= heard_us);
        for source in &mut self.sources {
            let until_us = if source.is_steady(&self.spells) { u64::MAX } else { heard_us };
            let ready = source.waiting.iter().take_while(|it| it.at_us < until_us).count();
            for waiting in source.waiting.drain(..ready) {
                let arrival = source.subscription.receive(&waiting.stamp);
                judged(source.origin, waiting, arrival);
            }
            source.waiting.shrink_to_fit();
        }
        self.is_leaving() || self.sources.iter().any(|source| !source.waiting.is_empty())
    }

    fn is_leaving(&self) -> bool {
        self.spells.first().is_some_and(|spell| spell.end != STILL_LISTENING)
    }

    /// Also while that is not known yet.
    pub fn is_owed(&self) -> bool {
        self.is_leaving() || self.sources.iter().any(|it| it.subscription.is_owed(it.owed_until))
    }

    /// Each origin with the numbers that are owed and have not come.
    pub fn missing(&self) -> impl Iterator<Item = (u32, impl Iterator<Item = u32>)> {
        self.sources.iter().map(|it| (it.origin, it.subscription.missing(it.owed_until)))
    }

    /// Grows by one for each stamp that is accepted: when it comes, or else when it is heard of.
    pub fn accepted(&self) -> i64 {
        let accepted = |source: &Source| {
            let reached = source.subscription.reached();
            i64::from(reached.end.max(source.owed_until) - reached.start) - i64::from(source.failed)
        };
        self.sources.iter().filter(|it| it.subscription.open).map(accepted).sum()
    }
}
