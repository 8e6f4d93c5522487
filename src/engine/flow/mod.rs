//! A flow: one sequence of a user's steps, and the time from which its next step counts.

mod connect;
mod driven;
mod expect;
mod http;
mod life;
mod loops;
mod membership;
mod pace;
mod perform;
mod probe;
mod program;
mod recovery;
mod redirect;
mod scope;
mod sending;
mod sends;

use std::cell::RefCell;
use std::rc::Rc;

use minijinja::Value;
use rand::RngExt;
use tokio::sync::OwnedSemaphorePermit;

use self::expect::Overdue;
use self::pace::Pace;
pub use self::pace::Rounds;
use self::probe::Sought;
use self::sending::Sending;
use super::trace::Event;
use super::user::User;
use super::worker::Worker;
use crate::audit::{Asking, Stream};
use crate::failure::{Failure, excerpt};
use crate::frame::Frame;
use crate::result::ErrorKind;
use crate::scenario::plan::LatencyId;
use crate::scenario::step::{Reply, Slot, Step};
use crate::scenario::template::{Setting, is_true};

/// The names that a step has from the steps around it.
#[derive(Clone, Default)]
pub struct Locals {
    round: Option<u64>,
    item: Option<Value>,
    arguments: Option<Value>,
    sought: Option<Rc<Sought>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Main,
    Background,
    /// Answering a frame, or polling for a probe.
    Beside,
    /// Reconnecting, where a failure is a failed attempt and not an error.
    Recovery,
}

/// Why a step did not succeed.
enum Halt {
    /// It has yet to be counted.
    Failed(Box<Failure>),
    /// It has been counted, and ends the round.
    Round,
    /// The flow cannot go on.
    Flow,
}

type Outcome<T = ()> = Result<T, Halt>;

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Failed(Box::new(failure))
    }
}

/// A template that could not be rendered.
impl From<String> for Halt {
    fn from(why: String) -> Self {
        Failure::scenario(why).into()
    }
}

/// What few flows have.
#[derive(Default)]
struct Rare {
    /// The connections that the round under way has opened.
    opened: Vec<Slot>,
    /// What it has left with `unlisten`, and may still be telling the server about.
    leaving: Vec<(Vec<Stream>, Option<Slot>)>,
    overdue: Vec<Overdue>,
    /// Whether the `expect` that is timing out did get its frame, so that none is overdue.
    is_answered_late: bool,
    /// While reconnecting: why the last step failed.
    setback: Option<Failure>,
    /// While reconnecting: the connections that need no bringing back, and whether the last step
    /// that talks to the server was skipped for being one of theirs.
    untouched: Vec<Slot>,
    has_skipped: bool,
}

pub struct Flow {
    user: Rc<User>,
    role: Role,
    locals: Locals,
    /// When the next step is due.
    due_us: u64,
    /// When it last stopped waiting for the server or the scenario. Any delay since is ours.
    free_us: u64,
    pace: Pace,
    /// How much later `due_us` is for waits that were only ours, which `timed` leaves out, and when
    /// the last wait for other machines ended.
    excused_us: u64,
    excused_at_us: u64,
    /// What its last outgoing step is timed from, and when that really started.
    outgoing_us: (u64, u64),
    /// What the step under way has sent.
    sending: RefCell<Sending>,
    /// Its place among the users who are connecting, in a group with no ramp.
    place: Option<OwnedSemaphorePermit>,
    /// Whether the last step that failed did so by a timeout.
    timed_out: bool,
    /// Whether a `listen` may be ahead of it.
    may_listen: bool,
    /// Whether it is in an unbroken run of steps that talk to the server.
    is_in_run: bool,
    /// Its latest such run, while it may listen.
    asking: Option<Asking>,
    rare: Option<Box<Rare>>,
}

impl Flow {
    fn new(user: Rc<User>, role: Role, locals: Locals, due_us: u64) -> Self {
        Self {
            user,
            role,
            locals,
            due_us,
            free_us: due_us,
            pace: Pace::default(),
            excused_us: 0,
            excused_at_us: 0,
            outgoing_us: (due_us, 0),
            sending: RefCell::default(),
            place: None,
            timed_out: false,
            may_listen: false,
            is_in_run: false,
            asking: None,
            rare: None,
        }
    }

    fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    fn worker(&self) -> &Worker {
        &self.user.worker
    }

    fn now_us(&self) -> u64 {
        self.worker().clock.now_us()
    }

    fn record(&self, latency: LatencyId, since_us: u64, until_us: u64) {
        self.worker()
            .recorder
            .borrow_mut()
            .audit
            .latencies
            .record(latency, until_us.saturating_sub(since_us));
    }

    /// Goes on with the next step due at `due_us`, and records how late that makes it.
    fn start_at(&mut self, due_us: u64) {
        self.due_us = due_us;
        let lag_us = self.now_us().saturating_sub(due_us.max(self.free_us));
        self.worker().recorder.borrow_mut().step_lag.record(lag_us, 1);
    }

    /// Goes on after a wait that ended at `at_us`.
    fn resume(&mut self, at_us: u64) {
        self.free_us = self.free_us.max(at_us);
        self.start_at(at_us.max(self.due_us));
    }

    /// A timeout, which unlike any other failure gives a sample: leaving it out would flatter.
    fn time_out(
        &self,
        latency: Option<(LatencyId, u64)>,
        what: impl std::fmt::Display,
        timeout_us: u64,
    ) -> Halt {
        if let Some((latency, since_us)) = latency {
            self.record(latency, since_us, self.now_us());
        }
        Failure::new(
            ErrorKind::Timeout,
            format!("{what} within {}", crate::format::duration(timeout_us)),
        )
        .into()
    }

    /// Checks a reply that came at `at_us`, saves from it, and times it from `since_us`.
    fn accept(
        &mut self,
        reply: &Reply,
        frame: &Frame,
        headers: Option<(&hyper::HeaderMap, &url::Url)>,
        since_us: u64,
        at_us: u64,
    ) -> Outcome {
        if let Some(check) = &reply.check {
            let pattern = check.get(self)?;
            if !pattern.matches(frame) {
                return Err(Failure::new(
                    ErrorKind::Check,
                    format!("the reply does not match {pattern}: {}", excerpt(frame.bytes)),
                )
                .into());
            }
        }
        self.user.save(&reply.save, frame, headers)?;
        // A frame that the user itself kept waiting says nothing about the server.
        let was_held_up = headers.is_none()
            && self.role != Role::Recovery
            && self.user.was_absent(self.outgoing_us.1..at_us);
        if let Some(latency) = reply.latency.filter(|_| !was_held_up) {
            self.record(latency, since_us, at_us);
        }
        if let Some(sought) = &self.locals.sought {
            sought.look_in(frame, at_us);
        }
        self.resume(at_us);
        Ok(())
    }

    fn draw_us(&self, range: &Setting<(u64, u64)>) -> Outcome<u64> {
        let (low, high) = range.get(self)?;
        Ok(if low == high { low } else { self.user.random.borrow_mut().random_range(low..=high) })
    }

    async fn run(&mut self, steps: &[Step]) -> Outcome {
        for step in steps {
            self.step(step).await?;
        }
        Ok(())
    }

    async fn step(&mut self, step: &Step) -> Outcome {
        if self.user.has_left.get() || self.worker().shared.ending().is_some() {
            return Err(Halt::Flow);
        }
        let outcome = match step.condition.as_ref().map(|condition| condition.value(self)) {
            Some(Ok(condition)) if !is_true(&condition) => {
                self.trace_step(step, true);
                return Ok(());
            }
            Some(Err(why)) => Err(why.into()),
            _ => self.perform(step).await,
        };
        self.settle_sending(outcome.is_ok());
        let Err(Halt::Failed(failure)) = outcome else { return outcome };
        (self.due_us, self.free_us) = (self.now_us(), self.now_us());
        self.timed_out = failure.kind == ErrorKind::Timeout;
        if self.role == Role::Recovery
            && !matches!(failure.kind, ErrorKind::Generator | ErrorKind::Scenario)
        {
            self.user.trace(|| Event::Failed { place: &step.place, failure: &failure });
            self.rare().setback = Some(*failure);
        } else if !self.user.has_left.get() {
            self.user.error(&step.place, &failure);
        }
        Err(Halt::Round)
    }

    fn trace_step(&self, step: &Step, skipped: bool) {
        self.user.trace(|| Event::Step { place: &step.place, round: self.locals.round, skipped });
    }
}
