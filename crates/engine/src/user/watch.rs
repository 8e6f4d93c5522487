//! `watch`: following a counter in a user's frames.

use std::sync::Arc;

use super::User;
use chatstorm_audit::{Auditor, CounterId, Counting, Watcher};
use chatstorm_frame::{Frame, Pattern, json};
use chatstorm_scenario::step::{Slot, Watch};

pub(crate) struct Watching {
    step: Arc<Watch>,
    pattern: Option<Arc<Pattern>>,
    watcher: Watcher,
    /// A later `watch` has replaced this one, which is kept only until it can be judged.
    is_replaced: bool,
}

impl Watching {
    #[inline]
    fn offer(&mut self, auditor: &mut Auditor, frame: &Frame, from: Option<Slot>, at_us: u64) {
        if self.is_replaced
            || self.step.on.is_some_and(|slot| from != Some(slot))
            || self.pattern.as_ref().is_some_and(|it| !it.matches(frame))
        {
            return;
        }
        let value_at = |path: &chatstorm_frame::JsonPath| json::count(path.last(frame.json()?)?);
        match self.step.at.as_ref().map(value_at) {
            Some(None) => {}
            None if frame.is_acknowledgement => {}
            value => self.watcher.see(auditor, value.flatten(), at_us),
        }
    }

    /// Whether the counter's frames may come by that connection. None stands for all connections.
    fn is_served_by(&self, slot: Option<Slot>) -> bool {
        slot.is_none() || self.step.on.is_none() || self.step.on == slot
    }
}

impl User {
    /// Starts to watch a counter. A watcher of values also sees the frames that the inbox has kept,
    /// because a server may tell the starting value on joining.
    pub(crate) fn watch(
        &self,
        step: &Arc<Watch>,
        counter: CounterId,
        pattern: Option<Arc<Pattern>>,
        from: Option<i64>,
    ) {
        let is_same =
            |known: &Watching| (known.watcher.counter(), known.step.on) == (counter, step.on);
        if self.watching.borrow().iter().any(|known| is_same(known) && !known.watcher.has_left()) {
            return;
        }
        {
            let (auditor, now_us) =
                (&mut self.thread.recorder.borrow_mut().audit, self.thread.clock.now_us());
            let counting = match step.at {
                Some(_) => Counting::Values { from },
                None => Counting::Frames { own: step.own },
            };
            let latency = (step.latency, step.counter.fixed().is_none());
            let watcher = Watcher::new(auditor, (counter, self.id), latency, counting, now_us);
            let mut watching =
                Watching { step: step.clone(), pattern, watcher, is_replaced: false };
            for kept in self.inbox.borrow().kept().filter(|_| step.at.is_some()) {
                watching.offer(auditor, &kept.frame.frame(), kept.from, kept.at_us);
            }
            let mut all = self.watching.borrow_mut();
            all.iter_mut()
                .filter(|known| is_same(known))
                .for_each(|earlier| earlier.is_replaced = true);
            all.reserve_exact(1);
            all.push(watching);
        }
        self.finish_replaced_watchers();
    }

    pub(super) fn watch_frame(
        &self,
        frame: &Frame,
        from: Option<Slot>,
        at_us: u64,
        auditor: &mut Auditor,
    ) {
        self.watching.borrow_mut().iter_mut().for_each(|it| it.offer(auditor, frame, from, at_us));
    }

    pub(super) fn is_watching(&self) -> bool {
        self.watching.borrow().iter().any(|it| !it.watcher.has_left())
    }

    /// Calls `act` with each watcher that a connection serves, or with all, and with the time.
    pub(super) fn each_watcher(
        &self,
        on: Option<Slot>,
        act: impl Fn(&mut Watcher, &mut Auditor, u64),
    ) {
        for watching in self.watching.borrow_mut().iter_mut().filter(|it| it.is_served_by(on)) {
            act(
                &mut watching.watcher,
                &mut self.thread.recorder.borrow_mut().audit,
                self.thread.clock.now_us(),
            );
        }
    }

    /// Whether any watcher passes `test`, among those bound to one connection, or with None among
    /// all.
    pub(crate) fn any_watcher(
        &self,
        on: Option<Slot>,
        test: impl Fn(&Watcher, &Auditor) -> bool,
    ) -> bool {
        let is_bound = |it: &&Watching| on.is_none() || it.step.on == on;
        self.watching
            .borrow()
            .iter()
            .filter(is_bound)
            .any(|it| test(&it.watcher, &self.thread.recorder.borrow().audit))
    }

    /// When any of the user's counters last changed.
    pub(crate) fn last_count_us(&self) -> u64 {
        self.watching.borrow().iter().map(|it| it.watcher.changed_us).max().unwrap_or(0)
    }

    /// Stops the watchers that are bound to one connection, or with None all. They are owed no
    /// later bumps.
    pub(crate) fn stop_watching(&self, on: Option<Slot>) {
        for watching in
            self.watching.borrow_mut().iter_mut().filter(|it| on.is_none() || it.step.on == on)
        {
            watching
                .watcher
                .leave(&mut self.thread.recorder.borrow_mut().audit, self.thread.clock.now_us());
        }
    }

    pub(super) fn finish_replaced_watchers(&self) {
        let mut all = self.watching.borrow_mut();
        let judged = all.extract_if(.., |it| it.is_replaced && !it.watcher.is_waiting_for_news());
        judged.for_each(|earlier| self.finish_watcher(earlier));
    }

    pub(super) fn finish_watchers(&self) {
        self.watching.take().into_iter().for_each(|watching| self.finish_watcher(watching));
    }

    fn finish_watcher(&self, Watching { step, watcher, .. }: Watching) {
        let shared = &self.thread.shared;
        // Nobody knows how many bumps a lost machine really sent.
        let in_flight_from_us = (!shared.has_lost_a_machine()).then(|| shared.in_flight_from_us());
        let at = || step.at.as_ref().map(ToString::to_string);
        watcher.finish(&mut self.thread.recorder.borrow_mut().audit, in_flight_from_us, at);
    }
}
