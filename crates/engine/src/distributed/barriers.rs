//! Barriers that users of several machines meet at.

use minijinja::value::Serde;

use crate::barrier::Shares;
use crate::shared::Shared;
use chatstorm_scenario::template::to_json;

/// A barrier opens this long after the last machine has told of it, so that all open it together.
const LEAD_US: u64 = 50_000;

/// A barrier that all of one machine's users have reached, with what they shared.
pub(crate) type Reached = (usize, Vec<(u32, serde_json::Value)>);

#[derive(Clone, Default)]
struct Gathering {
    machines: u32,
    opens_us: u64,
    shares: Shares,
    /// Whether the other machines know that this one has reached it.
    is_told: bool,
}

pub(crate) struct Barriers(Vec<Gathering>);

impl Barriers {
    pub(crate) fn new(shared: &Shared) -> Self {
        Self(vec![Gathering::default(); shared.barriers.len()])
    }

    /// The barriers that all of this machine's users have reached since the last call.
    pub(crate) fn newly_reached(&mut self, shared: &Shared) -> Vec<Reached> {
        let untold = self.0.iter_mut().enumerate().filter(|(_, it)| !it.is_told);
        let reached = untold.filter_map(|(index, gathering)| {
            let shares = shared.barriers[index].take_shares()?;
            gathering.is_told = true;
            Some((index, shares.iter().map(|(user, share)| (*user, to_json(share))).collect()))
        });
        reached.collect()
    }

    /// A machine had reached the barrier by `at_us`.
    pub(crate) fn add(&mut self, shared: &Shared, (index, shares): Reached, at_us: u64) {
        let gathering = &mut self.0[index];
        gathering.machines += 1;
        gathering.opens_us =
            gathering.opens_us.max(at_us + 2 * shared.audit.clock_margin_us() + LEAD_US);
        gathering
            .shares
            .extend(shares.into_iter().map(|(user, share)| (user, Serde(share).into())));
        if gathering.machines == shared.part.count {
            // Late news must not make the next steps look late.
            let opens_us = shared.clock.now_us().max(gathering.opens_us);
            shared.barriers[index].open(std::mem::take(&mut gathering.shares), opens_us);
        }
    }
}
