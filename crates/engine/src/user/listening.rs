//! What a user tells the audit of itself: where it listens, and when it cannot receive.

use super::arrivals::Listening;
use super::filter::Filters;
use super::{Filter, User};
use chatstorm_audit::{Asking, Auditor, Interruption, Member, Rules, Scope, Standing};
use chatstorm_scenario::step::Slot;

impl Listening {
    pub(crate) fn new(auditor: &Auditor, user: u32) -> Self {
        Self {
            member: Member::new(auditor, user),
            filters: Filters::default(),
            listens_without_stamps: false,
        }
    }
}

impl User {
    /// Calls `act` with the user's audit state, the thread's auditor, and the present time.
    pub(crate) fn audit<T>(&self, act: impl FnOnce(&mut Member, &mut Auditor, u64) -> T) -> T {
        let (listening, recorder) =
            (&mut *self.listening.borrow_mut(), &mut *self.thread.recorder.borrow_mut());
        act(&mut listening.member, &mut recorder.audit, self.thread.clock.now_us())
    }

    pub(crate) fn listen(
        &self,
        channels: &[String],
        on: Option<Slot>,
        filter: Filter,
        rules: Rules,
        asking: Option<Asking>,
    ) {
        let Listening { member, filters, listens_without_stamps } =
            &mut *self.listening.borrow_mut();
        let (auditor, now_us) =
            (&mut self.thread.recorder.borrow_mut().audit, self.thread.clock.now_us());
        *listens_without_stamps = self.thread.shared.plan.kinds.is_empty();
        // A reaction that only listens relies on another of the user's flows having asked to join.
        let asking = asking.or(member.latest_asking());
        member.reserve(auditor, channels.len());
        for channel in channels {
            member.listen(
                auditor,
                (channel, on),
                (rules, asking),
                |earlier| filters.add(earlier, &filter),
                now_us,
            );
        }
    }

    pub(crate) fn stop_listening_without_stamps(&self) {
        self.listening.borrow_mut().listens_without_stamps = false;
    }

    /// Whether the user listens on a channel or watches a counter.
    pub(crate) fn is_listening(&self) -> bool {
        let listening = self.listening.borrow();
        listening.listens_without_stamps || listening.member.is_listening() || self.is_watching()
    }

    /// Tells the audit that one connection, or with None the whole user, cannot receive for now.
    /// Returns the present time.
    pub(crate) fn interrupt(&self, on: Option<Slot>, by: Interruption) -> u64 {
        if by != Interruption::Dropped {
            self.each_watcher(on, |watcher, auditor, now_us| watcher.interrupt(auditor, now_us));
        }
        self.audit(|member, auditor, now_us| {
            member.interrupt(auditor, on.map_or(Scope::All, Scope::ServedBy), by, now_us);
            if by != Interruption::Dropped {
                self.thread.shared.audit.begin_absence(now_us);
            }
            now_us
        })
    }

    pub(crate) fn resume(&self, on: Option<Slot>, from: Interruption) {
        if from != Interruption::Dropped {
            self.each_watcher(on, |watcher, auditor, now_us| watcher.resume(auditor, from, now_us));
        }
        self.audit(|member, auditor, now_us| {
            member.resume(auditor, on.map_or(Scope::All, Scope::ServedBy), from, now_us)
        });
    }

    pub(crate) fn standing(&self, channel: &str, on: Option<Slot>) -> Option<Standing> {
        self.audit(|member, auditor, _| member.standing(auditor, (channel, on)))
    }

    /// Judges the arrivals that were waiting for news from other machines.
    pub(crate) fn catch_up(&self) {
        self.audit(|member, auditor, _| member.catch_up(auditor));
        self.each_watcher(None, |watcher, auditor, _| watcher.catch_up(auditor));
        self.finish_replaced_watchers();
    }

    pub(crate) fn is_waiting_for_news(&self) -> bool {
        self.listening.borrow().member.is_waiting_for_news()
            || self.any_watcher(None, |watcher, _| watcher.is_waiting_for_news())
    }

    /// Whether the user waits for something that the machine's audit does not know of.
    pub(crate) fn is_behind(&self) -> bool {
        self.listening.borrow().member.awaits_live_copies()
            || self.any_watcher(None, |watcher, auditor| watcher.is_behind(auditor))
    }
}
