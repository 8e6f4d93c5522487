//! How flows begin and end: a user's main one, and those beside it.

use std::rc::Rc;
use std::sync::Arc;

use minijinja::Value;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use super::joining::Joining;
use super::pace::Rounds;
use super::{Flow, Locals, Outcome, Role};
use crate::user::{Feed, FrameQuery, Reaction, User};
use chatstorm_audit::Scope;
use chatstorm_scenario::Position;
use chatstorm_scenario::step::{Operation, React, Slot, Step, Steps};

fn any_listens(steps: &[Step]) -> bool {
    steps.iter().any(|step| step.listens)
}

impl Flow {
    /// For a user with a `setup`, `after_setup` says how far into the run it is due, and has the
    /// permits that pace the set-up.
    pub(crate) async fn main(
        user: Rc<User>,
        due_us: u64,
        connect_permit: Option<OwnedSemaphorePermit>,
        after_setup: Option<(u64, Arc<Semaphore>)>,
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
        if let Some((after_us, permits)) = after_setup
            && !Box::pin(flow.set_up(after_us, permits)).await
        {
            return;
        }
        let mut failed_at = None;
        for place in group.setup_steps..group.steps.len() {
            if flow.own_step(place, mailbox.is_some()).await.is_err() {
                (mailbox, failed_at) = (None, Some(place));
                break;
            }
        }
        if let Some(mailbox) = mailbox {
            Box::pin(flow.serve(mailbox)).await;
        }
        flow.end_steps(failed_at);
        Box::pin(flow.end()).await;
    }

    /// Runs the step at that place among the group's own.
    pub(super) async fn own_step(&mut self, place: usize, is_driven: bool) -> Outcome {
        let group = self.user.group.clone();
        self.user.steps_started.set(place as u32 + 1);
        if !group.listens_beside && !is_driven && !any_listens(&group.steps[place..]) {
            self.joining.stop_asking(&self.user);
        }
        self.step(&group.steps[place]).await?;
        self.user.inbox.borrow_mut().tidy(&group.wants, self.user.wanting_from());
        Ok(())
    }

    fn end_steps(&mut self, failed_at: Option<usize>) {
        self.discard_held_stamps(0);
        let has_failed = failed_at.is_some();
        let (user, now_us) = (self.user.clone(), self.now_us());
        let group = &user.group;
        self.connect_permit = None;
        match group.listens_beside && !has_failed {
            true => user.extras().last_asking.set(self.joining.asking.take()),
            false => self.end_asking(!has_failed),
        }
        for step in &group.steps[failed_at.unwrap_or(group.steps.len())..] {
            if let Operation::Barrier { index, .. } = step.operation {
                user.thread.shared.barriers[index].count(None, now_us);
            }
        }
        user.steps_started.set(u32::MAX - 1);
        user.inbox.borrow_mut().tidy(&group.wants, user.wanting_from());
        user.audit(|member, _, now_us| member.stop_sending(now_us));
        user.thread.activity.finish_work();
        if let Some(Operation::Disconnect(None)) = group.steps.last().map(|step| &step.operation)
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
        self.discard_held_stamps(0);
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
    pub(super) fn start_reacting(
        &self,
        step: &Arc<React>,
        query: FrameQuery,
        arguments: Option<Value>,
    ) {
        // The user keeps this closure, so a strong reference would never be freed.
        let (user, locals) = (Rc::downgrade(&self.user), self.locals.clone());
        let start_runner = move |reaction| {
            let user = user.upgrade().expect("only the user itself calls this");
            tokio::task::spawn_local(Self::beside(user, locals.clone(), 0).run_reaction(reaction));
        };
        self.user.react(step, query, arguments, Box::new(start_runner));
    }

    async fn run_reaction(mut self, reaction: Rc<Reaction>) {
        let (step, mut rounds) = (&reaction.step, Rounds::default());
        while let Some((kept, at_us, _hold)) = reaction.next_frame() {
            match self.user.save(&step.save, step.device, &kept.frame(), None) {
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
        self.discard_held_stamps(0);
        self.end_round(rounds);
        self.break_run();
        self.end_asking(outcome.is_ok());
    }

    /// A `feed` is not started while it is running already, and it ends at a `disconnect`.
    pub(super) fn start_background(
        &self,
        steps: &Steps,
        feed: Option<(Position, Option<Slot>, Value)>,
    ) {
        let closed = Rc::new(Notify::new());
        if let Some(key) = feed {
            let mut feeds = self.user.absence().feeds.borrow_mut();
            // Only the list still refers to a feed that has ended by itself.
            feeds.retain(|it| Rc::strong_count(&it.closed) > 1);
            if feeds.iter().any(|it| it.key == key) {
                return;
            }
            feeds.push(Feed { key, closed: closed.clone() });
        }
        let beside = Self::beside(self.user.clone(), self.locals.clone(), self.due_us);
        let joining = Joining::new(any_listens(steps));
        let mut flow =
            Self { role: Role::Background, outgoing_us: self.outgoing_us, joining, ..beside };
        let steps = steps.clone();
        tokio::task::spawn_local(async move {
            let outcome = tokio::select! {
                biased;
                () = closed.notified() => Ok(()),
                outcome = flow.run(&steps) => outcome,
            };
            drop(closed);
            flow.sending.get_mut().settle(&flow.user, false);
            flow.end_asking(outcome.is_ok());
            flow.end().await;
        });
    }
}
