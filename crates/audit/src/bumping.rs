//! The [`Auditor`]'s methods for counters: looking one up by name, recording its bumps, and noting
//! the value that it had before the first bump.

use super::auditor::Auditor;
use super::counter::{CounterId, CounterOutcome};
use super::news::CounterChange;

impl Auditor {
    /// The most counters that a run may name.
    pub const MAX_COUNTERS: usize = 100_000;

    /// Returns the id of the counter with this name, and creates the counter if it is new. Returns
    /// None if that would exceed [`Self::MAX_COUNTERS`].
    pub fn counter(&mut self, name: &str) -> Option<CounterId> {
        if let Some(known) = self.counters.get(name) {
            return Some(*known);
        }
        (self.audit.tallies.count() < Self::MAX_COUNTERS).then_some(())?;
        Some(*self.counters.entry(name.into()).or_insert(self.audit.tallies.open(name)))
    }

    /// Records a bump. Call it before the bump is sent. Returns the index to pass to
    /// [`Self::withdraw`] if the step fails.
    pub fn bump(&mut self, counter: CounterId, user: u32, due_us: u64, now_us: u64) -> usize {
        // Across machines, a tally gets every machine's bumps from the news, in order of time.
        match self.audit.outbox() {
            Some(mut outbox) => outbox.bump(counter, user, due_us, now_us),
            None => self.audit.tallies[counter].bump(user, due_us, now_us),
        }
    }

    /// Records that the step which sent this bump failed.
    pub fn withdraw(&mut self, counter: CounterId, bump: usize, now_us: u64) {
        match self.audit.outbox() {
            Some(mut outbox) => {
                outbox.counter_event(counter, CounterChange::Withdrawn { bump }, now_us)
            }
            None => self.audit.tallies[counter].withdraw(bump),
        }
    }

    /// Notes a value that a watcher saw. If no bump had been sent by then, it may be the counter's
    /// starting value.
    #[inline]
    pub(super) fn note_value(&mut self, counter: CounterId, value: i64, at_us: u64) {
        let tally = &self.audit.tallies[counter];
        if tally.is_unbumped_at(at_us) {
            match self.audit.outbox() {
                Some(mut outbox) => outbox.saw(counter, value, at_us),
                None => tally.stood_at_least_at(value),
            }
        }
    }

    pub(super) fn outcome(&mut self, counter: CounterId) -> &mut CounterOutcome {
        let name = &self.audit.tallies[counter].name;
        self.journal.counters.entry(counter).or_insert_with(|| CounterOutcome::new(name))
    }
}
