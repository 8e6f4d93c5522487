//! How flows begin and end: a user's main one, and those beside it.

use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::joining::Joining;
use super::pace::Rounds;
use super::{Flow, Locals, Role};
use crate::user::{FrameQuery, Reaction, User};
use chatstorm_audit::Scope;
use chatstorm_scenario::step::{Action, React, Step, Steps};

fn any_listens(steps: &[Step]) -> bool {
    steps.iter().any(|step| step.listens)
}

impl Flow {
    pub(crate) async fn main(
        user: Rc<User>,
        due_us: u64,
        connect_permit: Option<OwnedSemaphorePermit>,
    ) {
        let group = user.group.clone();
        let mut flow = Flow {
            connect_permit,
            joining: Joining::new(true),
            ..Flow::new(user, Role::Main, Locals::default(), due_us)
        };
        flow.start_at(due_us);
        // The mailbox is taken before the steps run, so that the driving code hears if one fails.
        let mut mailbox =
            group.driver.as_ref().and_then(|_| flow.thread().shared.take_mailbox(flow.user.id));
        let (mut barriers_passed, mut has_failed) = (0, false);
        for (started, step) in (1..).zip(group.steps.iter()) {
            flow.user.steps_started.set(started);
            if !group.listens_beside
                && mailbox.is_none()
                && !any_listens(&group.steps[started as usize - 1..])
            {
                flow.joining.stop_asking(&flow.user);
            }
            if flow.step(step).await.is_err() {
                (mailbox, has_failed) = (None, true);
                break;
            }
            barriers_passed += usize::from(matches!(step.action, Action::Barrier { .. }));
            flow.user.inbox.borrow_mut().tidy(&group.wants, flow.user.wanting_from());
        }
        if let Some(mailbox) = mailbox {
            Box::pin(flow.serve(mailbox)).await;
        }
        flow.end_steps(barriers_passed, has_failed);
        Box::pin(flow.end()).await;
    }

    fn end_steps(&mut self, barriers_passed: usize, has_failed: bool) {
        let (user, now_us) = (self.user.clone(), self.now_us());
        let group = &user.group;
        self.connect_permit = None;
        match group.listens_beside && !has_failed {
            true => user.extras().last_asking.set(self.joining.asking.take()),
            false => self.end_asking(!has_failed),
        }
        for barrier in &group.barriers[barriers_passed..] {
            user.thread.shared.barriers[*barrier].count(None, now_us);
        }
        user.steps_started.set(u32::MAX - 1);
        user.inbox.borrow_mut().tidy(&group.wants, user.wanting_from());
        user.audit(|member, _, now_us| member.stop_sending(now_us));
        user.thread.activity.finish_work();
        if let Some(Action::Disconnect(None)) = group.steps.last().map(|step| &step.action)
            && !user.is_listening()
            && (!has_failed || !group.stays)
        {
            user.has_left.set(true);
        }
    }

    /// A flow that failed before reaching `listen` did ask to join, so the messages that it gets
    /// are not leaks.
    fn end_asking(&mut self, has_succeeded: bool) {
        if has_succeeded {
            self.joining.stop_asking(&self.user);
        }
    }

    /// The user leaves with its last flow, unless it listens, watches or is to stay connected.
    pub(super) async fn end(mut self) {
        let user = self.user.clone();
        self.finish_leaving();
        user.flows.update(|flows| flows - 1);
        user.update_presence();
        let is_held =
            user.group.stays && (user.is_recovering.get() || !user.connections(None).is_empty());
        if user.has_left.get() || user.flows.get() == 0 && !user.is_listening() && !is_held {
            self.recovered().await;
            self.wait_for_what_is_owed(Scope::All, None, Some(None)).await;
            user.leave().await;
        }
    }

    /// Makes a flow that runs beside the main one. It keeps the user in the run until
    /// [`Self::end`].
    pub(super) fn beside(user: Rc<User>, locals: Locals, due_us: u64) -> Self {
        user.flows.update(|flows| flows + 1);
        Self::new(user, Role::Beside, locals, due_us)
    }

    /// Has the user run the steps of `react`, in a flow of their own, for each frame that matches.
    pub(super) fn start_reacting(&self, step: &Arc<React>, query: FrameQuery) {
        // The user keeps this closure, so a strong reference would never be freed.
        let (user, locals) = (Rc::downgrade(&self.user), self.locals.clone());
        let start_runner = move |reaction| {
            let user = user.upgrade().expect("only the user itself calls this");
            tokio::task::spawn_local(Self::beside(user, locals.clone(), 0).run_reaction(reaction));
        };
        self.user.react(step, query, Box::new(start_runner));
    }

    async fn run_reaction(mut self, reaction: Rc<Reaction>) {
        let (step, mut rounds) = (&reaction.step, Rounds::default());
        while let Some((kept, at_us, _hold)) = reaction.next_frame() {
            match self.user.save(&step.save, &kept.frame(), None) {
                Ok(()) => self.react(&step.steps, &mut rounds, at_us).await,
                Err(failure) => self.user.error(&step.place, &failure),
            }
        }
        self.end().await;
    }

    /// Runs a reaction's steps for a frame that came at `at_us`.
    async fn react(&mut self, steps: &[Step], rounds: &mut Rounds, at_us: u64) {
        self.joining.may_listen = any_listens(steps);
        self.begin_round(rounds, at_us);
        self.outgoing_us = (self.timed_from_us(), at_us);
        let outcome = self.run(steps).await;
        self.end_round(rounds);
        self.break_run();
        self.end_asking(outcome.is_ok());
    }

    pub(super) fn start_background(&self, steps: &Steps) {
        let beside = Self::beside(self.user.clone(), self.locals.clone(), self.due_us);
        let joining = Joining::new(any_listens(steps));
        let mut flow =
            Self { role: Role::Background, outgoing_us: self.outgoing_us, joining, ..beside };
        let steps = steps.clone();
        tokio::task::spawn_local(async move {
            let outcome = flow.run(&steps).await;
            flow.end_asking(outcome.is_ok());
            flow.end().await;
        });
    }
}
