//! How flows begin and end: a user's main one, those beside it, and reconnecting.

use std::rc::Rc;

use rand::RngExt;
use tokio::sync::OwnedSemaphorePermit;

use super::{Flow, Locals, Role};
use crate::engine::connection::Connection;
use crate::engine::ending::MAX_DRAINS;
use crate::engine::schedule;
use crate::engine::user::{Seat, User};
use crate::failure::Failure;
use crate::scenario::Plan;
use crate::scenario::step::{Action, Slot, Step, Steps};

/// How often a user that is about to close looks at what it is still owed.
const OWED_POLL_US: u64 = 10_000;

fn is_answer_due(user: &User, on: Option<Slot>) -> bool {
    user.connections(on).iter().any(|connection| connection.is_answer_due())
}

impl Flow {
    pub async fn main(user: Rc<User>, due_us: u64, place: Option<OwnedSemaphorePermit>) {
        let group = user.group.clone();
        let mut flow = Flow { place, ..Flow::new(user, Role::Main, Locals::default(), due_us) };
        flow.start_at(due_us);
        // Taken first, so that the code hears of it if a step fails.
        let mut mailbox =
            group.driver.as_ref().and_then(|_| flow.worker().shared.take_mailbox(flow.user.id));
        let mut barriers_passed = 0;
        for (started, step) in (1..).zip(group.steps.iter()) {
            flow.user.steps_started.set(started);
            if flow.step(step).await.is_err() {
                mailbox = None;
                break;
            }
            barriers_passed += usize::from(matches!(step.action, Action::Barrier { .. }));
            flow.user.inbox.borrow_mut().tidy(&group.wants, flow.user.wanting_from());
        }
        if let Some(mailbox) = mailbox {
            Box::pin(flow.serve(mailbox)).await;
        }
        flow.place = None;
        let (user, now_us) = (&flow.user, flow.now_us());
        for barrier in &group.barriers[barriers_passed..] {
            user.worker.shared.barriers[*barrier].count(None, now_us);
        }
        user.steps_started.set(u32::MAX - 1);
        user.inbox.borrow_mut().tidy(&group.wants, user.wanting_from());
        user.audit.borrow_mut().outage.iter_mut().for_each(|outage| outage.stop_sending(now_us));
        user.worker.finish_one();
        if let Some(Action::Disconnect(None)) = group.steps.last().map(|step| &step.action)
            && !user.is_listening()
        {
            user.has_left.set(true);
        }
        Box::pin(flow.end()).await;
    }

    /// The user leaves with its last flow, unless it listens or watches.
    pub(super) async fn end(mut self) {
        let user = self.user.clone();
        user.flows.update(|flows| flows - 1);
        user.update_presence();
        if user.has_left.get() || user.flows.get() == 0 && !user.is_listening() {
            self.recovered().await;
            self.wait_for_what_is_owed(None).await;
            user.leave().await;
        }
    }

    pub fn beside(user: Rc<User>, locals: Locals, due_us: u64) -> Self {
        Self::new(user, Role::Beside, locals, due_us)
    }

    /// Runs a reaction's steps for a frame that came at `at_us`.
    pub async fn react(&mut self, steps: &[Step], at_us: u64) {
        self.start_at(at_us);
        self.outgoing_us = (at_us, at_us);
        let _ = self.run(steps).await;
    }

    pub(super) fn start_background(&self, steps: &Steps) {
        let mut flow =
            Self::new(self.user.clone(), Role::Background, self.locals.clone(), self.due_us);
        flow.outgoing_us = self.outgoing_us;
        self.user.flows.update(|flows| flows + 1);
        let steps = steps.clone();
        tokio::task::spawn_local(async move {
            let _ = flow.run(&steps).await;
            flow.end().await;
        });
    }

    async fn wait_for_what_is_owed(&mut self, on: Option<Slot>) {
        self.wait_while(on, |user| {
            user.is_owed_stamps(on) || user.is_behind(on) || is_answer_due(user, on)
        })
        .await;
    }

    /// Waits by the rules of the drain, for as long as anything can still come.
    pub(super) async fn wait_while(&mut self, on: Option<Slot>, is_owed: impl Fn(&User) -> bool) {
        let (user, started_us) = (&self.user, self.now_us());
        let (drain_us, mut answered_us) = (user.worker.shared.plan.drain_us, started_us);
        let last_us = || user.audit.borrow().last_delivery_us.max(started_us);
        while is_owed(user) {
            let now_us = self.now_us();
            if user.has_lost(on)
                || now_us >= last_us() + drain_us
                || now_us >= started_us + drain_us * MAX_DRAINS
            {
                return;
            }
            let was_answer_due = is_answer_due(user, on);
            user.worker.timer.sleep_until(now_us + OWED_POLL_US).await;
            if was_answer_due {
                answered_us = self.now_us();
            }
        }
        if user.worker.hearing.is_some() {
            // The server had done its part by then.
            let done_us = last_us().max(answered_us);
            self.excused_at_us = self.now_us();
            self.excused_us += self.excused_at_us.saturating_sub(done_us);
        }
    }

    pub(super) async fn disconnect(&mut self, on: Option<Slot>) {
        // Closing the last connection ends everything that came by any.
        let scope =
            on.filter(|slot| self.user.connections(None).iter().any(|other| other.slot != *slot));
        self.user.unlisten_all(scope);
        self.user.stop_watching(scope);
        self.wait_for_what_is_owed(scope).await;
        self.recovered().await;
        for connection in self.user.close_connections(on) {
            connection.closed().await;
        }
        (self.due_us, self.free_us) = (self.now_us(), self.now_us());
    }

    /// Waits while the user is reconnecting.
    pub(super) async fn recovered(&mut self) {
        while self.user.is_recovering.get() && self.role != Role::Recovery {
            self.user.extras().recovered.notified().await;
            self.free_us = self.now_us();
        }
    }

    /// Backs off and runs the group's `reconnect` steps, until they hold or the attempts run out.
    pub async fn recover(user: Rc<User>, dropped: Rc<Connection>, mut cause: Failure) {
        let (group, worker) = (user.group.clone(), user.worker.clone());
        let reconnect = group.reconnect.as_ref().expect("only such users recover");
        let dropped_us = worker.clock.now_us();
        let count = |change: fn(&mut crate::result::Reconnects)| {
            change(&mut worker.recorder.borrow_mut().part.reconnects)
        };
        count(|all| (all.total, all.drops) = (all.total + 1, all.drops + 1));

        let mut flow = Flow::new(user.clone(), Role::Recovery, Locals::default(), dropped_us);
        for attempt in 0..reconnect.attempts {
            let pause_us = schedule::backoff_us(
                reconnect.backoff_us,
                attempt,
                user.random.borrow_mut().random(),
            );
            flow.wait_until(flow.now_us() + pause_us).await;
            let outcome = flow.run(&reconnect.steps).await;
            if user.has_left.get() {
                user.close_connections(None);
                return user.end_recovery(None);
            }
            if outcome.is_ok() && matches!(user.seat(dropped.slot), Seat::Taken(_)) {
                flow.record(Plan::RECOVERY, dropped_us, flow.due_us);
                count(|all| all.recovered += 1);
                return user.end_recovery(None);
            }
            cause = flow.setback.take().map_or(cause, |setback| *setback);
            count(|all| {
                (all.total, all.failed_attempts) = (all.total + 1, all.failed_attempts + 1)
            });
            user.close_connections(Some(dropped.slot));
        }
        count(|all| all.gave_up += 1);
        let message = format!(
            "gave up after {} attempts to reconnect: {}",
            reconnect.attempts, cause.message
        );
        user.error(&dropped.place, &Failure { message: message.into(), ..cause });
        user.end_recovery(Some(dropped.slot));
    }
}
