//! `watch`: following a counter in a user's frames.

use std::sync::Arc;

use super::User;
use crate::engine::ending::Ending;
use crate::engine::slice::Recorder;
use crate::frame::{Frame, Pattern, json};
use crate::measure::{Standing, Tally, Watcher};
use crate::result::{Fault, FaultExample};
use crate::scenario::step::{Slot, Watch};

pub struct Watching {
    step: Arc<Watch>,
    pattern: Option<Arc<Pattern>>,
    watcher: Watcher,
    /// A later `watch` has taken its place, and it waits only to be judged.
    is_replaced: bool,
}

impl Watching {
    pub fn is_active(&self) -> bool {
        !self.watcher.has_left()
    }

    fn is_bound(&self, to: Option<Slot>) -> bool {
        to.is_none() || self.step.on == to
    }

    fn value_in(&self, frame: &Frame, from: Option<Slot>) -> Option<i64> {
        if self.is_replaced
            || self.step.on.is_some_and(|slot| from != Some(slot))
            || self.pattern.as_ref().is_some_and(|it| !it.matches(frame))
        {
            return None;
        }
        json::count(self.step.at.last(frame.json()?)?)
    }
}

impl User {
    fn tally(&self, watching: &Watching) -> &Tally {
        &self.worker.shared.tallies[watching.step.counter]
    }

    /// It starts from the frames that came before, where a server tells the value on joining.
    pub fn watch(&self, step: &Arc<Watch>, pattern: Option<Arc<Pattern>>, from: Option<i64>) {
        let same = |known: &Watching| known.step.counter == step.counter;
        if self.watching.borrow().iter().any(|known| same(known) && known.is_active()) {
            return;
        }
        let tally = &self.worker.shared.tallies[step.counter];
        let watcher = match self.worker.hearing {
            Some(_) => Watcher::patient(tally, from, self.worker.clock.now_us()),
            None => Watcher::new(tally, from),
        };
        let mut watching = Watching { step: step.clone(), pattern, watcher, is_replaced: false };
        for kept in self.inbox.borrow().kept() {
            if let Some(value) = watching.value_in(&kept.frame.frame(), kept.from) {
                self.see(&mut watching, value, kept.at_us, |_| {});
            }
        }
        let mut all = self.watching.borrow_mut();
        all.iter_mut().filter(|known| same(known)).for_each(|earlier| earlier.is_replaced = true);
        self.settle_replaced(&mut all);
        all.reserve_exact(1);
        all.push(watching);
    }

    fn settle_replaced(&self, all: &mut Vec<Watching>) {
        let judged = all.extract_if(.., |it| it.is_replaced && it.watcher.has_caught_up());
        judged.for_each(|earlier| self.settle_watcher(earlier));
    }

    pub(super) fn watch_frame(
        &self,
        frame: &Frame,
        from: Option<Slot>,
        at_us: u64,
        recorder: &mut Recorder,
    ) {
        for watching in self.watching.borrow_mut().iter_mut() {
            let Some(value) = watching.value_in(frame, from) else { continue };
            if watching.watcher.latest() != Some(value) {
                (recorder.last_arrival_us, recorder.last_progress_us) = (at_us, at_us);
                self.audit.borrow_mut().last_delivery_us = at_us;
            }
            let samples = recorder
                .latencies
                .get(self.worker.shared.plan.counters[watching.step.counter].latency);
            self.see(watching, value, at_us, |us| samples.record(us, 1));
        }
    }

    #[inline]
    fn see(&self, watching: &mut Watching, value: i64, at_us: u64, sample: impl FnMut(u64)) {
        let tally = self.tally(watching);
        if let Some(spread) = &self.worker.shared.spread
            && tally.may_be_unbumped(at_us)
        {
            spread.saw(watching.step.counter, value, at_us);
        }
        watching.watcher.see(tally, value, at_us, sample);
    }

    /// Judges the values that have waited for news of other machines' bumps.
    pub fn catch_up_on_counters(&self) {
        let mut all = self.watching.borrow_mut();
        for watching in all.iter_mut() {
            let latency = self.worker.shared.plan.counters[watching.step.counter].latency;
            let tally = self.tally(watching);
            watching.watcher.catch_up(tally, |us, at_us| {
                if !self.worker.is_left_from_warmup(at_us) {
                    self.worker.recorder.borrow_mut().latencies.record(latency, us);
                }
            });
        }
        self.settle_replaced(&mut all);
    }

    /// Those bound to one connection, or all, are owed no newer bumps.
    pub fn stop_watching(&self, on: Option<Slot>) {
        for watching in self.watching.borrow_mut().iter_mut().filter(|it| it.is_bound(on)) {
            let tally = self.tally(watching);
            watching.watcher.leave(tally, self.worker.clock.now_us());
        }
    }

    pub fn is_behind(&self, on: Option<Slot>) -> bool {
        let is_behind = |it: &Watching| it.watcher.is_behind(self.tally(it));
        self.watching.borrow().iter().any(|it| it.is_bound(on) && is_behind(it))
    }

    pub(super) fn settle_watchers(&self) {
        self.watching.take().into_iter().for_each(|watching| self.settle_watcher(watching));
    }

    fn settle_watcher(&self, mut watching: Watching) {
        let (shared, tally) = (&self.worker.shared, self.tally(&watching));
        if shared.in_flight_from_us() != u64::MAX {
            watching.watcher.limit(tally.attempts_before(shared.in_flight_from_us()));
        }
        let recorder = &mut *self.worker.recorder.borrow_mut();
        let counter = &mut recorder.counters[watching.step.counter];
        counter.watchers += 1;
        // Nobody knows how many bumps a lost machine really sent.
        if matches!(shared.ending(), Some((Ending::Broken, _))) {
            return;
        }
        let (fault, count, should_be, mend) = match (
            watching.watcher.standing(tally),
            watching.watcher.last,
        ) {
            (Standing::Exact, _) => return,
            (Standing::Behind { should_be }, last) => {
                let mend = last.is_none().then(|| {
                    format!(
                        "No frame had a number or a list at `{}`. Check `at` and `match`.",
                        watching.step.at
                    )
                });
                (Fault::Behind, &mut counter.behind, should_be, mend)
            }
            (Standing::Ahead { should_be }, _) => {
                let mend = "If the counter stood above zero and the server did not say so before the first bump, give `watch` a `from`.";
                (Fault::Ahead, &mut counter.ahead, should_be, Some(mend.to_owned()))
            }
        };
        *count += 1;
        let name = &shared.plan.counters[watching.step.counter].name;
        recorder.fault(fault, name, || {
            let saw =
                watching.watcher.last.map_or("no value".to_owned(), |last| format!("{last} last"));
            let story =
                format!("User {} saw {saw}, and should have ended on {should_be}.", self.id);
            FaultExample { fault, of: name.clone(), story, frame: None, mend, channel: None }
        });
    }
}
