//! Being away and coming back: after a drop, from `offline`, and from `pause_reading`.

use std::pin::pin;
use std::rc::Rc;

use futures_util::future::{Either, select};
use rand::RngExt;

use super::{Flow, Halt, Locals, Outcome, Role};
use crate::connection::Connection;
use crate::schedule;
use crate::user::{OfflinePeriod, SlotState, User};
use chatstorm_audit::Interruption;
use chatstorm_core::failure::Failure;
use chatstorm_core::result::{ErrorKind, Reconnects};
use chatstorm_scenario::Plan;
use chatstorm_scenario::step::{Http, Place, Slot, Step};

impl Flow {
    fn count_reconnects(&self, change: fn(&mut Reconnects)) {
        change(&mut self.thread().recorder.borrow_mut().counts.reconnects);
    }

    /// Waits while the user is reconnecting.
    pub(super) async fn recovered(&mut self) {
        while self.user.is_recovering.get() && self.role != Role::Recovery {
            self.user.absence().changed.notified().await;
            self.free_us = self.now_us();
        }
    }

    /// Waits while that connection is offline, or with None, while the whole user is.
    pub(super) async fn until_online(&mut self, slot: Option<Slot>) {
        while self.user.is_offline(slot) && self.role != Role::Recovery {
            self.user.absence().changed.notified().await;
            self.resume_after_own_wait(self.now_us());
        }
    }

    /// Starts a flow that reconnects the user after a drop.
    pub(crate) fn start_recovery(user: Rc<User>, dropped: Rc<Connection>, cause: Failure) {
        tokio::task::spawn_local(Self::recover(user, dropped, cause));
    }

    async fn recover(user: Rc<User>, dropped: Rc<Connection>, cause: Failure) {
        let (group, dropped_us) = (user.group.clone(), user.thread.clock.now_us());
        let steps = &group.reconnect.as_ref().expect("only such users recover").steps;
        let mut flow = Flow::new(user, Role::Recovery, Locals::default(), dropped_us);
        flow.count_reconnects(|all| (all.total, all.drops) = (all.total + 1, all.drops + 1));
        if flow.come_back(steps, &dropped.place, Some(cause)).await {
            flow.record(Plan::RECOVERY, dropped_us, flow.due_us);
            flow.count_reconnects(|all| all.recovered += 1);
        }
    }

    pub(super) async fn offline(
        &mut self,
        step: &Step,
        length_us: u64,
        on: Option<Slot>,
    ) -> Outcome {
        self.until_online(on).await;
        self.recovered().await;
        let (user, group) = (self.user.clone(), self.user.group.clone());
        // The run would end before it could catch up.
        if self.role == Role::Background && user.thread.shared.is_draining() {
            return Err(Halt::Flow);
        }
        let _busy = user.thread.activity.hold_run();
        let (absence, since_us) = (user.absence(), user.interrupt(on, Interruption::Offline));
        absence.offline_periods.borrow_mut().push(OfflinePeriod { on, is_returning: false });
        absence.chosen_us.set((since_us, u64::MAX));
        absence.changed.notify_waiters();
        let cut = user.cut_connections(on);
        for connection in &cut {
            connection.closed().await;
        }
        self.wait_until(since_us + length_us).await;
        self.recovered().await;

        absence
            .offline_periods
            .borrow_mut()
            .iter_mut()
            .filter(|it| it.on == on)
            .for_each(|it| it.is_returning = true);
        user.audit(|member, _, _| member.begin_return(since_us, self.free_us));
        cut.iter().for_each(|connection| _ = user.begin_recovery(Some(connection.slot)));
        user.begin_recovery(None);
        let reconnect =
            group.reconnect.as_ref().expect("a group that goes offline has its way back");
        let mut flow = Flow::new(user.clone(), Role::Recovery, Locals::default(), self.free_us);
        let is_back = Box::pin(flow.come_back(
            reconnect.steps_after(user.steps_started.get()),
            &step.place,
            None,
        ))
        .await;

        absence.offline_periods.borrow_mut().retain(|period| period.on != on);
        if !user.is_partly_offline() {
            absence.chosen_us.set((since_us, self.now_us()));
        }
        user.thread.shared.audit.end_absence(since_us, self.now_us());
        absence.changed.notify_waiters();
        if !is_back {
            return Err(Halt::Flow);
        }
        user.resume(on, Interruption::Offline);
        self.resume(flow.due_us);
        Ok(())
    }

    pub(super) async fn pause_reading(&mut self, length_us: u64, on: Option<Slot>) -> Outcome {
        let user = self.user.clone();
        if self.role == Role::Background && user.thread.shared.is_draining() {
            return Err(Halt::Flow);
        }
        let _busy = user.thread.activity.hold_run();
        let since_us = user.interrupt(on, Interruption::Paused);
        let until_us = since_us + length_us;
        user.absence().chosen_us.set((since_us, until_us));
        user.connections(on).iter().for_each(|connection| connection.pause_reading(until_us));
        self.wait_until(until_us).await;
        user.thread.shared.audit.end_absence(since_us, until_us);
        user.resume(on, Interruption::Paused);
        Ok(())
    }

    /// Repeats the steps until every connection is back or the attempts run out, and returns
    /// whether the user is back. After a `drop` it backs off before the first attempt too.
    async fn come_back(&mut self, steps: &[Step], place: &Place, drop: Option<Failure>) -> bool {
        let (user, group) = (self.user.clone(), self.user.group.clone());
        let (reconnect, absence) =
            (group.reconnect.as_ref().expect("only such users recover"), user.absence());
        self.joining.may_listen = steps.iter().any(|step| step.listens);
        let mut cause = drop;
        for attempt in 0..reconnect.attempts {
            if cause.is_some() {
                let pause_us = schedule::backoff_us(
                    reconnect.backoff_us,
                    attempt,
                    user.random.borrow_mut().random(),
                );
                self.wait_until(self.now_us() + pause_us).await;
            }
            self.rare().attempt.restart(&user);
            let outcome = self.restore(steps, !reconnect.ends.is_empty()).await;
            self.discard_held_stamps(0);
            let to_restore = absence.to_restore.borrow().clone();
            let is_back = outcome.is_ok()
                && to_restore
                    .iter()
                    .all(|slot| matches!(user.slot_state(*slot), SlotState::Connected(_)));
            if user.has_left.get() || is_back {
                self.joining.stop_asking(&self.user);
                if user.has_left.get() {
                    user.close_connections(None);
                }
                user.end_recovery(true);
                return !user.has_left.get();
            }
            let unopened =
                || Failure::new(ErrorKind::Closed, "the steps did not leave the connection open");
            cause =
                Some(self.rare().attempt.last_failure.take().or(cause).unwrap_or_else(unopened));
            self.count_reconnects(|all| {
                (all.total, all.failed_attempts) = (all.total + 1, all.failed_attempts + 1)
            });
            absence.reconnecting.update(|(since_us, _)| (since_us, true));
            to_restore.iter().for_each(|slot| _ = user.close_connections(Some(*slot)));
        }
        self.count_reconnects(|all| all.gave_up += 1);
        let cause = cause.unwrap_or_else(|| Failure::scenario("`attempts` is 0"));
        let message = format!(
            "gave up after {} attempts to reconnect: {}",
            reconnect.attempts, cause.message
        );
        user.error(place, &Failure { message: message.into(), ..cause });
        user.end_recovery(false);
        false
    }

    /// Runs an HTTP step of a user that may go offline. Going offline cancels a request outside the
    /// main flow, which is made again after the return. A request with a stamp or a bump is never
    /// cancelled.
    pub(super) async fn http_while_online(&mut self, step: &Step, http: &Http) -> Outcome {
        let may_cancel = matches!(self.role, Role::Background | Role::Beside)
            && !step.stamps
            && step.bump.is_none();
        let user = self.user.clone();
        loop {
            self.until_online(http.on).await;
            let gone = async {
                while !may_cancel || !user.is_offline(http.on) {
                    user.absence().changed.notified().await;
                }
            };
            if let Either::Right((outcome, _)) =
                select(pin!(gone), pin!(self.http(step, http))).await
            {
                return outcome;
            }
        }
    }
}
