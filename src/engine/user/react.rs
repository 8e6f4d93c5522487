//! `react`: steps that run whenever a frame fits, one frame after another.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use super::{User, Wish};
use crate::engine::flow::{Flow, Locals, Rounds};
use crate::engine::slice::Recorder;
use crate::engine::trace::Event;
use crate::engine::worker::Hold;
use crate::failure::Failure;
use crate::frame::{Frame, KeptFrame};
use crate::scenario::step::{React, Slot};

const MAX_QUEUED: usize = 10_000;
const MAX_QUEUED_BYTES: usize = 16 << 20;

pub struct Reactor {
    step: Arc<React>,
    wish: Wish,
    locals: Locals,
    /// Frames, each with when it came and with what keeps the run open for its answer.
    queue: RefCell<VecDeque<(KeptFrame, u64, Option<Hold>)>>,
    queued_bytes: Cell<usize>,
    is_running: Cell<bool>,
}

impl User {
    /// It also gets the frames that came with, or since, the one that ended the step before.
    pub fn react(self: &Rc<Self>, step: &Arc<React>, wish: Wish, locals: Locals) {
        let mut reactors = self.reactors.borrow_mut();
        if reactors
            .iter()
            .any(|known| Arc::ptr_eq(&known.step, step) && known.wish.pattern == wish.pattern)
        {
            return;
        }
        let reactor = Rc::new(Reactor {
            step: step.clone(),
            wish,
            locals,
            queue: RefCell::default(),
            queued_bytes: Cell::new(0),
            is_running: Cell::new(false),
        });
        for kept in self.inbox.borrow().kept().filter(|kept| !kept.taken) {
            self.offer(
                &reactor,
                &kept.frame.frame(),
                kept.from,
                kept.at_us,
                &mut self.worker.recorder.borrow_mut(),
            );
        }
        reactors.reserve_exact(1);
        reactors.push(reactor);
    }

    pub(super) fn react_to_frame(
        self: &Rc<Self>,
        frame: &Frame,
        from: Option<Slot>,
        at_us: u64,
        recorder: &mut Recorder,
    ) {
        for reactor in self.reactors.borrow().iter() {
            self.offer(reactor, frame, from, at_us, recorder);
        }
    }

    fn offer(
        self: &Rc<Self>,
        reactor: &Rc<Reactor>,
        frame: &Frame,
        from: Option<Slot>,
        at_us: u64,
        recorder: &mut Recorder,
    ) {
        if !reactor.wish.fits(frame, from, at_us) {
            return;
        }
        let outcome = if reactor.step.steps.is_empty() {
            self.save(&reactor.step.save, frame, None)
        } else if reactor.queue.borrow().len() == MAX_QUEUED
            || reactor.queued_bytes.get() >= MAX_QUEUED_BYTES
        {
            Err(Failure::scenario(format!(
                "{MAX_QUEUED} frames, or 16 MiB, are waiting for these steps, which are slower than the frames come"
            )))
        } else {
            reactor.queued_bytes.update(|bytes| bytes + frame.bytes.len());
            // A server's own pings go on for ever, so not every answer may keep the drain going.
            let shared = &self.worker.shared;
            let is_awaited = !shared.is_draining()
                || reactor.step.is_audited
                || shared.audit.stamper.is_in(frame.bytes);
            let hold = is_awaited.then(|| self.worker.hold_run());
            reactor.queue.borrow_mut().push_back((frame.keep(), at_us, hold));
            if !reactor.is_running.replace(true) {
                let flow = Flow::beside(self.clone(), reactor.locals.clone(), 0);
                tokio::task::spawn_local(self.clone().work_through(reactor.clone(), flow));
            }
            Ok(())
        };
        if let Err(failure) = outcome {
            self.trace(|| Event::Failed { place: &reactor.step.place, failure: &failure });
            recorder.error(&reactor.step.place, &failure, |message| self.mask(message));
        }
    }

    async fn work_through(self: Rc<Self>, reactor: Rc<Reactor>, mut flow: Flow) {
        let mut rounds = Rounds::default();
        loop {
            let Some((kept, at_us, _hold)) = reactor.queue.borrow_mut().pop_front() else { break };
            reactor.queued_bytes.update(|bytes| bytes - kept.frame().bytes.len());
            match self.save(&reactor.step.save, &kept.frame(), None) {
                Ok(()) => flow.react(&reactor.step.steps, &mut rounds, at_us).await,
                Err(failure) => self.error(&reactor.step.place, &failure),
            }
        }
        reactor.queue.take();
        reactor.is_running.set(false);
        flow.end().await;
    }
}
