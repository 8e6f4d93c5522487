//! One user: its values, its connections, and whether it still has a part in the run.

mod absence;
mod arrivals;
mod filter;
mod inbox;
mod listening;
mod react;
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
pub use self::absence::Spell;
use self::arrivals::Listening;
pub use self::arrivals::Route;
pub use self::filter::Filter;
use self::inbox::Inbox;
pub use self::inbox::Wish;
use self::react::Reactor;
use self::watch::Watching;
use super::connection::Connection;
use super::flow::Flow;
use super::trace::Event;
use super::worker::{SLICE_US, Worker};
use crate::audit::{Asking, Interruption};
use crate::failure::Failure;
use crate::frame::Frame;
use crate::protocol::Memory;
use crate::result::ErrorKind;
use crate::scenario::plan::Group;
use crate::scenario::step::{Place, Slot};
use crate::transport::http;

/// One of a user's connections, by its slot.
#[derive(Clone, Default)]
pub enum Seat {
    /// Never opened, or about to be opened again.
    #[default]
    Empty,
    /// The user's steps closed it, so coming back from a drop does not open it.
    Closed,
    Taken(Rc<Connection>),
    /// It dropped, which was one error unless `may_close` allowed it.
    Lost,
}

/// What few users have.
#[derive(Default)]
pub struct Extras {
    pub cookies: RefCell<CookieStore>,
    /// The latest values that the server replaced, which are still masked.
    pub former_cookies: RefCell<Vec<String>>,
    pub http: http::Pool,
    /// What each connection that dropped left for the next.
    pub memories: RefCell<BTreeMap<Slot, Memory>>,
    absence: Absence,
    /// The last run of its main steps, which a `react` or a `background` may yet follow with `listen`.
    pub last_asking: Cell<Option<Asking>>,
}

pub struct User {
    pub worker: Rc<Worker>,
    pub group: Arc<Group>,
    pub id: u32,
    pub random: RefCell<Xoshiro256PlusPlus>,
    pub listening: RefCell<Listening>,
    pub inbox: RefCell<Inbox>,
    /// How many of its top-level steps have started.
    pub steps_started: Cell<u32>,
    /// Its flows that keep it in the run: the main one, and those beside it.
    pub flows: Cell<u32>,
    pub is_recovering: Cell<bool>,
    /// Its part is over, and its remaining flows end at their next step.
    pub has_left: Cell<bool>,
    is_present: Cell<bool>,
    saved: RefCell<Box<[Option<Value>]>>,
    seats: RefCell<SmallVec<[Seat; 1]>>,
    watching: RefCell<Vec<Watching>>,
    reactors: RefCell<Vec<Rc<Reactor>>>,
    extras: OnceCell<Box<Extras>>,
}

impl User {
    pub fn start(worker: Rc<Worker>, group: Arc<Group>, index: u64) -> Rc<Self> {
        let id = (group.first_id + index) as u32;
        let seed = worker.shared.setup.seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ u64::from(id);
        let listening = Listening::new(&worker.recorder.borrow().audit, id);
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
            saved: RefCell::new(group.saved.iter().map(|saved| saved.initial.clone()).collect()),
            seats: RefCell::new(smallvec::smallvec![Seat::Empty; group.connections as usize]),
            watching: RefCell::default(),
            reactors: RefCell::default(),
            extras: OnceCell::new(),
            group,
            worker,
        });
        user.worker.users.borrow_mut().insert(id, user.clone());
        user.worker.recorder.borrow_mut().part.users += 1;
        user.update_presence();
        user
    }

    pub fn index(&self) -> u64 {
        u64::from(self.id) - self.group.first_id
    }

    pub fn extras(&self) -> &Extras {
        self.extras.get_or_init(Box::default)
    }

    pub fn extras_if_any(&self) -> Option<&Extras> {
        self.extras.get().map(|extras| &**extras)
    }

    /// The hot path: one incoming frame, from a connection or an audited reply.
    #[inline]
    pub fn receive(self: &Rc<Self>, frame: &Frame, route: Route) {
        let Route { from, at_us, .. } = route;
        self.trace(|| Event::Received(frame));
        let recorder = &mut *self.worker.recorder.borrow_mut();
        recorder.part.traffic.frames_in += 1;
        recorder.part.traffic.bytes_in += route.new_bytes(frame);
        if !self.worker.shared.plan.kinds.is_empty() {
            self.audit_frame(frame, route, recorder);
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

    /// How many steps count as started when deciding which frames to keep: while it reconnects, its
    /// first steps are ahead of it again.
    pub fn wanting_from(&self) -> u32 {
        if self.is_recovering.get() { 0 } else { self.steps_started.get() }
    }

    pub fn error(&self, place: &Place, failure: &Failure) {
        self.trace(|| Event::Failed { place, failure });
        self.worker.recorder.borrow_mut().error(place, failure, |message| self.mask(message));
    }

    pub fn seat(&self, slot: Slot) -> Seat {
        self.seats.borrow()[usize::from(slot)].clone()
    }

    pub fn take_seat(&self, connection: Rc<Connection>) {
        let slot = usize::from(connection.slot);
        self.seats.borrow_mut()[slot] = Seat::Taken(connection);
        self.update_presence();
    }

    pub fn connections(&self, only: Option<Slot>) -> Vec<Rc<Connection>> {
        let taken = |seat: &Seat| {
            if let Seat::Taken(connection) = seat { Some(connection.clone()) } else { None }
        };
        self.seats
            .borrow()
            .iter()
            .filter_map(taken)
            .filter(|it| only.is_none_or(|slot| slot == it.slot))
            .collect()
    }

    /// Whether a connection that a step could have waited on was lost.
    pub fn has_lost(&self, only: Option<Slot>) -> bool {
        match only {
            Some(slot) => matches!(self.seat(slot), Seat::Lost),
            None => {
                self.connections(None).is_empty()
                    && self.seats.borrow().iter().any(|seat| matches!(seat, Seat::Lost))
            }
        }
    }

    /// Starts to close them, and returns them.
    pub fn close_connections(&self, only: Option<Slot>) -> Vec<Rc<Connection>> {
        let connections = self.connections(only);
        for connection in &connections {
            self.seats.borrow_mut()[usize::from(connection.slot)] = Seat::Empty;
            connection.close();
        }
        self.update_presence();
        connections
    }

    /// Ends them with no goodbye, and returns them.
    pub fn cut_connections(&self, only: Option<Slot>) -> Vec<Rc<Connection>> {
        for connection in self.connections(only) {
            connection.cut();
            self.audit(|_, auditor, now_us| auditor.connection_cut(connection.id, now_us));
        }
        self.close_connections(only)
    }

    pub fn keep_closed(&self, slot: Slot) {
        self.seats.borrow_mut()[usize::from(slot)] = Seat::Closed;
    }

    /// Whether that connection is open, or will be again.
    pub fn holds(&self, slot: Slot) -> bool {
        match self.seat(slot) {
            Seat::Taken(_) => true,
            Seat::Empty => self.is_offline(Some(slot)) || self.is_recovering.get(),
            Seat::Closed | Seat::Lost => false,
        }
    }

    /// `unasked` says why, if the user did not close it.
    pub fn connection_ended(
        self: &Rc<Self>,
        connection: &Rc<Connection>,
        unasked: Option<Failure>,
    ) {
        let Some(failure) = unasked else { return };
        self.worker.recorder.borrow_mut().audit.connection_dropped(connection.id);
        let was_seated = matches!(self.seat(connection.slot), Seat::Taken(seated) if Rc::ptr_eq(&seated, connection));
        let reconnects = was_seated && self.group.reconnects();
        let is_error = !reconnects && !connection.may_close;
        if was_seated {
            self.seats.borrow_mut()[usize::from(connection.slot)] =
                if reconnects { Seat::Empty } else { Seat::Lost };
            self.interrupt(Some(connection.slot), Interruption::Dropped);
        }
        // While the user comes back from being offline, a drop is a failed attempt.
        if is_error && !self.is_offline(Some(connection.slot)) {
            self.error(&connection.place, &failure);
        } else if reconnects
            && self.worker.shared.ending().is_none()
            && self.begin_recovery(Some(connection.slot))
        {
            tokio::task::spawn_local(Flow::recover(self.clone(), connection.clone(), failure));
        }
        self.inbox.borrow().wake_all();
        self.update_presence();
    }

    /// Adds a connection to those that it must bring back. Returns false if it was at that already.
    pub fn begin_recovery(&self, slot: Option<Slot>) -> bool {
        let absence = self.absence();
        absence.to_restore.borrow_mut().extend(slot);
        self.inbox.borrow_mut().forget(slot);
        let is_new = !self.is_recovering.replace(true);
        if is_new {
            // Connections may go on dropping for ever, so a drop in the drain keeps no run open.
            absence
                .reconnecting
                .set((self.worker.clock.now_us(), !self.worker.shared.is_draining()));
        }
        is_new
    }

    /// It has stopped trying to come back.
    pub fn end_recovery(&self, is_back: bool) {
        for slot in self.absence().to_restore.take() {
            match is_back {
                true => self.resume(Some(slot), Interruption::Dropped),
                false => self.seats.borrow_mut()[usize::from(slot)] = Seat::Lost,
            }
        }
        self.is_recovering.set(false);
        self.inbox.borrow_mut().tidy(&self.group.wants, self.wanting_from());
        self.absence().changed.notify_waiters();
        self.inbox.borrow().wake_all();
    }

    pub fn update_presence(&self) {
        let is_connected = self.seats.borrow().iter().any(|seat| matches!(seat, Seat::Taken(_)));
        let is_present = !self.has_left.get() && (self.flows.get() > 0 || is_connected);
        if self.is_present.replace(is_present) != is_present {
            self.worker.present.update(|(now, most)| {
                if is_present { (now + 1, most.max(now + 1)) } else { (now - 1, most) }
            });
        }
    }

    /// Takes it out of the run, once its connections have closed.
    pub async fn leave(&self) {
        self.has_left.set(true);
        for connection in self.close_connections(None) {
            connection.closed().await;
        }
        self.reactors.take();
        while self.is_waiting_for_news() {
            self.worker.timer.sleep_until(self.worker.clock.now_us() + SLICE_US).await;
        }
        if self.worker.users.borrow_mut().remove(&self.id).is_some() {
            self.settle(self.worker.clock.now_us());
        }
    }

    /// Records what is only known when its part is over.
    pub fn settle(&self, now_us: u64) {
        self.has_left.set(true);
        let (in_flight_from_us, drain_us) =
            (self.worker.shared.in_flight_from_us(), self.worker.shared.plan.drain_us);
        let has_had_its_chance =
            self.awaited_since_us().is_some_and(|since_us| since_us + drain_us <= now_us);
        if has_had_its_chance && in_flight_from_us == u64::MAX {
            self.worker.recorder.borrow_mut().part.reconnects.gave_up += 1;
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
