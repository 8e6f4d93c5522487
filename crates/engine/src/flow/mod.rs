//! A flow: one sequence of a user's steps, and the time from which its next step counts.

mod attempt;
mod calls;
mod checks;
mod client;
mod connect;
mod connector;
mod driven;
mod expect;
mod http;
mod joining;
mod life;
mod loops;
mod membership;
mod overdue;
mod pace;
mod perform;
mod probe;
mod program;
mod recovery;
mod redirect;
mod rejoin;
mod scope;
mod sending;
mod sends;
mod setup;

use std::cell::RefCell;
use std::rc::Rc;

use minijinja::Value;
use rand::RngExt;
use tokio::sync::OwnedSemaphorePermit;

use self::attempt::Attempt;
use self::client::Client;
use self::joining::Joining;
use self::overdue::Overdue;
use self::pace::Pace;

use self::probe::ProbeWord;
use self::sending::Sending;
use super::context::ThreadContext;
use super::trace::Event;
use super::user::User;
use chatstorm_audit::{Outgoing, Stream};
use chatstorm_core::failure::{Failure, excerpt};
use chatstorm_core::result::ErrorKind;
use chatstorm_frame::Frame;
use chatstorm_scenario::plan::LatencyId;
use chatstorm_scenario::step::{Reply, Slot, Step};
use chatstorm_scenario::template::{HeldId, Setting, is_true};

/// The template variables that a step inherits from the steps around it.
#[derive(Clone, Default)]
struct Locals {
    round: Option<u64>,
    item: Option<Value>,
    /// The `args` of each `do` that the flow has passed, by its number.
    arguments: Vec<(u32, Value)>,
    /// The device that the step under way runs under.
    device: Option<Slot>,
    probe_word: Option<Rc<ProbeWord>>,
}

impl Locals {
    fn arguments(&self, id: u32) -> Option<Value> {
        self.arguments.iter().find(|(its, _)| *its == id).map(|(_, value)| value.clone())
    }

    fn bind(&mut self, id: u32, value: Value) {
        self.arguments.retain(|(its, _)| *its != id);
        self.arguments.push((id, value));
    }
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
    /// The step failed, and the failure has not been counted yet.
    Failed(Box<Failure>),
    /// The failure has been counted, and ends the current round of the enclosing loop.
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

/// State that most flows never need, so it is allocated on first use.
#[derive(Default)]
struct Rare {
    /// The connections that the round under way has opened.
    opened: Vec<Slot>,
    /// The streams that the flow has left with `unlisten`, and may still be telling the server
    /// about.
    leaving: Vec<(Vec<Stream>, Option<Slot>)>,
    /// The stamps that `set` or `args` has made, and no step has sent yet.
    held: Vec<(HeldId, Outgoing)>,
    overdue: Overdue,
    /// Used only while the flow reconnects.
    attempt: Attempt,
}

pub(crate) struct Flow {
    user: Rc<User>,
    role: Role,
    locals: Locals,
    /// When the next step is due.
    due_us: u64,
    /// When the flow last stopped waiting for the server or for a scripted pause. Any delay after
    /// that is the generator's own lag.
    free_us: u64,
    pace: Pace,
    /// How much the generator's own waits have delayed `due_us`, which `timed` leaves out, and when
    /// the last wait for other machines ended.
    excused_us: u64,
    excused_at_us: u64,
    /// The time that the last outgoing step's latency counts from, and when that step really
    /// started.
    outgoing_us: (u64, u64),
    /// What the step under way has sent.
    sending: RefCell<Sending>,
    /// In a group with no ramp, the permit that limits how many users connect at once.
    connect_permit: Option<OwnedSemaphorePermit>,
    /// Whether the last step that failed did so by a timeout.
    timed_out: bool,
    joining: Joining,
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
            connect_permit: None,
            timed_out: false,
            joining: Joining::default(),
            rare: None,
        }
    }

    fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    fn client(&self) -> Client<'_> {
        Client { user: &self.user, scope: self }
    }

    fn thread(&self) -> &ThreadContext {
        &self.user.thread
    }

    fn now_us(&self) -> u64 {
        self.thread().clock.now_us()
    }

    fn record(&self, latency: LatencyId, since_us: u64, until_us: u64) {
        self.thread()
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
        self.thread().recorder.borrow_mut().step_lag.record(lag_us, 1);
    }

    /// Goes on after a wait that ended at `at_us`.
    fn resume(&mut self, at_us: u64) {
        self.free_us = self.free_us.max(at_us);
        self.start_at(at_us.max(self.due_us));
    }

    /// Call it between rendering and sending, with no wait on either side: the audit must hear of a
    /// stamp no later than of its first arrival.
    fn announce(&mut self, step: &Step, unacknowledged_on: Option<u64>, payload: &[u8]) {
        let (due_us, now_us) = (self.timed_from_us(), self.now_us());
        (self.outgoing_us, self.pace.behind_us) = ((due_us, now_us), 0);
        if !step.carries.is_empty() {
            self.send_held_stamps(&step.carries);
        }
        let sending = self.sending.get_mut();
        sending.announce_bump(&self.user, due_us, now_us);
        sending.announce_stamps(&self.user, unacknowledged_on, Some((step, payload)));
    }

    /// Makes the failure for a timeout. Unlike other failures it also records a sample, because
    /// leaving the slowest cases out would flatter the percentiles.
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
            format!("{what} within {}", chatstorm_core::format::duration(timeout_us)),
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
        self.user.save(&reply.save, self.locals.device, frame, headers)?;
        // A frame that waited because the user was paused or offline says nothing about the server.
        let was_held_up = headers.is_none()
            && self.role != Role::Recovery
            && self.user.was_absent(self.outgoing_us.1..at_us);
        if let Some(latency) = reply.latency.filter(|_| !was_held_up) {
            self.record(latency, since_us, at_us);
        }
        if let Some(probe_word) = &self.locals.probe_word {
            probe_word.look_in(frame, at_us);
        }
        if was_held_up {
            self.resume_after_own_wait(at_us);
        } else {
            self.resume(at_us);
        }
        Ok(())
    }

    fn draw_us(&self, range: &Setting<(u64, u64)>) -> Outcome<u64> {
        let (low, high) = range.get(self)?;
        Ok(if low == high { low } else { self.user.random.borrow_mut().random_range(low..=high) })
    }

    async fn run(&mut self, steps: &[Step]) -> Outcome {
        for (place, step) in steps.iter().enumerate() {
            if self.role != Role::Recovery || !self.joins_channels_left(steps, place) {
                self.step(step).await?;
                if step.listens {
                    self.remember_join(steps, place);
                }
            }
        }
        Ok(())
    }

    async fn step(&mut self, step: &Step) -> Outcome {
        if self.user.has_left.get() || self.thread().shared.ending().is_some() {
            return Err(Halt::Flow);
        }
        self.locals.device = step.device;
        if self.role == Role::Recovery && self.rare().attempt.is_idle(step) {
            self.trace_step(step, true);
            return Ok(());
        }
        let outcome = match step.condition.as_ref().map(|condition| condition.value(self)) {
            Some(Ok(condition)) if !is_true(&condition) => {
                self.trace_step(step, true);
                return Ok(());
            }
            Some(Err(why)) => Err(why.into()),
            _ => self.perform(step).await,
        };
        self.sending.get_mut().settle(&self.user, outcome.is_ok());
        let Err(Halt::Failed(failure)) = outcome else { return outcome };
        (self.due_us, self.free_us) = (self.now_us(), self.now_us());
        self.timed_out = failure.kind == ErrorKind::Timeout;
        if self.role == Role::Recovery
            && !matches!(failure.kind, ErrorKind::Generator | ErrorKind::Scenario)
        {
            self.user.trace(|| Event::Failed { place: &step.place, failure: &failure });
            self.rare().attempt.last_failure = Some(*failure);
        } else if !self.user.has_left.get() {
            self.user.error(&step.place, &failure);
        }
        Err(Halt::Round)
    }

    fn trace_step(&self, step: &Step, skipped: bool) {
        self.user.trace(|| Event::Step { place: &step.place, round: self.locals.round, skipped });
    }
}
