//! `expect`: waiting for a frame, and telling it from the late answer to an earlier request.

use std::future::poll_fn;

use std::task::Poll;

use super::{Flow, Halt, Outcome, Role};
use crate::user::FrameQuery;
use chatstorm_core::failure::Failure;
use chatstorm_core::result::ErrorKind;
use chatstorm_frame::KeptFrame;
use chatstorm_scenario::step::{Expect, Slot};

/// The longest wait, in timeouts, to learn which request a frame answered.
const MOST_TIMEOUTS_TO_TELL: u64 = 4;

/// None after a timeout.
type Found = Option<Result<(KeptFrame, u64), Cut>>;

/// What ended a wait before any frame matched.
enum Cut {
    Closed,
    Refused(Failure),
}

impl Flow {
    /// The outcome of a step whose connection has gone. A drop counts as one error, so the steps
    /// after it add none.
    pub(super) fn gone(&self, on: Option<Slot>, what: &str) -> Halt {
        // A flow beside the main one ends with its connection, also when the user closed that.
        match self.user.has_lost(on) || matches!(self.role, Role::Background | Role::Beside) {
            true => Halt::Flow,
            false => Failure::new(ErrorKind::Closed, what).into(),
        }
    }

    pub(super) async fn expect(&mut self, expect: &Expect) -> Outcome {
        let pattern = expect.pattern.get(self)?;
        let (asked_due_us, asked_us) = self.outgoing_us;
        let since_us = if expect.reply.latency.is_some() { asked_us } else { 0 };
        let query = FrameQuery { pattern: pattern.clone(), on: expect.on, since_us };
        self.pace.behind_us = 0;
        let found = match self.rare.as_ref().is_some_and(|rare| !rare.overdue.is_empty()) {
            true => Box::pin(self.find_after_overdue(&query, expect.timeout_us)).await?,
            false => self.find(&query, expect.timeout_us).await?,
        };
        match found {
            Some(Ok((kept, at_us))) => {
                self.accept(&expect.reply, &kept.frame(), None, asked_due_us, at_us)
            }
            // The refusal was counted when it came.
            Some(Err(Cut::Refused(failure))) => {
                (self.due_us, self.free_us, self.timed_out) = (self.now_us(), self.now_us(), false);
                self.rare().attempt.last_failure = Some(failure);
                Err(Halt::Round)
            }
            _ if expect.optional => {
                self.resume_after_own_wait(self.now_us());
                Ok(())
            }
            Some(Err(Cut::Closed)) => Err(self.gone(
                expect.on,
                &format!("the connection closed before a frame matched {pattern}"),
            )),
            None if since_us == 0 && self.user.inbox.borrow().overflowed => {
                let why = format!(
                    "more frames waited for `expect` than a user keeps, and one that matched {pattern} may have been dropped; fix more of the pattern's fields, or use `react`"
                );
                Err(Failure::new(ErrorKind::Generator, why).into())
            }
            None => {
                let latency = expect.reply.latency.map(|latency| (latency, asked_due_us));
                let mut halt = self.time_out(
                    latency,
                    format!("no frame matched {pattern}"),
                    expect.timeout_us,
                );
                let came = self.user.inbox.borrow().quote_unmatched(&query);
                if let Halt::Failed(failure) = &mut halt
                    && !came.is_empty()
                {
                    let (words, came) = (&failure.message, came.join(" | "));
                    failure.message =
                        format!("{words}; the last that came, newest first: {came}").into();
                }
                let is_tracked = latency.is_some() && self.role != Role::Recovery;
                self.rare().overdue.note_timeout(query, asked_us, is_tracked);
                Err(halt)
            }
        }
    }

    fn take_kept(&self, query: &FrameQuery) -> Option<(KeptFrame, u64)> {
        self.user.inbox.borrow_mut().take(query, &self.user.group.wants, self.user.wanting_from())
    }

    async fn find(&mut self, query: &FrameQuery, timeout_us: u64) -> Outcome<Found> {
        if let Some(earlier) = self.take_kept(query) {
            return Ok(Some(Ok(earlier)));
        }
        if self.user.has_lost(query.on) {
            return Err(Halt::Flow);
        }
        self.joining.continue_run(&self.user);
        Ok(self.wait_for(query, timeout_us).await)
    }

    /// While earlier requests are unanswered, a frame may be the late answer to one of them, or they
    /// may never be answered. Only whether another frame follows can tell.
    async fn find_after_overdue(&mut self, query: &FrameQuery, timeout_us: u64) -> Outcome<Found> {
        let mut overdue = self.rare().overdue.take_like(query);
        let (started_us, mut last, mut wait_us) = (self.now_us(), None, timeout_us);
        loop {
            let since_us = overdue.first().map_or(query.since_us, |oldest| oldest.asked_us);
            let left_us = (started_us + wait_us).saturating_sub(self.now_us());
            match self.find(&FrameQuery { since_us, ..query.clone() }, left_us).await? {
                Some(Ok((kept, at_us))) if !overdue.is_empty() => {
                    let took_us = at_us - overdue.remove(0).asked_us;
                    if at_us >= query.since_us {
                        // If that was the late answer, this request's own would take about as long.
                        wait_us = wait_us.max(2 * took_us).min(MOST_TIMEOUTS_TO_TELL * timeout_us);
                        last = Some((kept, at_us));
                    }
                }
                Some(Ok((_, at_us))) if at_us > started_us + timeout_us => {
                    // This request has been answered, but after its timeout.
                    self.rare().overdue.note_late_answer();
                    return Ok(None);
                }
                None if last.is_some() => {
                    let waited_us = last.as_ref().map_or(0, |(_, at_us)| self.now_us() - at_us);
                    self.pace.own_us += waited_us;
                    self.excused_us += waited_us;
                    (self.due_us, self.free_us) = (self.now_us(), self.now_us());
                    return Ok(last.map(Ok));
                }
                found => {
                    self.rare().overdue.put_back(overdue);
                    return Ok(found);
                }
            }
        }
    }

    async fn wait_for(&self, query: &FrameQuery, timeout_us: u64) -> Found {
        let (user, id, on) = (&self.user, self.thread().new_id(), query.on);
        let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        let is_away = || {
            self.role != Role::Recovery && (user.is_recovering.get() || user.is_partly_offline())
        };
        let was_connected =
            !user.connections(on).is_empty() || user.is_recovering.get() || is_away();
        user.inbox.borrow_mut().start_waiting(
            id,
            query.clone(),
            self.role == Role::Recovery,
            waker,
        );
        let found = loop {
            let found = poll_fn(|_| match user.inbox.borrow_mut().found(id) {
                Some(found) => Poll::Ready(Ok(found)),
                None if let Some(failure) = user.take_refusal(on, self.outgoing_us.1) => {
                    Poll::Ready(Err(Cut::Refused(failure)))
                }
                None if is_away() => Poll::Pending,
                None if was_connected && user.connections(on).is_empty() => {
                    Poll::Ready(Err(Cut::Closed))
                }
                None => Poll::Pending,
            });
            let started_us = self.now_us();
            let found = user.thread.timer().within(started_us + timeout_us, found).await;
            // Time in which the user was paused or offline does not count towards the timeout.
            if found.is_some()
                || timeout_us == 0
                || self.role == Role::Recovery
                || !user.was_absent(started_us..self.now_us())
            {
                break found;
            }
        };
        user.inbox.borrow_mut().stop_waiting(id);
        found
    }
}
