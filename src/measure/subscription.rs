//! What one listener is owed on one stream. It costs memory by gaps, not by messages.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Arrival, Stamp, StreamId};

/// A server has this long to notice that a user has left.
const LEAVE_GRACE_US: u64 = 1_000_000;

pub struct Subscription {
    pub stream: StreamId,
    /// The first number of the latest spell of listening.
    from: u32,
    /// From `from` up to here, every number has arrived or is in a gap.
    next: u32,
    pub open: bool,
    /// Which of its user's filters says where a stamp counts.
    pub filter: u16,
    /// Absent until something is late or the user leaves.
    irregular: Option<Box<Irregular>>,
}

#[derive(Default)]
struct Irregular {
    /// Numbers that are owed and have not come, in order.
    gaps: VecDeque<Range<u32>>,
    /// For each sender, the highest number that came before the one it follows.
    overtaking: FxHashMap<u32, u32>,
    /// Spells of listening that have ended, in order.
    ended: Vec<Range<u32>>,
    left_us: u64,
}

fn position(gaps: &VecDeque<Range<u32>>, number: u32) -> Option<usize> {
    let index = gaps.partition_point(|gap| gap.end <= number);
    gaps.get(index).filter(|gap| gap.start <= number).map(|_| index)
}

impl Subscription {
    pub fn new(stream: StreamId) -> Self {
        Self { stream, from: 0, next: 0, open: false, filter: 0, irregular: None }
    }

    pub fn open(&mut self, from: u32) {
        (self.from, self.next, self.open) = (from, from, true);
    }

    pub fn close(&mut self, until: u32, now_us: u64) {
        self.skip_to(until);
        self.open = false;
        let irregular = self.irregular.get_or_insert_default();
        irregular.left_us = now_us;
        if self.from < until {
            irregular.ended.push(self.from..until);
        }
    }

    pub fn left_by(&mut self, at_us: u64) {
        self.irregular
            .iter_mut()
            .for_each(|irregular| irregular.left_us = irregular.left_us.min(at_us));
    }

    /// Leaves a gap up to `number`.
    #[inline]
    fn skip_to(&mut self, number: u32) {
        if self.next < number {
            self.irregular.get_or_insert_default().gaps.push_back(self.next..number);
            self.next = number;
        }
    }

    /// Counts the user's own stamp as seen.
    pub fn pass_over(&mut self, number: u32) {
        self.skip_to(number);
        self.next = number + 1;
    }

    pub fn is_owed(&self, published: u32) -> bool {
        self.open && self.next < published
            || self.irregular.as_ref().is_some_and(|it| !it.gaps.is_empty())
    }

    /// The numbers that are owed and have not come, in order.
    pub fn missing(&self, published: u32) -> impl Iterator<Item = u32> {
        let gaps = self.irregular.iter().flat_map(|irregular| irregular.gaps.iter().cloned());
        gaps.chain(self.open.then_some(self.next..published)).flatten()
    }

    /// The numbers of the latest spell, up to the highest that has come.
    pub fn reached(&self) -> Range<u32> {
        self.from..self.next
    }

    pub fn is_leak(&self, stamp: &Stamp) -> bool {
        let left = self.irregular.as_ref().filter(|_| !self.open);
        left.is_some_and(|left| stamp.due_us > left.left_us.saturating_add(LEAVE_GRACE_US))
    }

    fn was_owed(&self, number: u32) -> bool {
        let ended = self.irregular.as_ref().map_or(&[][..], |irregular| &irregular.ended);
        let spell = ended.get(ended.partition_point(|spell| spell.end <= number));
        self.open && number >= self.from || spell.is_some_and(|spell| spell.start <= number)
    }

    /// Judges another user's stamp. Those of one frame must come in order of number.
    #[inline]
    pub fn receive(&mut self, stamp: &Stamp) -> Arrival {
        if self.open && stamp.number == self.next && self.irregular.is_none() {
            self.next += 1;
            return Arrival::Delivered { reordered: false };
        }
        self.receive_irregular(stamp)
    }

    fn receive_irregular(&mut self, stamp: &Stamp) -> Arrival {
        if self.open && stamp.number >= self.next {
            self.pass_over(stamp.number);
        } else if !self.fill(stamp.number) {
            return match () {
                () if self.was_owed(stamp.number) => Arrival::Duplicate,
                () if self.is_leak(stamp) => Arrival::Leak,
                () => Arrival::Ignored,
            };
        }

        // A stamp is late only if a later one of its sender came first, and the earliest of those
        // found its own predecessor missing. So only such stamps need remembering.
        let previous = stamp.number.saturating_sub(stamp.back);
        let unknowable =
            stamp.back == Stamp::FAR_BACK || stamp.back > 0 && !self.was_owed(previous);
        let Some(irregular) = &mut self.irregular else {
            return Arrival::Delivered { reordered: false };
        };
        let reordered =
            irregular.overtaking.get(&stamp.sender).is_some_and(|highest| *highest > stamp.number);
        let has_earlier_gap = irregular.gaps.front().is_some_and(|gap| gap.start < stamp.number);
        if has_earlier_gap && (unknowable || position(&irregular.gaps, previous).is_some()) {
            let highest = irregular.overtaking.entry(stamp.sender).or_default();
            *highest = stamp.number.max(*highest);
        } else if irregular.gaps.is_empty() {
            irregular.overtaking.clear();
            if irregular.ended.is_empty() && self.open {
                self.irregular = None;
            }
        }
        Arrival::Delivered { reordered }
    }

    /// Takes `number` out of its gap, if it is in one.
    fn fill(&mut self, number: u32) -> bool {
        let Some(Irregular { gaps, .. }) = self.irregular.as_deref_mut() else { return false };
        let Some(index) = position(gaps, number) else { return false };
        let (before, after) = (gaps[index].start..number, number + 1..gaps[index].end);
        match (before.is_empty(), after.is_empty()) {
            (true, true) => drop(gaps.remove(index)),
            (true, false) => gaps[index] = after,
            (false, true) => gaps[index] = before,
            (false, false) => {
                gaps[index] = before;
                gaps.insert(index + 1, after);
            }
        }
        true
    }
}
