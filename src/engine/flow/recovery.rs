//! Coming back: after a drop, and from `offline`.

use std::pin::pin;
use std::rc::Rc;

use futures_util::future::{Either, select};
use rand::RngExt;

use super::{Flow, Halt, Locals, Outcome, Role};
use crate::audit::Interruption;
use crate::engine::connection::Connection;
use crate::engine::schedule;
use crate::engine::user::{Seat, Spell, User};
use crate::failure::Failure;
use crate::result::{ErrorKind, Reconnects};
use crate::scenario::Plan;
use crate::scenario::step::{Action, Http, Place, Slot, Step};

impl Flow {
    fn count_reconnects(&self, change: fn(&mut Reconnects)) {
        change(&mut self.worker().recorder.borrow_mut().part.reconnects);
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

    pub async fn recover(user: Rc<User>, dropped: Rc<Connection>, cause: Failure) {
        let (group, dropped_us) = (user.group.clone(), user.worker.clock.now_us());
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
        if self.role == Role::Background && user.worker.shared.is_draining() {
            return Err(Halt::Flow);
        }
        let _busy = user.worker.hold_run();
        let (absence, since_us) = (user.absence(), user.interrupt(on, Interruption::Offline));
        absence.spells.borrow_mut().push(Spell { on, is_returning: false });
        absence.chosen_us.set((since_us, u64::MAX));
        absence.changed.notify_waiters();
        let cut = user.cut_connections(on);
        for connection in &cut {
            connection.closed().await;
        }
        self.wait_until(since_us + length_us).await;
        self.recovered().await;

        absence
            .spells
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

        absence.spells.borrow_mut().retain(|spell| spell.on != on);
        if !user.is_partly_offline() {
            absence.chosen_us.set((since_us, self.now_us()));
        }
        absence.changed.notify_waiters();
        if !is_back {
            return Err(Halt::Flow);
        }
        user.resume(on, Interruption::Offline);
        self.resume(flow.due_us);
        Ok(())
    }

    /// Runs the steps until every connection is back or the attempts run out, and returns whether
    /// they are. After a `drop` it pauses before the first attempt too.
    async fn come_back(&mut self, steps: &[Step], place: &Place, drop: Option<Failure>) -> bool {
        let (user, group) = (self.user.clone(), self.user.group.clone());
        let (reconnect, absence) =
            (group.reconnect.as_ref().expect("only such users recover"), user.absence());
        self.may_listen = steps.iter().any(|step| step.listens);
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
            self.rare.iter_mut().for_each(|rare| rare.untouched.clear());
            let outcome = self.run(steps).await;
            let to_restore = absence.to_restore.borrow().clone();
            let is_back = outcome.is_ok()
                && to_restore.iter().all(|slot| matches!(user.seat(*slot), Seat::Taken(_)));
            if user.has_left.get() || is_back {
                self.stop_asking();
                if user.has_left.get() {
                    user.close_connections(None);
                }
                user.end_recovery(true);
                return !user.has_left.get();
            }
            let unopened =
                || Failure::new(ErrorKind::Closed, "the steps did not leave the connection open");
            cause = Some(self.rare().setback.take().or(cause).unwrap_or_else(unopened));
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

    /// The steps that bring a user back are those of all its connections. Returns whether this one
    /// belongs to a connection that needs no bringing back.
    pub(super) fn is_for_untouched_connection(&mut self, action: &Action) -> bool {
        let slot = match action {
            Action::Connect(connect) => {
                let is_settled =
                    matches!(self.user.seat(connect.slot), Seat::Taken(_) | Seat::Closed);
                let is_untouched = is_settled || self.user.stays_offline(connect.slot);
                self.rare().untouched.extend(is_untouched.then_some(connect.slot));
                connect.slot
            }
            Action::Send(send) => send.on,
            Action::Subscribe(subscribe) => subscribe.on,
            Action::Http(Http { on: Some(slot), .. }) => *slot,
            Action::Expect(expect) => match expect.on {
                Some(slot) => slot,
                // It waits for the answer to the step before.
                None => return self.rare().has_skipped,
            },
            Action::Listen(listen) => {
                return listen.on.is_some_and(|slot| self.rare().untouched.contains(&slot));
            }
            Action::Watch(watch) => {
                return watch.on.is_some_and(|slot| self.rare().untouched.contains(&slot));
            }
            _ => return false,
        };
        let rare = self.rare();
        rare.has_skipped = rare.untouched.contains(&slot);
        rare.has_skipped
    }

    /// An HTTP step of a user that may go offline. A request beside its main steps is cancelled
    /// then, and made again on the return, unless it sends something that is audited.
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
