//! Collects this machine's stamps and bumps for its next news. It also chooses the sample of stamps
//! that the run follows to their last receiver.

use indexmap::IndexMap;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::news::{CounterChange, CounterEvent, News, SentRange};
use super::stamp::{StampId, Stream};

/// In each second, this many stamps are all followed to their last receiver, counted over all
/// machines. Of the next 1,024, one in two is followed; of the next 2,048, one in four; and so on.
const FOLLOWED_PER_SECOND: u32 = 512;

#[derive(Clone, Copy)]
struct CounterSoFar {
    bumps: usize,
    /// The highest value that has been told, and when it was seen.
    highest: (i64, u64),
}

pub(crate) struct Outbox {
    /// Each with the time of its last stamp.
    ranges: IndexMap<Stream, (SentRange, u64), FxBuildHasher>,
    digests: Vec<(StampId, u32)>,
    counter_events: Vec<CounterEvent>,
    counters: FxHashMap<usize, CounterSoFar>,
    /// The latest time that the outbox has recorded, or has put in the news.
    latest_us: u64,
    quota: u32,
    /// The present second, and how many stamps it has had.
    second: (u64, u32),
    random: SmallRng,
}

impl Outbox {
    pub(crate) fn new(origin: u32, machines: u32) -> Self {
        Self {
            ranges: IndexMap::default(),
            digests: Vec::new(),
            counter_events: Vec::new(),
            counters: FxHashMap::default(),
            latest_us: 0,
            quota: FOLLOWED_PER_SECOND.div_ceil(machines).max(8),
            second: (0, 0),
            random: SmallRng::seed_from_u64(origin.into()),
        }
    }

    /// Returns `now_us`, or the latest time so far if that is later, which keeps the news in order.
    ///
    /// Threads read the clock before they get the lock, so their times may arrive out of order. The
    /// later time is still true, because the thread has not sent its message yet.
    fn in_order(&mut self, now_us: u64) -> u64 {
        self.latest_us = self.latest_us.max(now_us);
        self.latest_us
    }

    fn range(&mut self, stream: Stream) -> &mut (SentRange, u64) {
        self.ranges
            .entry(stream)
            .or_insert_with(|| (SentRange { stream, ..SentRange::default() }, 0))
    }

    /// Records a stamp. A stream's stamps must be given in order. Returns the stamp's weight: n if
    /// it is followed as one in n, and 0 if it is not followed.
    pub(crate) fn sent(&mut self, stream: Stream, number: u32, now_us: u64) -> u32 {
        let now_us = self.in_order(now_us);
        if self.second.0 != now_us / 1_000_000 {
            self.second = (now_us / 1_000_000, 0);
        }
        let weight = 1 << (self.second.1 / self.quota + 1).ilog2();
        self.second.1 += 1;
        let is_followed = self.random.random_ratio(1, weight);

        let (range, last_us) = self.range(stream);
        if range.gaps_us.is_empty() {
            range.first_number = number;
        }
        range.gaps_us.push(now_us - std::mem::replace(last_us, now_us));
        range.followed.extend(is_followed.then_some(number));
        if is_followed { weight } else { 0 }
    }

    pub(crate) fn failed(&mut self, stream: Stream) {
        self.range(stream).0.failed += 1;
    }

    pub(crate) fn digest(&mut self, id: StampId, digest: u32) {
        self.digests.push((id, digest));
    }

    fn counter(&mut self, counter: usize) -> &mut CounterSoFar {
        let new = CounterSoFar { bumps: 0, highest: (i64::MIN, u64::MAX) };
        self.counters.entry(counter).or_insert(new)
    }

    pub(crate) fn counter_event(&mut self, counter: usize, change: CounterChange, now_us: u64) {
        let at_us = self.in_order(now_us);
        self.counter_events.push(CounterEvent { counter, at_us, change });
    }

    /// Records a bump, and returns its index among this machine's bumps of that counter.
    pub(crate) fn bump(&mut self, counter: usize, user: u32, due_us: u64, now_us: u64) -> usize {
        self.counter_event(counter, CounterChange::Bump { user, due_us }, now_us);
        self.counter(counter).bumps += 1;
        self.counter(counter).bumps - 1
    }

    /// Puts a value in the news only if it is higher or earlier than the one already there.
    pub(crate) fn saw(&mut self, counter: usize, value: i64, at_us: u64) {
        let so_far = self.counter(counter);
        let (highest, since_us) = so_far.highest;
        if value > highest || value == highest && at_us < since_us {
            so_far.highest = (value, at_us);
        } else if at_us >= since_us {
            return;
        }
        let change = CounterChange::Seen { value, at_us };
        self.counter_events.push(CounterEvent { counter, at_us, change });
    }

    pub(crate) fn take(&mut self, now_us: u64) -> News {
        News {
            until_us: self.in_order(now_us),
            ranges: self.ranges.drain(..).map(|(_, (range, _))| range).collect(),
            digests: std::mem::take(&mut self.digests),
            counter_events: std::mem::take(&mut self.counter_events),
            ..News::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_followed_stamps_grow_with_the_logarithm_of_the_rate_and_stand_for_every_stamp() {
        let mut outbox = Outbox::new(0, 4);
        let weights = (0..100_000).map(|number| outbox.sent(0, number, (number / 10).into()));
        let stood_for: u32 = weights.sum();
        let followed = &outbox.take(10_000).ranges[0].followed;
        assert!(followed.len() < 1500 && followed[..128] == Vec::from_iter(0..128));
        assert!((85_000..115_000).contains(&stood_for), "{stood_for}");
    }
}
