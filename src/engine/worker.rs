//! One thread: it starts its share of the users, keeps time for them, and reports.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use tokio::sync::Semaphore;
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::{coop, spawn_local};

use super::connection::Poller;
use super::flow::Flow;
use super::shared::Shared;
use super::slice::{Recorder, Slice, Status};
use super::timer::Timer;
use super::trace::Tracer;
use super::user::User;
use super::{Clock, Part, schedule};
use crate::audit::Auditor;
use crate::result::Timeline;
use crate::scenario::plan::{Group, Start};
use crate::scenario::step::Place;
use crate::transport::{Address, Dialer, http};

/// The fixed tick that shows the lag of a worker that only listens.
const TICK_US: u64 = 25_000;
pub const SLICE_US: u64 = Timeline::FIRST_INTERVAL_US;
/// How often the audit looks at users that may be away.
const LOOK_US: u64 = 2 * SLICE_US;
/// How many users of a group with no `ramp` connect at a time, over all workers.
const GENTLE_PLACES: usize = 200;
const READ_BUFFER_BYTES: usize = 128 << 10;
/// How long connections get to close politely when the run is over.
const FAREWELL_US: u64 = 1_000_000;
const MAX_SECRETS: usize = 1 << 16;

pub struct Worker {
    index: usize,
    /// Which of the run's users are its own.
    part: Part,
    pub shared: Arc<Shared>,
    pub clock: Clock,
    pub timer: Timer,
    pub poller: Poller,
    pub tracer: Option<Tracer>,
    pub recorder: RefCell<Recorder>,
    /// Every connection reads into this, so that an idle one holds no buffer.
    pub read_buffer: RefCell<Box<[u8]>>,
    pub dialer: Dialer,
    pub http: http::Pool,
    /// For each target, those of steps whose URL never changes.
    pub addresses: Vec<RefCell<FxHashMap<String, Rc<Address>>>>,
    /// For each `connect` whose path could be read as a namespace, whether it has proved to be one.
    pub path_is_namespace: RefCell<FxHashMap<Place, bool>>,
    pub users: RefCell<FxHashMap<u32, Rc<User>>>,
    /// Users that are running or connected, now and at most during this slice.
    pub present: Cell<(u64, u64)>,
    pub open_connections: Cell<u64>,
    /// Whether each probe has been checked for replies that only repeat the question.
    pub probes_checked: RefCell<Vec<bool>>,
    /// Users yet to finish their steps, and probes still polling.
    unfinished: Cell<u64>,
    steps_ended_us: Cell<u64>,
    /// How many [`Hold`]s there are, and when the last one ended.
    holds: Cell<(u64, u64)>,
    issued_ids: Cell<u64>,
    secrets: RefCell<IndexSet<Box<str>>>,
    secrets_told: Cell<usize>,
}

/// While there is one, the drain goes on, up to its limit.
pub struct Hold(Rc<Worker>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.holds.update(|(count, _)| (count - 1, self.0.clock.now_us()));
    }
}

impl Worker {
    pub fn new(index: usize, shared: Arc<Shared>) -> io::Result<Self> {
        let (plan, part) = (&shared.plan, shared.part.divided(index, shared.setup.threads));
        Ok(Self {
            index,
            part,
            clock: shared.clock,
            timer: Timer::new(shared.clock)?,
            poller: Poller::new()?,
            tracer: shared.tracer.clone(),
            recorder: RefCell::new(Recorder::new(plan, Auditor::new(shared.audit.clone(), index))),
            read_buffer: RefCell::new(vec![0; READ_BUFFER_BYTES].into()),
            dialer: Dialer::new(plan.network.clone()),
            http: http::Pool::default(),
            addresses: vec![RefCell::default(); plan.more_targets.len() + 1],
            path_is_namespace: RefCell::default(),
            users: RefCell::default(),
            present: Cell::default(),
            open_connections: Cell::new(0),
            probes_checked: RefCell::new(vec![false; plan.probes.len()]),
            unfinished: Cell::new(part.users(plan)),
            steps_ended_us: Cell::new(0),
            holds: Cell::default(),
            issued_ids: Cell::new(0),
            secrets: RefCell::default(),
            secrets_told: Cell::new(0),
            shared,
        })
    }

    pub async fn work(self: Rc<Self>, slices: &UnboundedSender<Slice>) {
        let worker = self.clone();
        spawn_local(async move { worker.timer.drive().await });
        let worker = self.clone();
        spawn_local(async move { worker.poller.drive().await });
        for group in &self.shared.plan.groups {
            spawn_local(self.clone().launch(group.clone()));
        }

        let (plan, mut tick_us) = (&self.shared.plan, 0);
        let has_absences = plan.reconnects() || plan.goes_offline();
        while self.shared.ending().is_none() {
            self.timer.sleep_until(tick_us + TICK_US).await;
            let (before_us, now_us) = (tick_us, self.clock.now_us());
            while tick_us + TICK_US <= now_us {
                tick_us += TICK_US;
                self.recorder.borrow_mut().tick_lag.record(now_us - tick_us, 1);
            }
            self.read_news();
            if has_absences && tick_us / LOOK_US > before_us / LOOK_US {
                self.users.borrow().values().for_each(|user| {
                    user.audit(|member, auditor, now_us| member.look(auditor, now_us))
                });
            }
            if tick_us / SLICE_US > before_us / SLICE_US {
                self.http.expire();
                let _ = slices.send(self.slice(now_us));
            }
        }

        self.read_news();
        let (users, now_us) = (self.users.take(), self.clock.now_us());
        users.values().for_each(|user| user.settle(now_us));
        let mut last = self.slice(now_us);
        last.figures.part.generator.lag.push(self.recorder.borrow().lag());
        let _ = slices.send(last);

        users.values().for_each(|user| _ = user.close_connections(None));
        let deadline_us = self.clock.now_us() + FAREWELL_US;
        while self.open_connections.get() > 0 && self.clock.now_us() < deadline_us {
            self.timer.sleep_until(self.clock.now_us() + 2000).await;
        }
    }

    /// Judges what has waited for news from other machines.
    fn read_news(&self) {
        let waiting = self.recorder.borrow_mut().audit.read_news(self.clock.now_us());
        waiting
            .iter()
            .filter_map(|id| self.users.borrow().get(id).cloned())
            .for_each(|user| user.catch_up());
    }

    fn slice(&self, at_us: u64) -> Slice {
        let (present, most) = self.present.get();
        self.present.set((present, present));
        let (holds, released_us) = self.holds.get();
        let mut status = Status {
            at_us,
            users: most,
            steps_ended_us: (self.unfinished.get() == 0).then(|| self.steps_ended_us.get()),
            busy_us: if holds > 0 { at_us } else { released_us },
            is_behind: self.shared.is_draining().then_some(false),
            ..Status::default()
        };
        for user in self.users.borrow().values().take_while(|_| self.shared.is_draining()) {
            // A user that is reconnecting gets one drain for that, from its drop.
            let since_us = user.awaited_since_us();
            status.busy_us = status.busy_us.max(since_us.unwrap_or(0));
            status.is_behind =
                status.is_behind.map(|it| it || since_us.is_some() || user.is_behind());
        }
        let mut recorder = self.recorder.borrow_mut();
        recorder.part.traffic.sockets = self.dialer.take_opened();
        let mut slice = recorder.take(&self.shared.plan, self.index, status);
        let secrets = self.secrets.borrow();
        let new = &secrets[self.secrets_told.replace(secrets.len())..];
        slice.figures.secrets = new.iter().map(|secret| secret.to_string()).collect();
        slice
    }

    /// Starts this worker's users of a group.
    async fn launch(self: Rc<Self>, group: Arc<Group>) {
        let (first, step) = (self.part.first_of(&group), self.part.count as usize);
        let places = Arc::new(Semaphore::new(GENTLE_PLACES.div_ceil(step)));
        let start_us = self.shared.started_us();
        let starts = (0..).zip(schedule::starts_us(&group, self.shared.setup.seed));
        for (index, after_us) in starts.skip(first as usize).step_by(step) {
            let (due_us, place) = match group.start {
                Start::Spread(_) => (start_us + after_us, None),
                Start::Gentle => {
                    let place = places.clone().acquire_owned().await.ok();
                    (self.clock.now_us(), place)
                }
            };
            self.timer.sleep_until(due_us).await;
            coop::consume_budget().await;
            if self.shared.ending().is_some() {
                return;
            }
            let user = User::start(self.clone(), group.clone(), index);
            spawn_local(Flow::main(user, due_us, place));
        }
    }

    /// Keeps the run open until a matching [`Self::finish_one`].
    pub fn begin_one(&self) {
        self.unfinished.update(|count| count + 1);
    }

    pub fn finish_one(&self) {
        self.unfinished.update(|count| count - 1);
        self.steps_ended_us.set(self.clock.now_us());
    }

    pub fn hold_run(self: &Rc<Self>) -> Hold {
        self.holds.update(|(count, released_us)| (count + 1, released_us));
        Hold(self.clone())
    }

    /// Unique in the run.
    pub fn new_id(&self) -> u64 {
        self.issued_ids.replace(self.issued_ids.get() + 1) * u64::from(self.part.count)
            + u64::from(self.part.index)
    }

    /// One user's saved value may turn up in another's example, or in its own after it has a new
    /// one. Examples are first cases, so the first values are the ones to keep.
    pub fn remember_saved(&self, is_secret: bool, texts: impl FnOnce() -> Vec<String>) {
        let mut secrets = self.secrets.borrow_mut();
        if secrets.len() < if is_secret { MAX_SECRETS } else { MAX_SECRETS / 8 } {
            secrets.extend(texts().into_iter().map(Box::from));
        }
    }
}
