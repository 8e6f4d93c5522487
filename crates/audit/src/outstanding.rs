//! The stamps that this machine's devices are owed and have not had. What is left here at the end
//! is `lost`, whichever machine sent it.

use rangemap::RangeSet;
use rustc_hash::FxHashMap;

use super::followed::Fact;
use super::journal::{Owed, Sighting};
use super::stamp::{StampId, Stream};
use super::{MAX_OPEN, WINDOW_US};

#[derive(Default)]
struct Open {
    /// How many deliveries are still owed. It is negative if the stamp arrived before its audience
    /// was known.
    missing: i64,
    /// When it was sent, and whether the run follows it. None until its audience is known.
    sent: Option<(u64, bool)>,
    /// The deliveries that the run has not been told of.
    unreported: Sighting,
}

#[derive(Clone, Copy)]
pub(crate) struct Missing {
    pub id: StampId,
    pub pairs: u64,
    pub sent_us: u64,
}

#[derive(Default)]
pub(crate) struct Outstanding {
    open: FxHashMap<StampId, Open>,
    tidy_at: usize,
    /// Stamps that have been missing for so long that they no longer have an entry in `open`.
    retired: RangeSet<StampId>,
    /// For each origin and stream, the earliest retired stamp. Its `pairs` is the total of missing
    /// deliveries over all of that stream's retired stamps.
    retired_pairs: FxHashMap<(u32, Stream), Missing>,
}

impl Outstanding {
    /// Records that more devices are owed a stamp. If the run follows the stamp, this is also added
    /// to `facts` for the next report.
    pub(crate) fn owe(&mut self, owed: Owed, facts: &mut Vec<(StampId, Fact)>) {
        let Owed { id, audience, sent_us, is_followed } = owed;
        facts.extend((is_followed && audience > 0).then_some((id, Fact::Audience(audience))));
        self.change(id, facts, |open| {
            open.missing += i64::from(audience);
            open.sent = Some((sent_us, is_followed));
        });
    }

    pub(crate) fn deliver(
        &mut self,
        id: StampId,
        sighting: Sighting,
        facts: &mut Vec<(StampId, Fact)>,
    ) {
        if self.retired.contains(&id) {
            let missing = self.retired_pairs.entry((id.origin, id.stream));
            missing.and_modify(|it| it.pairs = it.pairs.saturating_sub(sighting.deliveries.into()));
        } else if sighting.deliveries > 0 {
            self.change(id, facts, |open| {
                open.missing -= i64::from(sighting.deliveries);
                open.unreported.add(sighting);
            });
        }
    }

    fn change(
        &mut self,
        id: StampId,
        facts: &mut Vec<(StampId, Fact)>,
        change: impl FnOnce(&mut Open),
    ) {
        let open = self.open.entry(id).or_default();
        change(open);
        if open.sent.is_some_and(|(_, is_followed)| is_followed) && open.unreported.deliveries > 0 {
            facts.push((id, Fact::Seen(std::mem::take(&mut open.unreported))));
        }
        if open.missing == 0 {
            self.open.remove(&id);
        }
    }

    pub(crate) fn is_followed(&self, id: &StampId) -> bool {
        self.open.get(id).and_then(|open| open.sent).is_some_and(|(_, is_followed)| is_followed)
    }

    /// Every stamp that still has missing deliveries. Retired stamps are summed into one item for
    /// each origin and stream.
    pub(crate) fn missing(&self) -> impl Iterator<Item = Missing> {
        let open = self.open.iter().filter_map(|(id, open)| {
            Some(Missing { id: *id, pairs: open.missing.try_into().ok()?, sent_us: open.sent?.0 })
        });
        open.chain(self.retired_pairs.values().copied()).filter(|missing| missing.pairs > 0)
    }

    /// Retires old stamps once there are many, to bound memory. Unconfirmed stamps keep their
    /// entry, because they may turn out to be owed to nobody.
    pub(crate) fn tidy(&mut self, now_us: u64, is_unconfirmed: impl Fn(&StampId) -> bool) {
        if self.open.len() < self.tidy_at.max(MAX_OPEN) {
            return;
        }
        let is_old = |id: &StampId, open: &mut Open| {
            let is_old = open.sent.is_some_and(|(sent_us, _)| sent_us + WINDOW_US <= now_us);
            is_old && open.missing > 0 && !is_unconfirmed(id)
        };
        for (id, open) in self.open.extract_if(is_old) {
            self.retired.insert(id.alone());
            let new = Missing { id, pairs: 0, sent_us: open.sent.map_or(0, |(at_us, _)| at_us) };
            let all = self.retired_pairs.entry((id.origin, id.stream)).or_insert(new);
            let earliest = if id < all.id { new } else { *all };
            *all = Missing { pairs: all.pairs + open.missing as u64, ..earliest };
        }
        self.tidy_at = 2 * self.open.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_stamps_are_still_counted_and_can_still_come_once_they_are_retired() {
        let (mut outstanding, facts) = (Outstanding::default(), &mut Vec::new());
        let id = |number| StampId { origin: 0, stream: 0, number };
        for number in 0..70_000 {
            outstanding
                .owe(Owed { id: id(number), audience: 1, sent_us: 2, is_followed: false }, facts);
        }
        outstanding.tidy(200_000_000, |_| false);
        outstanding.deliver(id(5), Sighting { deliveries: 1, ..Sighting::default() }, facts);
        assert_eq!(Vec::from_iter(outstanding.missing().map(|it| it.pairs)), [69_999]);
    }
}
