//! What the users of one thread are busy with, which decides when the run may end.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::clock::Clock;
use super::slice::Status;

pub(crate) struct Activity {
    clock: Clock,
    /// How many users are running or connected: now, and at most during this slice.
    present: Cell<(u64, u64)>,
    /// Users that have yet to finish their steps, plus probes that are still polling.
    unfinished: Cell<u64>,
    steps_ended_us: Cell<u64>,
    /// How many [`Hold`]s exist, and when one was last dropped.
    holds: Cell<(u64, u64)>,
    /// The ids of users that have left the run since the thread last asked.
    departed: RefCell<Vec<u32>>,
}

/// While a hold exists the drain goes on, up to its limit.
pub(crate) struct Hold(Rc<Activity>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.holds.update(|(count, _)| (count - 1, self.0.clock.now_us()));
    }
}

impl Activity {
    pub(crate) fn new(clock: Clock, users: u64) -> Self {
        Self {
            clock,
            present: Cell::default(),
            unfinished: Cell::new(users),
            steps_ended_us: Cell::new(0),
            holds: Cell::default(),
            departed: RefCell::default(),
        }
    }

    /// Keeps the drain from starting until a matching call of [`Self::finish_work`].
    pub(crate) fn begin_work(&self) {
        self.unfinished.update(|count| count + 1);
    }

    pub(crate) fn finish_work(&self) {
        self.unfinished.update(|count| count - 1);
        self.steps_ended_us.set(self.clock.now_us());
    }

    pub(crate) fn hold_run(self: &Rc<Self>) -> Hold {
        self.holds.update(|(count, released_us)| (count + 1, released_us));
        Hold(self.clone())
    }

    /// One user has become present, or has stopped being so.
    pub(crate) fn change_presence(&self, is_present: bool) {
        self.present.update(|(now, most)| {
            if is_present { (now + 1, most.max(now + 1)) } else { (now - 1, most) }
        });
    }

    pub(crate) fn note_departure(&self, user: u32) {
        self.departed.borrow_mut().push(user);
    }

    pub(crate) fn take_departed(&self) -> Vec<u32> {
        self.departed.take()
    }

    /// Returns the status at the end of a slice, and starts counting for the next slice.
    pub(crate) fn end_slice(&self, at_us: u64) -> Status {
        let (present, most) = self.present.get();
        self.present.set((present, present));
        let (holds, released_us) = self.holds.get();
        Status {
            at_us,
            users: most,
            steps_ended_us: (self.unfinished.get() == 0).then(|| self.steps_ended_us.get()),
            busy_us: if holds > 0 { at_us } else { released_us },
            ..Status::default()
        }
    }
}
