//! Works out when a flow has asked the server to join a channel.
//!
//! A scenario does not mark the step that joins. So a flow follows its *runs*: unbroken series of
//! steps that talk to the server. The last run before a `listen` counts as the request to join, and
//! a message that arrives after that run began is not a leak.

use crate::user::User;
use chatstorm_audit::Asking;
use chatstorm_scenario::step::{Operation, Step};

#[derive(Default)]
pub(crate) struct Joining {
    /// Whether the flow may still reach a `listen`.
    pub may_listen: bool,
    is_in_run: bool,
    /// The latest run, for as long as the flow may still listen.
    pub asking: Option<Asking>,
}

/// What a step does to the run that is under way.
#[derive(PartialEq)]
pub(crate) enum Run {
    Unbroken,
    /// The step pauses, so the steps after it no longer belong to an earlier `unlisten` either.
    Broken,
}

impl Joining {
    pub(crate) fn new(may_listen: bool) -> Self {
        Self { may_listen, ..Self::default() }
    }

    pub(crate) fn before_step(&mut self, user: &User, step: &Step) -> Run {
        match step.operation {
            Operation::Wait(_) if step.is_joining => {}
            Operation::Connect(_)
            | Operation::Http(_)
            | Operation::Send(_)
            | Operation::Subscribe(_) => self.continue_run(user),
            Operation::Unlisten { .. } | Operation::Unsubscribe(_) => self.end_run(),
            Operation::Wait(_)
            | Operation::Barrier { .. }
            | Operation::Every(_)
            | Operation::Disconnect(_)
            | Operation::PauseReading { .. }
            | Operation::Offline { .. }
            | Operation::Exec { .. } => {
                self.end_run();
                return Run::Broken;
            }
            Operation::Expect(_)
            | Operation::Repeat(_)
            | Operation::ForEach { .. }
            | Operation::Pick(_)
            | Operation::Probe(_)
            | Operation::Timed { .. }
            | Operation::Listen(_)
            | Operation::Watch(_)
            | Operation::React(_)
            | Operation::Background { .. }
            | Operation::Block(_)
            | Operation::Bind(_)
            | Operation::Assert(_)
            | Operation::Record(_)
            | Operation::Mark(_)
            | Operation::Set(_) => {}
        }
        Run::Unbroken
    }

    /// Starts a run, unless one is under way.
    pub(crate) fn continue_run(&mut self, user: &User) {
        if !std::mem::replace(&mut self.is_in_run, true) && self.may_listen {
            self.asking = user.audit(|member, auditor, now_us| {
                self.asking.into_iter().for_each(|earlier| member.end_asking(auditor, earlier));
                Some(member.begin_asking(now_us))
            });
        }
    }

    pub(crate) fn end_run(&mut self) {
        self.is_in_run = false;
    }

    /// The flow will reach no further `listen`, so nothing can excuse the messages that came
    /// during its latest run.
    pub(crate) fn stop_asking(&mut self, user: &User) {
        self.may_listen = false;
        if let Some(asking) = self.asking.take() {
            user.audit(|member, auditor, _| member.end_asking(auditor, asking));
        }
    }
}
