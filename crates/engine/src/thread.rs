//! The main loop of one thread: it starts its share of the users and reports what they measure.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tokio::sync::Semaphore;
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::{coop, spawn_local};

use super::context::ThreadContext;
use super::flow::Flow;
use super::part::Part;
use super::schedule;
use super::shared::Shared;
use super::slice::{SLICE_US, Slice};
use super::user::User;
use chatstorm_scenario::plan::{Group, Start};

/// The thread wakes at this interval and records how late it is. That shows the lag of a thread
/// whose users only listen.
const TICK_US: u64 = 25_000;
/// How often the audit checks on users that may be disconnected or offline.
const ABSENCE_CHECK_US: u64 = 2 * SLICE_US;
/// How many users of a group with no `ramp` connect at a time, over all threads.
const MAX_CONNECTING: usize = 200;
/// How long connections get to close cleanly when the run is over.
const CLOSING_US: u64 = 1_000_000;

pub(crate) struct Thread {
    index: usize,
    /// Which of the run's users this thread runs.
    part: Part,
    context: Rc<ThreadContext>,
    /// The users that have started and have not left, by id.
    users: RefCell<FxHashMap<u32, Rc<User>>>,
}

impl Thread {
    pub(crate) fn new(index: usize, shared: Arc<Shared>) -> io::Result<Self> {
        let part = shared.part.divided(index, shared.config.threads);
        let context = Rc::new(ThreadContext::new(index, part, shared)?);
        Ok(Self { index, part, context, users: RefCell::default() })
    }

    pub(crate) async fn run(self: Rc<Self>, slices: &UnboundedSender<Slice>) {
        let context = self.context.clone();
        spawn_local(async move { context.timer().drive().await });
        let context = self.context.clone();
        spawn_local(async move { context.event_loop.read_sockets().await });
        for group in &self.context.shared.plan.groups {
            spawn_local(self.clone().launch(group.clone()));
        }
        self.tick_until_stopped(slices).await;
        self.finish(slices).await;
    }

    async fn tick_until_stopped(&self, slices: &UnboundedSender<Slice>) {
        let (context, plan, mut tick_us) = (&self.context, &self.context.shared.plan, 0);
        let has_absences = plan.reconnects() || plan.goes_offline();
        while context.shared.ending().is_none() {
            context.timer().sleep_until(tick_us + TICK_US).await;
            let (before_us, now_us) = (tick_us, context.clock.now_us());
            while tick_us + TICK_US <= now_us {
                tick_us += TICK_US;
                context.recorder.borrow_mut().tick_lag.record(now_us - tick_us, 1);
            }
            self.forget_departed();
            self.read_news();
            if has_absences && tick_us / ABSENCE_CHECK_US > before_us / ABSENCE_CHECK_US {
                self.users.borrow().values().for_each(|user| {
                    user.audit(|member, auditor, now_us| member.look(auditor, now_us))
                });
            }
            if tick_us / SLICE_US > before_us / SLICE_US {
                context.network.http.expire();
                let _ = slices.send(self.slice(now_us));
            }
        }
    }

    /// Sends the last slice, and then closes the connections that are still open.
    async fn finish(&self, slices: &UnboundedSender<Slice>) {
        let (context, clock) = (&self.context, self.context.clock);
        self.read_news();
        let (users, now_us) = (self.users.take(), clock.now_us());
        users.values().for_each(|user| user.settle(now_us));
        let mut last = self.slice(now_us);
        last.figures.counts.generator.lag.push(context.recorder.borrow().lag());
        let _ = slices.send(last);

        users.values().for_each(|user| _ = user.close_connections(None));
        let deadline_us = clock.now_us() + CLOSING_US;
        while context.event_loop.has_open_connections() && clock.now_us() < deadline_us {
            context.timer().sleep_until(clock.now_us() + 2000).await;
        }
    }

    fn forget_departed(&self) {
        for id in self.context.activity.take_departed() {
            self.users.borrow_mut().remove(&id);
        }
    }

    /// Judges the arrivals that were waiting for news from other machines.
    fn read_news(&self) {
        let now_us = self.context.clock.now_us();
        let waiting = self.context.recorder.borrow_mut().audit.read_news(now_us);
        waiting
            .iter()
            .filter_map(|id| self.users.borrow().get(id).cloned())
            .for_each(|user| user.catch_up());
    }

    fn slice(&self, at_us: u64) -> Slice {
        let (context, shared) = (&self.context, &self.context.shared);
        let mut status = context.activity.end_slice(at_us);
        status.origin_us = shared.origin_us();
        status.is_behind = shared.is_draining().then_some(false);
        for user in self.users.borrow().values().take_while(|_| shared.is_draining()) {
            // A user that is reconnecting gets the length of one drain to do so, from its drop.
            let since_us = user.awaited_since_us();
            status.busy_us = status.busy_us.max(since_us.unwrap_or(0));
            status.is_behind =
                status.is_behind.map(|it| it || since_us.is_some() || user.is_behind());
        }
        let mut recorder = context.recorder.borrow_mut();
        recorder.counts.traffic.sockets = context.network.dialer.take_opened();
        let mut slice = recorder.take(&shared.plan, self.index, status);
        slice.figures.secrets = context.saved_values.take_new();
        slice.figures.shown = context.saved_values.take_shown();
        slice
    }

    /// Starts this thread's users of a group, each when it is due.
    async fn launch(self: Rc<Self>, group: Arc<Group>) {
        let (context, shared) = (&self.context, &self.context.shared);
        let (first, step) = (self.part.first_of(&group), self.part.count as usize);
        let permits = Arc::new(Semaphore::new(MAX_CONNECTING.div_ceil(step)));
        let has_setup = group.setup_steps > 0;
        let start_us = if has_setup { 0 } else { context.started_us().await };
        if shared.plan.starts_after_setup() {
            context.timer().sleep_until(start_us).await;
        }
        let starts = (0..).zip(schedule::starts_us(&group, shared.config.seed));
        for (index, after_us) in starts.skip(first as usize).step_by(step) {
            let (due_us, permit) = match group.start {
                Start::Spread(_) if !has_setup => (start_us + after_us, None),
                _ => {
                    let permit = permits.clone().acquire_owned().await.ok();
                    (context.clock.now_us(), permit)
                }
            };
            context.timer().sleep_until(due_us).await;
            coop::consume_budget().await;
            if shared.ending().is_some() {
                return;
            }
            let user = User::start(context.clone(), group.clone(), index, Flow::start_recovery);
            self.users.borrow_mut().insert(user.id, user.clone());
            let after_setup = has_setup.then(|| (after_us, permits.clone()));
            spawn_local(Flow::main(user, due_us, permit, after_setup));
        }
        // This thread may have no user that waits for the start, and must still learn of it.
        context.started_us().await;
    }
}
