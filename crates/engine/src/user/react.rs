//! `react`: steps that run whenever a frame fits, one frame after another.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use minijinja::Value;

use super::User;
use super::inbox::FrameQuery;

use crate::activity::Hold;
use crate::slice::Recorder;
use crate::trace::Event;
use chatstorm_core::failure::Failure;
use chatstorm_frame::{Frame, KeptFrame};
use chatstorm_scenario::step::{React, Slot};

const MAX_QUEUED: usize = 10_000;
const MAX_QUEUED_BYTES: usize = 16 << 20;

/// A frame, when it arrived, and the hold that keeps the run open for its answer.
type QueuedFrame = (KeptFrame, u64, Option<Hold>);
/// Starts a task that runs the steps for each of [`Reaction::next_frame`].
type StartRunner = Box<dyn Fn(Rc<Reaction>)>;

/// A `react` step that a user has reached, with the frames that wait for its steps.
pub(crate) struct Reaction {
    pub step: Arc<React>,
    query: FrameQuery,
    /// The `args` of the action that it is in, if any.
    arguments: Option<Value>,
    start_runner: StartRunner,
    queue: RefCell<VecDeque<QueuedFrame>>,
    queued_bytes: Cell<usize>,
    is_running: Cell<bool>,
}

impl User {
    /// Starts a reaction. It also gets the frames that came with, or after, the frame that ended
    /// the previous step.
    pub(crate) fn react(
        &self,
        step: &Arc<React>,
        query: FrameQuery,
        arguments: Option<Value>,
        start_runner: StartRunner,
    ) {
        let mut reactions = self.reactions.borrow_mut();
        if reactions.iter().any(|known| {
            known.step.at == step.at
                && known.arguments == arguments
                && known.query.on == query.on
                && known.query.pattern == query.pattern
        }) {
            return;
        }
        let reaction = Rc::new(Reaction {
            step: step.clone(),
            query,
            arguments,
            start_runner,
            queue: RefCell::default(),
            queued_bytes: Cell::new(0),
            is_running: Cell::new(false),
        });
        for kept in self.inbox.borrow().kept().filter(|kept| !kept.taken) {
            self.offer(
                &reaction,
                &kept.frame.frame(),
                kept.from,
                kept.at_us,
                &mut self.thread.recorder.borrow_mut(),
            );
        }
        *reactions = reactions.iter().cloned().chain([reaction]).collect();
    }

    pub(super) fn react_to_frame(
        &self,
        frame: &Frame,
        from: Option<Slot>,
        at_us: u64,
        recorder: &mut Recorder,
    ) {
        for reaction in self.reactions.borrow().iter() {
            self.offer(reaction, frame, from, at_us, recorder);
        }
    }

    fn offer(
        &self,
        reaction: &Rc<Reaction>,
        frame: &Frame,
        from: Option<Slot>,
        at_us: u64,
        recorder: &mut Recorder,
    ) {
        if !reaction.query.fits(frame, from, at_us) {
            return;
        }
        let outcome = if reaction.step.steps.is_empty() {
            self.save(&reaction.step.save, reaction.step.device, frame, None)
        } else if reaction.queue.borrow().len() == MAX_QUEUED
            || reaction.queued_bytes.get() >= MAX_QUEUED_BYTES
        {
            Err(Failure::scenario(format!(
                "{MAX_QUEUED} frames, or 16 MiB, are waiting for these steps, which are slower than the frames come"
            )))
        } else {
            reaction.queued_bytes.update(|bytes| bytes + frame.bytes.len());
            // A server's own pings go on for ever, so not every answer may keep the drain going.
            let shared = &self.thread.shared;
            let is_awaited = !shared.is_draining()
                || reaction.step.is_audited
                || shared.audit.stamper.is_in(frame.bytes);
            let hold = is_awaited.then(|| self.thread.activity.hold_run());
            reaction.queue.borrow_mut().push_back((frame.keep(), at_us, hold));
            if !reaction.is_running.replace(true) {
                (reaction.start_runner)(reaction.clone());
            }
            Ok(())
        };
        if let Err(failure) = outcome {
            self.trace(|| Event::Failed { place: &reaction.step.place, failure: &failure });
            recorder.error(&reaction.step.place, &failure, |message| self.mask(message));
        }
    }
}

impl Reaction {
    /// Takes the oldest frame that waits for the steps. When there is none, the caller must stop:
    /// the next frame that matches starts a new runner.
    pub(crate) fn next_frame(&self) -> Option<QueuedFrame> {
        let next = self.queue.borrow_mut().pop_front();
        match &next {
            Some((kept, ..)) => self.queued_bytes.update(|bytes| bytes - kept.frame().bytes.len()),
            None => {
                self.queue.take();
                self.is_running.set(false);
            }
        }
        next
    }
}
