//! In a run across machines, copies every machine's bumps from the news into this machine's
//! tallies, in order of time. This machine's own bumps take the same route, so that they are
//! ordered with the others.

use rustc_hash::FxHashMap;

use super::news::{CounterChange, CounterEvent};
use super::shared::Audit;

pub(crate) struct Replica {
    /// For each origin, this machine's id of each counter that the origin has named.
    ids: Vec<Vec<usize>>,
    /// Events that are not in the tallies yet, each with its origin. An event waits here until no
    /// machine can report an earlier one.
    events: Vec<(u32, CounterEvent)>,
    /// For each origin and counter, the index in the tally of each of that origin's bumps.
    bumps: FxHashMap<(u32, usize), Vec<usize>>,
    /// For each counter, the origin of its first bump.
    first_to_bump: FxHashMap<usize, u32>,
}

impl Replica {
    pub(crate) fn new(machines: usize) -> Self {
        let (events, bumps, first_to_bump) = Default::default();
        Self { ids: vec![Vec::new(); machines], events, bumps, first_to_bump }
    }

    /// Queues the counter events of one origin's news. `told_us` is the time up to which that
    /// origin's earlier news was complete, so no new bump is placed before it.
    pub(crate) fn add(
        &mut self,
        audit: &Audit,
        origin: u32,
        told_us: u64,
        new_counters: Vec<String>,
        events: Vec<CounterEvent>,
    ) {
        let ids = &mut self.ids[origin as usize];
        ids.extend(new_counters.iter().map(|name| audit.tallies.open(name)));
        for event in events {
            let at_us = audit.our_time(origin, event.at_us);
            let (at_us, change) = match event.change {
                // A value is delayed by the clocks' uncertainty, so that any bump which it includes
                // is entered before it.
                CounterChange::Seen { value, .. } => {
                    (at_us + audit.clock_margin_us(), CounterChange::Seen { value, at_us })
                }
                CounterChange::Bump { user, due_us } => {
                    let due_us = audit.our_time(origin, due_us);
                    (at_us.max(told_us), CounterChange::Bump { user, due_us })
                }
                withdrawn => (at_us.max(told_us), withdrawn),
            };
            self.events.push((origin, CounterEvent { counter: ids[event.counter], at_us, change }));
        }
    }

    /// Moves the events before `told_us` into the tallies. Every machine's news must be complete up
    /// to that time.
    pub(crate) fn enter_before(&mut self, audit: &Audit, told_us: u64) {
        self.events.sort_by_key(|(_, event)| event.at_us);
        let ready = self.events.partition_point(|(_, event)| event.at_us < told_us);
        for (origin, CounterEvent { counter, at_us, change }) in self.events.drain(..ready) {
            let (tally, bumps) =
                (&audit.tallies[counter], self.bumps.entry((origin, counter)).or_default());
            match change {
                CounterChange::Bump { user, due_us } => {
                    self.first_to_bump.entry(counter).or_insert(origin);
                    bumps.push(tally.bump(user, due_us, at_us));
                }
                CounterChange::Withdrawn { bump } => tally.withdraw(bumps[bump]),
                CounterChange::Seen { value, at_us: seen_us } => {
                    // A value counts as the starting value only if it was certainly seen before the
                    // first bump. If one machine did both, the clocks' uncertainty does not apply.
                    let is_one_clock = self.first_to_bump.get(&counter) == Some(&origin);
                    if tally.is_unbumped_at(if is_one_clock { seen_us } else { at_us }) {
                        tally.stood_at_least_at(value);
                    }
                }
            }
        }
    }
}
