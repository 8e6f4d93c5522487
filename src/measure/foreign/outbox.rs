//! What this machine has sent and not yet told the others, and which stamps join the sample.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rustc_hash::FxHashMap;

use super::Batch;
use crate::measure::book::WINDOW_US;
use crate::measure::{Name, Stamp};

/// How many stamps of each second are followed for sure, over all machines. Of twice as many more
/// half are, then a quarter, and so on.
const FOLLOWED_PER_SECOND: u32 = 512;
/// The most time that a batch spans, and so that a `listen` can leave unaudited.
const BATCH_US: u64 = 20_000;

pub struct Outbox {
    origin: u32,
    batches: Vec<Batch>,
    /// Where each stream's latest batch is.
    latest: FxHashMap<Name, usize>,
    /// By [`Stamp::key`]: how many stamps it stands for, and when it was sent.
    followed: FxHashMap<u64, (u32, u64)>,
    quota: u32,
    /// The present second, and how many stamps it has had.
    second: (u64, u32),
    random: SmallRng,
}

impl Outbox {
    pub fn new(origin: u32, machines: u32) -> Self {
        Self {
            origin,
            batches: Vec::new(),
            latest: FxHashMap::default(),
            followed: FxHashMap::default(),
            quota: FOLLOWED_PER_SECOND.div_ceil(machines).max(8),
            second: (0, 0),
            random: SmallRng::seed_from_u64(origin.into()),
        }
    }

    /// The stream's latest batch, or a new one if that is full.
    fn batch(&mut self, name: Name, is_full: impl Fn(&Batch) -> bool) -> &mut Batch {
        let index = self.latest.entry(name).or_insert(usize::MAX);
        if self.batches.get(*index).is_none_or(is_full) {
            *index = self.batches.len();
            self.batches.push(Batch { origin: self.origin, name, ..Batch::default() });
        }
        &mut self.batches[*index]
    }

    /// A stream's stamps must be given in order.
    pub fn sent(&mut self, name: Name, stamp: &Stamp, now_us: u64) {
        if self.second.0 != now_us / 1_000_000 {
            self.second = (now_us / 1_000_000, 0);
        }
        let stands_for = 1 << (self.second.1 / self.quota + 1).ilog2();
        self.second.1 += 1;
        let is_followed = self.random.random_ratio(1, stands_for);
        self.followed.extend(is_followed.then_some((stamp.key(), (stands_for, now_us))));

        let batch = self.batch(name, |batch| batch.earliest_us + BATCH_US <= now_us);
        if batch.numbers.is_empty() {
            (batch.numbers.start, batch.earliest_us) = (stamp.number, now_us);
        }
        (batch.numbers.end, batch.latest_us) = (stamp.number + 1, now_us);
        batch.followed.extend(is_followed.then_some(stamp.number));
    }

    pub fn failed(&mut self, name: Name) {
        self.batch(name, |_| false).failed += 1;
    }

    pub fn take(&mut self) -> Vec<Batch> {
        self.latest.clear();
        std::mem::take(&mut self.batches)
    }

    /// How many stamps this one stands for, if it is in the sample.
    pub fn follows(&self, key: u64) -> Option<u32> {
        self.followed.get(&key).map(|(stands_for, _)| *stands_for)
    }

    pub fn tidy(&mut self, now_us: u64, is_open: impl Fn(u64) -> bool) {
        self.followed.retain(|key, (_, sent_us)| *sent_us + WINDOW_US > now_us || is_open(*key));
    }
}
