//! One user: its values, its connections, and whether it still has a part in the run.

mod absence;
mod arrivals;
mod filter;
mod inbox;
mod listening;
mod network;
mod react;
mod refusals;
mod tracing;
mod unmatched;
mod updates;
mod values;
mod watch;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use cookie_store::CookieStore;
use minijinja::Value;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use smallvec::SmallVec;

use self::absence::Absence;
pub(crate) use self::absence::{Feed, Join, OfflinePeriod};
use self::arrivals::Listening;
pub(crate) use self::arrivals::Route;
pub(crate) use self::filter::Filter;
pub(crate) use self::inbox::FrameQuery;
use self::inbox::Inbox;
pub(crate) use self::react::Reaction;
use self::refusals::Refusals;
pub(crate) use self::watch::WatchSettings;
use self::watch::Watching;
use super::connection::Connection;
use super::context::ThreadContext;
use super::slice::SLICE_US;
use super::trace::Event;
use chatstorm_audit::{Asking, Interruption};
use chatstorm_core::failure::Failure;
use chatstorm_core::result::ErrorKind;
use chatstorm_frame::Frame;
use chatstorm_protocol::Memory;
use chatstorm_scenario::plan::Group;
use chatstorm_scenario::step::{Place, Slot};
use chatstorm_transport::http;

/// The state of one slot. A user has a slot for each connection that its steps name.
#[derive(Clone, Default)]
pub(crate) enum SlotState {
    /// Never opened, or about to be opened again.
    #[default]
    Empty,
    /// The user's steps closed the connection, so reconnecting does not reopen it.
    Closed,
    Connected(Rc<Connection>),
    /// The connection dropped for good. That counted as one error, unless `may_close` allowed it.
    Lost,
}

/// State that most users never need, so it is allocated on first use.
#[derive(Default)]
pub(crate) struct Extras {
    pub cookies: RefCell<CookieStore>,
    /// The latest cookie values that the server has replaced. They are still masked.
    pub former_cookies: RefCell<Vec<String>>,
    pub http: http::Pool,
    /// What the protocol of each dropped connection left for its replacement.
    pub memories: RefCell<BTreeMap<Slot, Memory>>,
    absence: Absence,
    /// The values that actions have saved under a device, by the device and the value's slot.
    device_values: RefCell<BTreeMap<(Slot, usize), Value>>,
    /// The last run of server-facing steps in the main flow. A `react` or a `background` may still
    /// follow it with `listen`.
    pub last_asking: Cell<Option<Asking>>,
}

/// Starts to reconnect a user, given the connection that dropped and the cause.
pub(crate) type StartRecovery = fn(Rc<User>, Rc<Connection>, Failure);

pub(crate) struct User {
    pub thread: Rc<ThreadContext>,
    pub group: Arc<Group>,
    pub id: u32,
    pub random: RefCell<Xoshiro256PlusPlus>,
    pub listening: RefCell<Listening>,
    pub inbox: RefCell<Inbox>,
    /// How many of its top-level steps have started.
    pub steps_started: Cell<u32>,
    /// How many flows keep the user in the run: the main one, and those beside it.
    pub flows: Cell<u32>,
    pub is_recovering: Cell<bool>,
    /// The user is done, and any flow that remains ends at its next step.
    pub has_left: Cell<bool>,
    is_present: Cell<bool>,
    /// Whether its final figures have been recorded.
    is_settled: Cell<bool>,
    start_recovery: StartRecovery,
    saved: RefCell<Box<[Option<Value>]>>,
    slots: RefCell<SmallVec<[SlotState; 1]>>,
    watching: RefCell<Vec<Watching>>,
    reactions: RefCell<Box<[Rc<Reaction>]>>,
    refusals: RefCell<Box<[Refusals]>>,
    extras: OnceCell<Box<Extras>>,
}

impl User {
    pub(crate) fn start(
        thread: Rc<ThreadContext>,
        group: Arc<Group>,
        index: u64,
        start_recovery: StartRecovery,
    ) -> Rc<Self> {
        let id = (group.first_id + index) as u32;
        let seed = thread.shared.config.seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ u64::from(id);
        let listening = Listening::new(&thread.recorder.borrow().audit, id);
        let user = Rc::new(Self {
            id,
            random: RefCell::new(Xoshiro256PlusPlus::seed_from_u64(seed)),
            listening: RefCell::new(listening),
            inbox: RefCell::default(),
            steps_started: Cell::new(0),
            flows: Cell::new(1),
            is_recovering: Cell::new(false),
            has_left: Cell::new(false),
            is_present: Cell::new(false),
            is_settled: Cell::new(false),
            start_recovery,
            saved: RefCell::new(group.saved.iter().map(|saved| saved.initial.clone()).collect()),
            slots: RefCell::new(smallvec::smallvec![SlotState::Empty; group.connections as usize]),
            watching: RefCell::default(),
            reactions: RefCell::default(),
            refusals: RefCell::default(),
            extras: OnceCell::new(),
            group,
            thread,
        });

        user.thread.recorder.borrow_mut().counts.users += 1;
        user.update_presence();
        user
    }

    pub(crate) fn index(&self) -> u64 {
        u64::from(self.id) - self.group.first_id
    }

    pub(crate) fn extras(&self) -> &Extras {
        self.extras.get_or_init(Box::default)
    }

    pub(crate) fn extras_if_any(&self) -> Option<&Extras> {
        self.extras.get().map(|extras| &**extras)
    }

    /// The hot path: one incoming frame, from a connection or an audited reply.
    #[inline]
    pub(crate) fn receive(&self, frame: &Frame, route: Route) {
        let Route { from, at_us, .. } = route;
        self.trace(|| Event::Received(frame));
        let recorder = &mut *self.thread.recorder.borrow_mut();
        recorder.counts.traffic.frames_in += 1;
        recorder.counts.traffic.bytes_in += route.new_bytes(frame);
        if !self.thread.shared.plan.kinds.is_empty() {
            self.audit_frame(frame, route, recorder);
        }
        if self.group.has_refusals && !route.is_reply {
            frame.each_message(|frame| self.look_for_refusal(frame, from, at_us, recorder));
        }
        if self.group.looks_into_frames {
            frame.each_message(|frame| {
                self.watch_frame(frame, from, at_us, &mut recorder.audit);
                self.react_to_frame(frame, from, at_us, recorder);
                self.inbox.borrow_mut().offer(
                    frame,
                    from,
                    at_us,
                    &self.group.wants,
                    self.wanting_from(),
                );
            });
        }
    }

    /// How many steps count as started when deciding which frames to keep. While the user
    /// reconnects that is none, because it will repeat its first steps.
    pub(crate) fn wanting_from(&self) -> u32 {
        if self.is_recovering.get() { 0 } else { self.steps_started.get() }
    }

    pub(crate) fn error(&self, place: &Place, failure: &Failure) {
        self.trace(|| Event::Failed { place, failure });
        self.thread.recorder.borrow_mut().error(place, failure, |message| self.mask(message));
    }

    pub(crate) fn slot_state(&self, slot: Slot) -> SlotState {
        self.slots.borrow()[usize::from(slot)].clone()
    }

    pub(crate) fn attach(&self, connection: Rc<Connection>) {
        let slot = usize::from(connection.slot);
        self.slots.borrow_mut()[slot] = SlotState::Connected(connection);
        self.update_presence();
    }

    pub(crate) fn connections(&self, only: Option<Slot>) -> Vec<Rc<Connection>> {
        let taken = |state: &SlotState| {
            if let SlotState::Connected(connection) = state {
                Some(connection.clone())
            } else {
                None
            }
        };
        self.slots
            .borrow()
            .iter()
            .filter_map(taken)
            .filter(|it| only.is_none_or(|slot| slot == it.slot))
            .collect()
    }

    /// Whether a connection that a step could have waited on was lost.
    pub(crate) fn has_lost(&self, only: Option<Slot>) -> bool {
        match only {
            Some(slot) => matches!(self.slot_state(slot), SlotState::Lost),
            None => {
                self.connections(None).is_empty()
                    && self.slots.borrow().iter().any(|state| matches!(state, SlotState::Lost))
            }
        }
    }

    /// Starts to close one connection, or with None all, and returns those that are closing.
    pub(crate) fn close_connections(&self, only: Option<Slot>) -> Vec<Rc<Connection>> {
        let connections = self.connections(only);
        for connection in &connections {
            self.slots.borrow_mut()[usize::from(connection.slot)] = SlotState::Empty;
            connection.close();
        }
        self.update_presence();
        connections
    }

    /// Like [`Self::close_connections`], but hangs up without a close message.
    pub(crate) fn cut_connections(&self, only: Option<Slot>) -> Vec<Rc<Connection>> {
        for connection in self.connections(only) {
            connection.cut();
            self.audit(|_, auditor, now_us| auditor.connection_cut(connection.id, now_us));
        }
        self.close_connections(only)
    }

    pub(crate) fn keep_closed(&self, slot: Slot) {
        self.slots.borrow_mut()[usize::from(slot)] = SlotState::Closed;
    }

    /// Whether that connection is open, or will be again.
    pub(crate) fn holds(&self, slot: Slot) -> bool {
        match self.slot_state(slot) {
            SlotState::Connected(_) => true,
            SlotState::Empty => self.is_offline(Some(slot)) || self.is_recovering.get(),
            SlotState::Closed | SlotState::Lost => false,
        }
    }

    /// Handles the end of a connection that the user did not ask for.
    fn handle_drop(self: &Rc<Self>, connection: &Rc<Connection>, failure: Failure) {
        self.thread.recorder.borrow_mut().audit.connection_dropped(connection.id);
        let was_attached = matches!(self.slot_state(connection.slot), SlotState::Connected(attached) if Rc::ptr_eq(&attached, connection));
        let reconnects = was_attached && self.group.reconnects();
        let is_error = !reconnects && !connection.may_close;
        if was_attached {
            self.slots.borrow_mut()[usize::from(connection.slot)] =
                if reconnects { SlotState::Empty } else { SlotState::Lost };
            self.interrupt(Some(connection.slot), Interruption::Dropped);
        }
        // While the user comes back from being offline, a drop is a failed attempt.
        if is_error && !self.is_offline(Some(connection.slot)) {
            self.error(&connection.place, &failure);
        } else if reconnects
            && self.thread.shared.ending().is_none()
            && self.begin_recovery(Some(connection.slot))
        {
            (self.start_recovery)(self.clone(), connection.clone(), failure);
        }
        self.inbox.borrow().wake_all();
        self.update_presence();
    }

    /// Adds a connection to those that the user must reopen. Returns false if the user was already
    /// reconnecting.
    pub(crate) fn begin_recovery(&self, slot: Option<Slot>) -> bool {
        let absence = self.absence();
        absence.to_restore.borrow_mut().extend(slot);
        self.inbox.borrow_mut().forget(slot);
        let is_new = !self.is_recovering.replace(true);
        if is_new {
            // Connections may go on dropping for ever, so a drop in the drain keeps no run open.
            absence
                .reconnecting
                .set((self.thread.clock.now_us(), !self.thread.shared.is_draining()));
        }
        is_new
    }

    /// Ends reconnecting, because the user is back or has given up.
    pub(crate) fn end_recovery(&self, is_back: bool) {
        for slot in self.absence().to_restore.take() {
            match is_back {
                true => self.resume(Some(slot), Interruption::Dropped),
                false => self.slots.borrow_mut()[usize::from(slot)] = SlotState::Lost,
            }
        }
        self.is_recovering.set(false);
        self.inbox.borrow_mut().tidy(&self.group.wants, self.wanting_from());
        self.absence().changed.notify_waiters();
        self.inbox.borrow().wake_all();
    }

    pub(crate) fn update_presence(&self) {
        let is_connected =
            self.slots.borrow().iter().any(|state| matches!(state, SlotState::Connected(_)));
        let is_present = !self.has_left.get() && (self.flows.get() > 0 || is_connected);
        if self.is_present.replace(is_present) != is_present {
            self.thread.activity.change_presence(is_present);
        }
    }

    /// Closes the user's connections, and then takes the user out of the run.
    pub(crate) async fn leave(&self) {
        self.has_left.set(true);
        for connection in self.close_connections(None) {
            connection.closed().await;
        }
        self.reactions.take();
        while self.is_waiting_for_news() {
            self.thread.timer().sleep_until(self.thread.clock.now_us() + SLICE_US).await;
        }
        if !self.is_settled.get() {
            self.thread.activity.note_departure(self.id);
            self.settle(self.thread.clock.now_us());
        }
    }

    /// Records the figures that are known only once the user is done, such as what it never got.
    pub(crate) fn settle(&self, now_us: u64) {
        self.has_left.set(true);
        self.is_settled.set(true);
        let (in_flight_from_us, drain_us) =
            (self.thread.shared.in_flight_from_us(), self.thread.shared.plan.drain_us);
        let has_had_its_chance =
            self.awaited_since_us().is_some_and(|since_us| since_us + drain_us <= now_us);
        if has_had_its_chance && in_flight_from_us == u64::MAX {
            self.thread.recorder.borrow_mut().counts.reconnects.gave_up += 1;
            let failure =
                Failure::new(ErrorKind::Closed, "it had not reconnected when the run ended");
            self.error(&format!("{}: reconnect", self.group.name).into(), &failure);
        }
        let last_asking = self.extras_if_any().and_then(|extras| extras.last_asking.take());
        self.audit(|member, auditor, _| {
            last_asking.into_iter().for_each(|asking| member.end_asking(auditor, asking));
            member.finish(auditor, in_flight_from_us, now_us);
        });
        self.finish_watchers();
    }
}
