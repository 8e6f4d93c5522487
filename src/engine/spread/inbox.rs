//! Every machine's news, put in order and passed on to this machine's threads, tallies and barriers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use minijinja::value::Serde;

use super::message::{Change, CounterEvent, Phase};
use super::{Drift, News, Round, Spread};
use crate::engine::barrier::Shares;
use crate::engine::shared::Shared;
use crate::engine::worker::SLICE_US;
use crate::measure::foreign::Batch;

/// A barrier opens this long after the last machine has told of it, so that all open it together.
const BARRIER_LEAD_US: u64 = 50_000;

#[derive(Clone, Default)]
struct Machine {
    until_us: u64,
    uncertainty_us: u64,
    phase: Phase,
    is_lost: bool,
    /// For each counter, where each of this machine's bumps stands in the tally.
    bumps: Vec<Vec<usize>>,
}

pub struct Inbox {
    shared: Arc<Shared>,
    machines: Vec<Machine>,
    batches: Vec<Batch>,
    /// Each with its origin. They enter the tallies once no earlier one can come.
    counters: Vec<(usize, CounterEvent)>,
    /// For each counter, a machine.
    first_to_bump: Vec<Option<usize>>,
    /// For each barrier: how many machines have reached it, when it opens, and the shares.
    barriers: Vec<(usize, u64, Shares)>,
    heard_us: u64,
}

impl Inbox {
    pub fn new(shared: Arc<Shared>) -> Self {
        let machine =
            Machine { bumps: vec![Vec::new(); shared.tallies.len()], ..Machine::default() };
        Self {
            machines: vec![machine; shared.part().count as usize],
            batches: Vec::new(),
            counters: Vec::new(),
            first_to_bump: vec![None; shared.tallies.len()],
            barriers: vec![Default::default(); shared.barriers.len()],
            heard_us: 0,
            shared,
        }
    }

    fn live(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(|machine| !machine.is_lost)
    }

    pub fn have_all_reached(&self, phase: Phase) -> bool {
        self.live().all(|machine| machine.phase >= phase)
    }

    pub fn lose(&mut self, machine: u32) {
        self.machines[machine as usize].is_lost = true;
    }

    pub fn add(&mut self, spread: &Spread, news: News, ours: Drift) {
        let (origin, is_ours) = (news.origin as usize, news.origin == spread.part.index);
        let machine = &mut self.machines[origin];
        let told_before_us = machine.until_us;
        if !is_ours {
            spread.shifts_us[origin].store(news.drift.correction_us - ours.correction_us, Relaxed);
            machine.uncertainty_us = news.drift.uncertainty_us;
        }
        let our_time = |at_us| spread.our_time(news.origin, at_us);
        let until_us = our_time(news.until_us).max(told_before_us);
        (machine.until_us, machine.phase) = (until_us, news.phase);
        let worst_us = self.machines.iter().map(|it| it.uncertainty_us).max().unwrap_or(0);
        let margin_us = ours.uncertainty_us + worst_us;
        spread.margin_us.store(margin_us, Relaxed);

        self.batches.extend(news.batches.into_iter().filter(|_| !is_ours).map(|batch| Batch {
            earliest_us: our_time(batch.earliest_us).saturating_sub(margin_us),
            latest_us: our_time(batch.latest_us) + margin_us,
            ..batch
        }));
        for event in news.counters {
            let at_us = our_time(event.at_us);
            let (at_us, change) = match event.change {
                // By then, any bump that it may show has been entered.
                Change::Seen { value, .. } => (at_us + margin_us, Change::Seen { value, at_us }),
                Change::Bump { due_us } => {
                    (at_us.max(told_before_us), Change::Bump { due_us: our_time(due_us) })
                }
                withdrawn => (at_us.max(told_before_us), withdrawn),
            };
            self.counters.push((origin, CounterEvent { at_us, change, ..event }));
        }
        for (index, shares) in news.barriers {
            let (reached, opens_us, all) = &mut self.barriers[index];
            *reached += 1;
            *opens_us = (until_us + 2 * margin_us + BARRIER_LEAD_US).max(*opens_us);
            all.extend(shares.into_iter().map(|(user, share)| (user, Serde(share).into())));
            if *reached == self.machines.len() {
                // Late news must not make the next steps look late.
                let opens_us = self.shared.clock.now_us().max(*opens_us);
                self.shared.barriers[index].open(std::mem::take(all), opens_us);
            }
        }
        if self.told_us() >= self.heard_us + margin_us + SLICE_US / 2 {
            self.pass_on(spread);
        }
    }

    fn told_us(&self) -> u64 {
        self.live().map(|machine| machine.until_us).min().unwrap_or(0)
    }

    pub fn pass_on(&mut self, spread: &Spread) {
        let told_us = self.told_us();
        self.heard_us = told_us.saturating_sub(spread.margin_us.load(Relaxed)).max(self.heard_us);

        self.counters.sort_by_key(|(_, event)| event.at_us);
        let in_order = self.counters.partition_point(|(_, event)| event.at_us < told_us);
        for (origin, CounterEvent { counter, at_us, change }) in self.counters.drain(..in_order) {
            let tally = &self.shared.tallies[counter];
            let bumps = &mut self.machines[origin].bumps[counter];
            match change {
                Change::Bump { due_us } => {
                    self.first_to_bump[counter].get_or_insert(origin);
                    bumps.push(tally.bump(due_us, at_us));
                }
                Change::Withdrawn { bump } => tally.withdraw(bumps[bump]),
                Change::Seen { value, at_us: seen_us } => {
                    // Only a value that surely came before the first bump is where the counter stood.
                    let is_one_clock = self.first_to_bump[counter] == Some(origin);
                    if tally.may_be_unbumped(if is_one_clock { seen_us } else { at_us }) {
                        tally.stood_at_least_at(value);
                    }
                }
            }
        }
        self.shared.tallies.iter().for_each(|tally| tally.is_told_until(self.heard_us));

        let batches = std::mem::take(&mut self.batches);
        let round = Arc::new(Round { batches, heard_us: self.heard_us });
        for thread in &spread.rounds {
            thread.lock().expect("never poisoned").push(round.clone());
        }
    }
}
