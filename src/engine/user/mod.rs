//! One user: its values, its connections, and whether it still has a part in the run.

mod audit;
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
use tokio::sync::Notify;

use self::audit::Audit;
pub use self::filter::Filter;
use self::inbox::Inbox;
pub use self::inbox::Wish;
use self::react::Reactor;
use self::watch::Watching;
use super::connection::Connection;
use super::flow::Flow;
use super::trace::Event;
use super::worker::Worker;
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
    /// Never opened, closed by the user, or about to be opened again.
    #[default]
    Empty,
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
    /// Wakes the steps that wait while the user reconnects.
    pub recovered: Notify,
}

pub struct User {
    pub worker: Rc<Worker>,
    pub group: Arc<Group>,
    pub id: u32,
    pub random: RefCell<Xoshiro256PlusPlus>,
    pub audit: RefCell<Audit>,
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
        let user = Rc::new(Self {
            id,
            random: RefCell::new(Xoshiro256PlusPlus::seed_from_u64(seed)),
            audit: RefCell::new(Audit::new(id, worker.shared.plan.reconnects())),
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
    pub fn receive(self: &Rc<Self>, frame: &Frame, from: Option<Slot>, at_us: u64) {
        self.trace(|| Event::Received(frame));
        let recorder = &mut *self.worker.recorder.borrow_mut();
        recorder.part.traffic.frames_in += 1;
        if from.is_some() {
            recorder.part.traffic.bytes_in += frame.bytes.len() as u64;
        }
        if !recorder.kinds.is_empty() {
            self.audit_frame(frame, from, at_us, recorder);
        }
        if self.group.looks_into_frames {
            frame.each_message(|frame| {
                self.watch_frame(frame, from, at_us, recorder);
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

    /// `unasked` says why, if the user did not close it.
    pub fn connection_ended(
        self: &Rc<Self>,
        connection: &Rc<Connection>,
        unasked: Option<Failure>,
    ) {
        let Some(failure) = unasked else { return };
        self.worker.recorder.borrow_mut().journal.dropped_connections.push(connection.id);
        let was_seated = matches!(self.seat(connection.slot), Seat::Taken(seated) if Rc::ptr_eq(&seated, connection));
        let reconnects =
            was_seated && self.group.reconnect.is_some() && self.worker.shared.ending().is_none();
        let is_error = !reconnects && !connection.may_close;
        if was_seated {
            self.seats.borrow_mut()[usize::from(connection.slot)] =
                if reconnects { Seat::Empty } else { Seat::Lost };
        }
        if is_error {
            self.error(&connection.place, &failure);
        } else if reconnects && !self.is_recovering.replace(true) {
            self.inbox.borrow_mut().clear();
            tokio::task::spawn_local(Flow::recover(self.clone(), connection.clone(), failure));
        }
        self.inbox.borrow().wake_all();
        self.update_presence();
    }

    /// It has stopped trying to reconnect, with or without success.
    pub fn end_recovery(&self, gave_up_on: Option<Slot>) {
        if let Some(slot) = gave_up_on {
            self.seats.borrow_mut()[usize::from(slot)] = Seat::Lost;
        }
        self.is_recovering.set(false);
        self.inbox.borrow_mut().tidy(&self.group.wants, self.wanting_from());
        self.extras().recovered.notify_waiters();
        self.inbox.borrow().wake_all();
    }

    /// Whether it stays after its steps.
    pub fn is_listening(&self) -> bool {
        self.audit.borrow().is_listening() || self.watching.borrow().iter().any(Watching::is_active)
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
        self.worker.caught_up().await;
        if self.worker.users.borrow_mut().remove(&self.id).is_some() {
            self.settle(self.worker.clock.now_us());
        }
    }

    /// Records what is only known when its part is over.
    pub fn settle(&self, now_us: u64) {
        self.has_left.set(true);
        if self.is_recovering.get() && self.worker.shared.in_flight_from_us() == u64::MAX {
            self.worker.recorder.borrow_mut().part.reconnects.gave_up += 1;
            let failure =
                Failure::new(ErrorKind::Closed, "it had not reconnected when the run ended");
            self.error(&format!("{}: reconnect", self.group.name).into(), &failure);
        }
        self.settle_audit(now_us);
        self.settle_watchers();
    }
}
