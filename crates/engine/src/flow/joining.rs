//! Works out when a flow has asked the server to join a channel.
//!
//! A scenario does not mark the step that joins. So a flow follows its *runs*: unbroken series of
//! steps that talk to the server. The last run before a `listen` counts as the request to join, and
//! a message that arrives after that run began is not a leak.

use crate::user::User;
use chatstorm_audit::Asking;
use chatstorm_scenario::step::{Action, Step};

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
        match step.action {
            Action::Wait(_) if step.is_joining => {}
            Action::Connect(_) | Action::Http(_) | Action::Send(_) | Action::Subscribe(_) => {
                self.continue_run(user)
            }
            Action::Unlisten { .. } | Action::Unsubscribe(_) => self.end_run(),
            Action::Wait(_)
            | Action::Barrier { .. }
            | Action::Every(_)
            | Action::Disconnect(_)
            | Action::PauseReading { .. }
            | Action::Offline { .. }
            | Action::Exec { .. } => {
                self.end_run();
                return Run::Broken;
            }
            Action::Expect(_)
            | Action::Repeat(_)
            | Action::ForEach { .. }
            | Action::Pick(_)
            | Action::Probe(_)
            | Action::Timed { .. }
            | Action::Listen(_)
            | Action::Watch(_)
            | Action::React(_)
            | Action::Background { .. }
            | Action::Block(_)
            | Action::Bind(_)
            | Action::Assert(_)
            | Action::Record(_)
            | Action::Mark(_)
            | Action::Set(_) => {}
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
