//! The services that one thread offers to its users and their flows. Nothing here knows a user.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::activity::Activity;
use super::clock::Clock;
use super::connection::EventLoop;
use super::part::Part;
use super::shared::Shared;
use super::slice::{Recorder, SLICE_US};
use super::timer::Timer;
use chatstorm_audit::Auditor;
use chatstorm_scenario::step::Place;
use chatstorm_transport::{Address, Dialer, http};

const MAX_SECRETS: usize = 1 << 16;
const MAX_SHOWN: usize = 256;
/// The pause between the set-up and the start, in which the server's metrics are first read.
const LEAD_US: u64 = 3 * SLICE_US;

pub(crate) struct ThreadContext {
    pub shared: Arc<Shared>,
    pub clock: Clock,
    pub event_loop: EventLoop,
    pub recorder: RefCell<Recorder>,
    pub network: Network,
    pub activity: Rc<Activity>,
    pub saved_values: SavedValues,
    /// Whether each probe has been checked for replies that only repeat the question.
    pub probes_checked: RefCell<Vec<bool>>,
    /// The next id to issue, and the distance to the one after it.
    ids: Cell<(u64, u64)>,
}

/// How a thread's users reach their targets, and what they have learned about them.
pub(crate) struct Network {
    pub dialer: Dialer,
    pub http: http::Pool,
    /// For each target, the addresses of the steps whose URL never changes.
    pub addresses: Vec<RefCell<FxHashMap<String, Rc<Address>>>>,
    /// For each `connect` whose path could be read as a namespace, whether it proved to be one.
    pub path_is_namespace: RefCell<FxHashMap<Place, bool>>,
}

/// The values that a thread's users have saved, collected so that the result can mask them. One
/// user's value may turn up in another user's example, or in its own after it has been replaced.
#[derive(Default)]
pub(crate) struct SavedValues {
    all: RefCell<IndexSet<Box<str>>>,
    reported: Cell<usize>,
    /// The values that a failed `assert` has shown, which are not masked.
    shown: RefCell<IndexSet<String>>,
    shown_reported: Cell<usize>,
}

impl ThreadContext {
    /// `part` says which of the run's users belong to the thread at `index`.
    pub(crate) fn new(index: usize, part: Part, shared: Arc<Shared>) -> io::Result<Self> {
        let (plan, clock) = (&shared.plan, shared.clock);
        Ok(Self {
            clock,
            event_loop: EventLoop::new(clock)?,
            recorder: RefCell::new(Recorder::new(plan, Auditor::new(shared.audit.clone(), index))),
            network: Network {
                dialer: Dialer::new(plan.network.clone()),
                http: http::Pool::default(),
                addresses: vec![RefCell::default(); plan.more_targets.len() + 1],
                path_is_namespace: RefCell::default(),
            },
            activity: Rc::new(Activity::new(clock, part.users(plan))),
            saved_values: SavedValues::default(),
            probes_checked: RefCell::new(vec![false; plan.probes.len()]),
            ids: Cell::new((part.index.into(), part.count.into())),
            shared,
        })
    }

    pub(crate) fn timer(&self) -> &Timer {
        &self.event_loop.timer
    }

    /// Waits for the set-up of all users, and returns when schedules start.
    pub(crate) async fn started_us(&self) -> u64 {
        if !self.shared.plan.starts_after_setup() {
            return self.shared.started_us();
        }
        let ended_us = self.shared.start_barrier().wait().await.at_us;
        self.recorder.borrow_mut().end_setup();
        // On a slice's edge, so that the timeline's intervals are whole.
        self.shared.set_origin((ended_us + LEAD_US).next_multiple_of(SLICE_US))
    }

    /// Returns a number that is unique in the whole run.
    pub(crate) fn new_id(&self) -> u64 {
        let (id, distance) = self.ids.get();
        self.ids.set((id + distance, distance));
        id
    }
}

impl SavedValues {
    /// An example shows the first case of a fault, so the earliest values are the ones to keep.
    pub(crate) fn remember(&self, is_secret: bool, texts: impl FnOnce() -> Vec<String>) {
        let mut all = self.all.borrow_mut();
        if all.len() < if is_secret { MAX_SECRETS } else { MAX_SECRETS / 8 } {
            all.extend(texts().into_iter().map(Box::from));
        }
    }

    pub(crate) fn show(&self, values: impl Iterator<Item = String>) {
        let mut shown = self.shown.borrow_mut();
        let room = MAX_SHOWN - shown.len();
        shown.extend(values.take(room));
    }

    pub(crate) fn is_shown(&self, value: &str) -> bool {
        self.shown.borrow().contains(value)
    }

    /// Returns the values that were shown since the last call.
    pub(crate) fn take_shown(&self) -> Vec<String> {
        let shown = self.shown.borrow();
        shown[self.shown_reported.replace(shown.len())..].iter().cloned().collect()
    }

    /// Returns the values that were added since the last call.
    pub(crate) fn take_new(&self) -> Vec<String> {
        let all = self.all.borrow();
        all[self.reported.replace(all.len())..].iter().map(|value| value.to_string()).collect()
    }
}
