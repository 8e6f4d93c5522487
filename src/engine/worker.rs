//! One thread: it starts its share of the users, keeps time for them, and reports.

use std::cell::{Cell, RefCell};
use std::io;
use std::ops::Range;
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
use super::slice::{Recorder, Slice, Standing};
use super::spread::{Hearing, Part};
use super::timer::Timer;
use super::trace::Tracer;
use super::user::User;
use super::{Clock, schedule};
use crate::measure::{Stamp, StreamId};
use crate::result::Timeline;
use crate::scenario::plan::{Group, Start};
use crate::scenario::step::Place;
use crate::transport::{Address, Dialer, http};

/// The fixed tick that shows the lag of a worker that only listens.
const TICK_US: u64 = 25_000;
pub const SLICE_US: u64 = Timeline::FIRST_INTERVAL_US;
/// How often each user's outage is looked at.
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
    /// In a run across machines.
    pub hearing: Option<Box<Hearing>>,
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
    channels: RefCell<FxHashMap<Box<str>, Range<StreamId>>>,
    /// Users yet to finish their steps, and probes still polling.
    unfinished: Cell<u64>,
    steps_ended_us: Cell<u64>,
    issued_ids: Cell<u64>,
    secrets: RefCell<IndexSet<Box<str>>>,
    secrets_told: Cell<usize>,
}

impl Worker {
    pub fn new(index: usize, shared: Arc<Shared>) -> io::Result<Self> {
        let (plan, part) = (&shared.plan, shared.part().divided(index, shared.setup.threads));
        Ok(Self {
            index,
            part,
            hearing: shared.spread.as_ref().map(|_| Box::new(Hearing::new(shared.clone(), index))),
            clock: shared.clock,
            timer: Timer::new(shared.clock)?,
            poller: Poller::new()?,
            tracer: shared.tracer.clone(),
            recorder: RefCell::new(Recorder::new(plan)),
            read_buffer: RefCell::new(vec![0; READ_BUFFER_BYTES].into()),
            dialer: Dialer::new(plan.network.clone()),
            http: http::Pool::default(),
            addresses: vec![RefCell::default(); plan.more_targets.len() + 1],
            path_is_namespace: RefCell::default(),
            users: RefCell::default(),
            present: Cell::default(),
            open_connections: Cell::new(0),
            probes_checked: RefCell::new(vec![false; plan.probes.len()]),
            channels: RefCell::default(),
            unfinished: Cell::new(part.users(plan)),
            steps_ended_us: Cell::new(0),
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

        let mut tick_us = 0;
        while self.shared.ending().is_none() {
            self.timer.sleep_until(tick_us + TICK_US).await;
            let (before_us, now_us) = (tick_us, self.clock.now_us());
            while tick_us + TICK_US <= now_us {
                tick_us += TICK_US;
                self.recorder.borrow_mut().tick_lag.record(now_us - tick_us, 1);
            }
            self.hear();
            if self.shared.plan.reconnects() && tick_us / LOOK_US > before_us / LOOK_US {
                self.users.borrow().values().for_each(|user| user.look_for_outage(now_us));
            }
            if tick_us / SLICE_US > before_us / SLICE_US {
                self.http.expire();
                let _ = slices.send(self.slice(now_us));
            }
        }

        self.hear();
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
    fn hear(&self) {
        let Some(judged) = self.hearing.as_ref().and_then(|hearing| hearing.hear()) else { return };
        let users = self.users.borrow();
        judged.into_iter().for_each(|judged| users[&judged.user].record_judged(judged));
        if !self.shared.tallies.is_empty() {
            users.values().for_each(|user| user.catch_up_on_counters());
        }
    }

    /// Whether a sample that ended then would count as after the warmup, were it recorded now.
    pub fn is_left_from_warmup(&self, at_us: u64) -> bool {
        (at_us + 1..=self.clock.now_us()).contains(&self.shared.plan.warmup_us)
    }

    /// Waits until all that other machines have sent so far has been heard of.
    pub async fn caught_up(&self) {
        let now_us = self.clock.now_us();
        while self.hearing.as_ref().is_some_and(|hearing| hearing.heard_us() <= now_us) {
            self.timer.sleep_until(self.clock.now_us() + SLICE_US).await;
        }
    }

    /// Calls `each` with every stamp in `bytes`.
    #[inline]
    pub fn find_stamps(&self, bytes: &[u8], mut each: impl FnMut(Stamp)) {
        self.shared.stamper.find(bytes, |stamp| match &self.hearing {
            None => each(stamp.on(stamp.stream as StreamId)),
            Some(hearing) => each(hearing.translate(&stamp)),
        });
    }

    fn slice(&self, at_us: u64) -> Slice {
        let (present, most) = self.present.get();
        self.present.set((present, present));
        let is_behind = || {
            (!self.shared.tallies.is_empty() || self.shared.plan.reconnects())
                && self
                    .users
                    .borrow()
                    .values()
                    .any(|user| user.is_behind(None) || user.is_recovering.get())
        };
        let standing = Standing {
            at_us,
            heard_us: self.hearing.as_ref().map_or(at_us, |hearing| hearing.heard_us()),
            users: most,
            steps_ended_us: (self.unfinished.get() == 0).then(|| self.steps_ended_us.get()),
            is_behind: self.shared.is_draining().then(is_behind),
            ..Standing::default()
        };
        let mut recorder = self.recorder.borrow_mut();
        recorder.part.traffic.sockets = self.dialer.take_opened();
        let mut slice = recorder.take(&self.shared.plan, self.index, standing);
        let secrets = self.secrets.borrow();
        let new = &secrets[self.secrets_told.replace(secrets.len())..];
        slice.figures.secrets = new.iter().map(|secret| secret.to_string()).collect();
        self.hearing.iter().for_each(|it| slice.foreign = it.listeners().take_notes());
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

    /// Unique in the run.
    pub fn new_id(&self) -> u64 {
        self.issued_ids.replace(self.issued_ids.get() + 1) * u64::from(self.part.count)
            + u64::from(self.part.index)
    }

    /// A channel's streams, one for each kind of stamp.
    pub fn streams(&self, channel: &str) -> Range<StreamId> {
        let mut channels = self.channels.borrow_mut();
        match channels.get(channel) {
            Some(streams) => streams.clone(),
            None => channels
                .entry(channel.into())
                .or_insert(self.shared.ledger.streams(channel))
                .clone(),
        }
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
