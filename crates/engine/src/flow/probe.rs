//! `probe`: how long a write takes to show through another interface, and whether it ever does.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use memchr::memmem;

use super::{Flow, Halt, Locals, Outcome};
use chatstorm_core::failure::Failure;
use chatstorm_core::result;
use chatstorm_frame::Frame;
use chatstorm_scenario::step::{Place, Probe, Step};

/// A word that has been written, and when a reply first held it.
pub(crate) struct ProbeWord {
    pub word: String,
    probe: Arc<Probe>,
    shown_us: Cell<Option<u64>>,
}

impl ProbeWord {
    pub(crate) fn look_in(&self, frame: &Frame, at_us: u64) {
        let holds = |bytes: &[u8]| memmem::find(bytes, self.word.as_bytes()).is_some();
        let in_place = |path: &chatstorm_frame::JsonPath| {
            let mut is_there = false;
            path.each(frame.json().unwrap_or_default(), |it| is_there |= holds(it.as_bytes()));
            is_there
        };
        if self.shown_us.get().is_none()
            && holds(frame.bytes)
            && self.probe.at.as_ref().is_none_or(in_place)
        {
            self.shown_us.set(Some(at_us));
        }
    }
}

impl Flow {
    fn new_word(&self, probe: &Arc<Probe>) -> Rc<ProbeWord> {
        let word = self.thread().shared.audit.stamper.word(self.thread().new_id());
        Rc::new(ProbeWord { word, probe: probe.clone(), shown_us: Cell::new(None) })
    }

    fn count_probe(&self, probe: &Probe, change: impl FnOnce(&mut result::Probe)) {
        change(&mut self.thread().recorder.borrow_mut().probes[probe.index]);
    }

    pub(super) async fn probe(&mut self, step: &Step, probe: &Arc<Probe>) -> Outcome {
        if self.role == super::Role::Background && self.thread().shared.is_draining() {
            return Err(Halt::Flow);
        }
        if !std::mem::replace(&mut self.thread().probes_checked.borrow_mut()[probe.index], true) {
            self.spawn_beside(self.new_word(probe), step.place.clone(), None);
        }
        let (probe_word, due_us) = (self.new_word(probe), self.timed_from_us());
        let outer = self.locals.probe_word.replace(probe_word.clone());
        let written = self.run(&probe.write).await;
        self.locals.probe_word = outer;
        written?;
        // The write's own reply does not count.
        probe_word.shown_us.set(None);
        self.count_probe(probe, |counts| counts.written += 1);
        self.spawn_beside(probe_word, step.place.clone(), Some(due_us));
        Ok(())
    }

    /// Polls beside the user's later steps, so that slow reads do not slow the writes down.
    fn spawn_beside(&self, probe_word: Rc<ProbeWord>, place: Place, written_us: Option<u64>) {
        let locals = Locals { probe_word: Some(probe_word.clone()), ..self.locals.clone() };
        let mut flow = Flow::beside(self.user.clone(), locals, self.due_us);
        self.thread().activity.begin_work();
        tokio::task::spawn_local(async move {
            match written_us {
                Some(written_us) => flow.poll_until_shown(&probe_word, written_us).await,
                None => flow.check_with_unwritten(&probe_word, &place).await,
            }
            flow.thread().activity.finish_work();
            flow.end().await;
        });
    }

    /// A reply that repeats the question would show every word at once.
    async fn check_with_unwritten(&mut self, probe_word: &ProbeWord, place: &Place) {
        let _ = self.run(&probe_word.probe.read).await;
        if probe_word.shown_us.get().is_some() {
            let why = "the reply holds a word that was never written, so it repeats the question; say with `at` where the results are";
            self.user.error(place, &Failure::scenario(why));
        }
    }

    async fn poll_until_shown(&mut self, probe_word: &ProbeWord, written_us: u64) {
        let probe = &*probe_word.probe;
        let (deadline_us, mut previous_us) = (self.due_us + probe.timeout_us, self.due_us);
        loop {
            let started_us = self.due_us;
            let outcome = self.run(&probe.read).await;
            // Slow reads stretch the time between polls, and with it the error.
            let gap_us =
                probe.interval_us.max(started_us - std::mem::replace(&mut previous_us, started_us));
            self.count_probe(probe, |counts| {
                (counts.polls, counts.interval_us) =
                    (counts.polls + 1, counts.interval_us.max(gap_us))
            });
            let (next_us, latency) = (
                (started_us + probe.interval_us).max(self.due_us),
                self.thread().shared.plan.probes[probe.index].latency,
            );
            if let Some(shown_us) = probe_word.shown_us.get() {
                self.count_probe(probe, |counts| counts.shown += 1);
                return self.record(latency, written_us, shown_us);
            }
            if self.thread().shared.ending().is_some() {
                return;
            }
            if next_us > deadline_us || matches!(outcome, Err(Halt::Flow)) {
                self.count_probe(probe, |counts| counts.never_shown += 1);
                // As with any timeout, leaving it out would flatter the percentiles.
                return self.record(latency, written_us, self.now_us());
            }
            self.wait_until(next_us).await;
        }
    }
}
