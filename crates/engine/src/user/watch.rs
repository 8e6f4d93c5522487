//! `watch`: following a counter in a user's frames.

use std::sync::Arc;

use super::User;
use super::updates::{Growth, Rate};
use chatstorm_audit::{Auditor, CounterId, Counting, Watcher};
use chatstorm_frame::{Frame, JsonPath, Pattern, json};
use chatstorm_scenario::step::{Slot, Watch};

/// The options of a `watch`, worked out for one user.
pub(crate) struct WatchSettings {
    pub pattern: Option<Arc<Pattern>>,
    /// The step's `at` or its `count`.
    pub path: Option<Arc<JsonPath>>,
}

pub(crate) struct Watching {
    step: Arc<Watch>,
    settings: WatchSettings,
    watcher: Watcher,
    /// Only the first watcher of a family counts its frames, since one frame may serve them all.
    rate: Rate,
    growth: Option<Growth>,
    /// How many frames or events it has counted.
    counted: i64,
    /// A later `watch` has replaced this one, which is kept only until it can be judged.
    is_replaced: bool,
}

impl Watching {
    /// Returns whether the frame was one of the counter's.
    #[inline]
    fn offer(
        &mut self,
        auditor: &mut Auditor,
        frame: &Frame,
        from: Option<Slot>,
        at_us: u64,
    ) -> bool {
        if self.is_replaced
            || self.step.on.is_some_and(|slot| from != Some(slot))
            || self.settings.pattern.as_ref().is_some_and(|it| !it.matches(frame))
        {
            return false;
        }
        let mut is_seen = false;
        let mut see = |value: Option<i64>, bytes: usize| {
            self.watcher.see(auditor, value, at_us);
            self.counted += 1;
            let point = (value.unwrap_or(self.counted), bytes as u32);
            self.growth.get_or_insert(Growth::new(point)).add(point);
            is_seen = true;
        };
        match (&self.settings.path, self.step.at.is_some()) {
            (Some(path), true) => {
                if let Some(value) = frame.json().and_then(|it| json::count(path.last(it)?)) {
                    see(Some(value), frame.bytes.len());
                }
            }
            _ if frame.is_acknowledgement => {}
            (Some(path), false) => {
                frame.json().inspect(|json| path.each(json, |event| see(None, event.len())));
            }
            (None, _) => see(None, frame.bytes.len()),
        }
        is_seen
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
        settings: WatchSettings,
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
            let mut watching = Watching {
                step: step.clone(),
                settings,
                watcher,
                rate: Rate::default(),
                growth: None,
                counted: 0,
                is_replaced: false,
            };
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
        let (all, mut counted_for) = (&mut *self.watching.borrow_mut(), None);
        for place in 0..all.len() {
            let family = (all[place].step.latency, all[place].step.on);
            if all[place].offer(auditor, frame, from, at_us)
                && counted_for.replace(family) != Some(family)
            {
                let first = all.iter_mut().find(|it| (it.step.latency, it.step.on) == family);
                first.expect("this one is of the family").rate.add(at_us);
            }
        }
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

    fn finish_watcher(&self, Watching { step, settings, watcher, rate, growth, .. }: Watching) {
        let shared = &self.thread.shared;
        // Nobody knows how many bumps a lost machine really sent.
        let in_flight_from_us = (!shared.has_lost_a_machine()).then(|| shared.in_flight_from_us());
        let at = || settings.path.filter(|_| step.at.is_some()).map(|it| it.to_string());
        let recorder = &mut *self.thread.recorder.borrow_mut();
        watcher.finish(&mut recorder.audit, in_flight_from_us, at);
        let (name, growth) =
            (&shared.plan.latencies[step.latency], growth.map(Growth::bytes_for_each));
        for (suffix, value) in
            [(Watch::FRAME_RATE, rate.per_second()), (Watch::FRAME_GROWTH, growth)]
        {
            value.inspect(|value| recorder.record(&format!("{name}{suffix}"), *value));
        }
    }
}
