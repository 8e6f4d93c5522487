//! Joining and leaving: `listen`, `unlisten` and `disconnect`, and the steps around them that ask
//! the server to do so.

use super::{Flow, Outcome, Role};
use crate::audit::{Rules, Scope, Stream};
use crate::engine::ending::MAX_DRAINS;
use crate::engine::user::Filter;
use crate::scenario::step::{Action, History, Listen, Slot};
use crate::scenario::template::Setting;

/// How often a user that is leaving looks at what it is still owed.
const OWED_POLL_US: u64 = 10_000;

impl Flow {
    /// Follows the unbroken runs of steps that talk to the server. The last one before `listen` is
    /// the user's asking to join, and the one directly after `unlisten` is its leaving.
    pub(super) fn follow_run(&mut self, action: &Action) {
        match action {
            Action::Connect(_) | Action::Http(_) | Action::Send(_) | Action::Subscribe(_) => {
                self.continue_run()
            }
            Action::Unlisten { .. } | Action::Unsubscribe(_) => self.is_in_run = false,
            Action::Wait(_)
            | Action::Barrier { .. }
            | Action::Every(_)
            | Action::Disconnect(_)
            | Action::PauseReading { .. }
            | Action::Offline { .. }
            | Action::Exec { .. } => self.break_run(),
            _ => {}
        }
    }

    pub(super) fn continue_run(&mut self) {
        if !std::mem::replace(&mut self.is_in_run, true) && self.may_listen {
            self.asking = self.user.audit(|member, auditor, now_us| {
                self.asking.into_iter().for_each(|earlier| member.end_asking(auditor, earlier));
                Some(member.begin_asking(now_us))
            });
        }
    }

    pub(super) fn break_run(&mut self) {
        self.is_in_run = false;
        self.finish_leaving();
    }

    /// The server has been told, as far as it will be, of the channels that this flow has left.
    pub(super) fn finish_leaving(&mut self) {
        for (streams, on) in self.rare.iter_mut().flat_map(|rare| std::mem::take(&mut rare.leaving))
        {
            self.user.audit(|member, _, now_us| {
                member.server_was_told(Scope::Streams(&streams, on), now_us)
            });
        }
    }

    /// No `listen` is ahead of this flow, so nothing can excuse what has come meanwhile.
    pub(super) fn stop_asking(&mut self) {
        self.may_listen = false;
        if let Some(asking) = self.asking.take() {
            self.user.audit(|member, auditor, _| member.end_asking(auditor, asking));
        }
    }

    /// Those that a step names, or else its `topic`.
    pub(super) fn channels(
        &self,
        named: &Setting<Vec<String>>,
        topic: Option<&str>,
    ) -> Outcome<Vec<String>> {
        let mut channels = named.get(self)?;
        if channels.is_empty() {
            channels.extend(topic.map(String::from));
        }
        Ok(channels)
    }

    pub(super) fn listen(&self, listen: &Listen, topic: Option<&str>) -> Outcome {
        let history = match &listen.history {
            Some(History::Frames(pattern)) => Some(pattern.get(self)?),
            Some(History::OnJoin) | None => None,
        };
        let pattern = listen.pattern.as_ref().map(|pattern| pattern.get(self)).transpose()?;
        let filter = Filter {
            pattern,
            at: listen.at.clone(),
            decode: listen.decode,
            history,
            intact: listen.intact,
        };
        let rules = Rules {
            order: listen.order,
            own: listen.own,
            replays_history: matches!(listen.history, Some(History::OnJoin)),
            has_only_history: self.user.group.has_only_history,
        };
        self.user.listen(
            &self.channels(&listen.channels, topic)?,
            listen.on,
            filter,
            rules,
            self.asking,
        );
        Ok(())
    }

    /// What was sent before is still owed, so the next steps tell the server only once it has come.
    pub(super) async fn unlisten(&mut self, channels: &[String], on: Option<Slot>) {
        let streams: Vec<Stream> = self
            .user
            .audit(|_, auditor, _| channels.iter().flat_map(|it| auditor.streams(it)).collect());
        self.leave(Scope::Streams(&streams, on), on, None).await;
        self.rare().leaving.push((streams, on));
    }

    pub(super) async fn disconnect(&mut self, on: Option<Slot>) {
        let is_held = |slot: &Slot| Some(*slot) != on && self.user.holds(*slot);
        let others: Vec<Slot> =
            (0..self.user.group.connections).map(|it| it as Slot).filter(is_held).collect();
        // Closing the last connection ends everything that came by any.
        let closing = on.filter(|_| !others.is_empty());
        let scope =
            closing.map_or(Scope::All, |closing| Scope::OnlyServedBy { closing, others: &others });
        if closing.is_none() {
            self.user.stop_listening_in_vain();
        }
        self.user.stop_watching(closing);
        self.leave(scope, closing, Some(closing)).await;
        self.until_online(on).await;
        self.recovered().await;
        let closed = self.user.close_connections(on);
        if self.role != Role::Recovery {
            closed.iter().for_each(|connection| self.user.keep_closed(connection.slot));
        }
        for connection in closed {
            connection.closed().await;
        }
        self.user.audit(|member, _, now_us| member.server_was_told(scope, now_us));
        // A protocol may linger before it closes, and a real client would not wait for the rest.
        self.resume_after_own_wait(self.now_us());
    }

    /// Ends memberships, and waits for what they are owed. `closing` has the connection that is
    /// about to close, if any is, where None stands for all.
    async fn leave(&mut self, scope: Scope<'_>, on: Option<Slot>, closing: Option<Option<Slot>>) {
        self.user.audit(|member, auditor, now_us| {
            member.leave(auditor, scope, closing.is_some(), now_us)
        });
        self.wait_for_what_is_owed(scope, on, closing).await;
        self.user.audit(|member, auditor, _| member.stop_waiting(auditor, scope));
    }

    /// Waits by the rules of the drain, for as long as anything can still come by `on`. What is
    /// `closing` also waits for its counters, and for refusals that closing would hide.
    pub(super) async fn wait_for_what_is_owed(
        &mut self,
        scope: Scope<'_>,
        on: Option<Slot>,
        closing: Option<Option<Slot>>,
    ) {
        let (user, started_us) = (self.user.clone(), self.now_us());
        let drain_us = user.worker.shared.plan.drain_us;
        let (mut progress_us, mut answered_us, mut missed, mut has_waited_for_news) =
            (started_us, started_us, None, false);
        loop {
            let now_us = self.now_us();
            let is_uncounted =
                closing.is_some_and(|on| user.any_watcher(on, |watcher, _| watcher.is_leaving()));
            let missing =
                user.audit(|member, _, _| member.missing(scope)).filter(|_| !is_uncounted);
            let is_behind =
                closing.is_some_and(|on| user.any_watcher(on, |it, auditor| it.is_behind(auditor)));
            let is_answer_due =
                closing.is_some_and(|on| user.connections(on).iter().any(|it| it.is_answer_due()));
            has_waited_for_news |= missing.is_none();
            if missing == Some(0) && !is_behind && !is_answer_due {
                break;
            }
            if missing.is_none() || std::mem::replace(&mut missed, missing) != missing {
                progress_us = now_us;
            }
            let progress_us =
                if is_behind { progress_us.max(user.last_count_us()) } else { progress_us };
            let is_in_vain = user.has_lost(on)
                || now_us >= progress_us + drain_us
                || now_us >= started_us + drain_us * MAX_DRAINS;
            if missing.is_some() && is_in_vain {
                (self.due_us, self.free_us) = (now_us, now_us);
                return;
            }
            user.worker.timer.sleep_until(now_us + OWED_POLL_US).await;
            (self.due_us, self.free_us) = (self.now_us(), self.now_us());
            if is_answer_due {
                answered_us = self.now_us();
            }
        }
        if has_waited_for_news {
            // The server had done its part by then, and the rest was our wait for other machines.
            let delivered_us = user.audit(|member, _, _| member.last_delivery_us());
            let ours_us = self
                .now_us()
                .saturating_sub(answered_us.max(delivered_us).max(user.last_count_us()));
            self.excused_at_us = self.now_us();
            self.excused_us += ours_us;
            self.pace.own_us += ours_us;
        }
    }
}
