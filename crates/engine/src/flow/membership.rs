//! Joining and leaving: `listen`, `unlisten` and `disconnect`, and the steps around them that ask
//! the server to do so.

use super::joining::Run;
use super::{Flow, Outcome, Role};
use crate::ending::MAX_DRAINS;
use crate::user::Filter;
use chatstorm_audit::{Rules, Scope, Standing, Stream};
use chatstorm_scenario::step::{History, Listen, Slot, Step};
use chatstorm_scenario::template::Setting;

/// How often a user that is leaving looks at what it is still owed.
const OWED_POLL_US: u64 = 10_000;

impl Flow {
    /// Tells the audit what the step that is about to start means for joining and leaving.
    pub(super) fn follow_run(&mut self, step: &Step) {
        if self.joining.before_step(&self.user, step) == Run::Broken {
            self.finish_leaving();
        }
    }

    pub(super) fn break_run(&mut self) {
        self.joining.end_run();
        self.finish_leaving();
    }

    /// Tells the audit that this flow has finished asking the server to leave the channels of its
    /// last `unlisten`.
    pub(super) fn finish_leaving(&mut self) {
        for (streams, on) in self.rare.iter_mut().flat_map(|rare| std::mem::take(&mut rare.leaving))
        {
            self.user.audit(|member, _, now_us| {
                member.server_was_told(Scope::Streams(&streams, on), now_us)
            });
        }
    }

    /// The channels that a step names, or else its `topic`.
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
        let mut channels = self.channels(&listen.channels, topic)?;
        if self.rare.as_ref().is_some_and(|rare| rare.attempt.only_restores) {
            channels.retain(|it| self.user.standing(it, listen.on) != Some(Standing::Leaving));
        }
        self.user.listen(&channels, listen.on, filter, rules, self.joining.asking);
        Ok(())
    }

    /// Messages sent before this step are still owed, so it waits for them before the next steps
    /// tell the server.
    pub(super) async fn unlisten(&mut self, channels: &[String], on: Option<Slot>) {
        let streams: Vec<Stream> = self
            .user
            .audit(|_, auditor, _| channels.iter().flat_map(|it| auditor.streams(it)).collect());
        self.leave(Scope::Streams(&streams, on), on, None).await;
        self.rare().leaving.push((streams, on));
    }

    pub(super) async fn disconnect(&mut self, on: Option<Slot>) {
        self.until_online(on).await;
        let is_held = |slot: &Slot| Some(*slot) != on && self.user.holds(*slot);
        let others: Vec<Slot> =
            (0..self.user.group.connections).map(|it| it as Slot).filter(is_held).collect();
        // Closing the last connection ends everything that came by any.
        let closing = on.filter(|_| !others.is_empty());
        let scope =
            closing.map_or(Scope::All, |closing| Scope::OnlyServedBy { closing, others: &others });
        if closing.is_none() {
            self.user.stop_listening_without_stamps();
        }
        self.user.stop_watching(closing);
        self.leave(scope, closing, Some(closing)).await;
        self.until_online(on).await;
        self.recovered().await;
        self.user.close_feeds(on);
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

    /// Ends memberships, and waits for the messages that they are owed. `closing` is None if no
    /// connection is about to close, and `Some(None)` if all are.
    async fn leave(&mut self, scope: Scope<'_>, on: Option<Slot>, closing: Option<Option<Slot>>) {
        self.user.audit(|member, auditor, now_us| {
            member.leave(auditor, scope, closing.is_some(), now_us)
        });
        self.wait_for_what_is_owed(scope, on, closing).await;
        self.user.audit(|member, auditor, _| member.stop_waiting(auditor, scope));
    }

    /// Waits for owed messages with the same limits as the drain, for as long as any can still come
    /// by `on`. A connection that is `closing` also waits for its counters, and for refusals that
    /// closing would hide.
    pub(super) async fn wait_for_what_is_owed(
        &mut self,
        scope: Scope<'_>,
        on: Option<Slot>,
        closing: Option<Option<Slot>>,
    ) {
        let (user, started_us) = (self.user.clone(), self.now_us());
        let drain_us = user.thread.shared.plan.drain_us;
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
            // A user that is offline or not reading has had no chance to get anything.
            let progress_us = progress_us.max(user.absent_until_us().min(now_us));
            let is_in_vain = user.has_lost(on)
                || now_us >= progress_us + drain_us
                || now_us >= started_us + drain_us * MAX_DRAINS;
            if missing.is_some() && is_in_vain {
                (self.due_us, self.free_us) = (now_us, now_us);
                return;
            }
            user.thread.timer().sleep_until(now_us + OWED_POLL_US).await;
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
