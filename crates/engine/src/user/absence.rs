//! A user that is away: dropped, offline, or not reading.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use minijinja::Value;
use tokio::sync::Notify;

use super::User;
use chatstorm_scenario::Position;
use chatstorm_scenario::step::{Slot, Steps};

/// One `offline` step that has not ended.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct OfflinePeriod {
    /// The connection that is offline, or None for the whole user.
    pub on: Option<Slot>,
    pub is_returning: bool,
}

/// How the user joined channels, inside steps that coming back does not repeat.
#[derive(Clone)]
pub(crate) struct Join {
    pub channels: Vec<String>,
    pub on: Option<Slot>,
    pub steps: Steps,
    /// The `round`, the `item` and the `args` that those steps saw.
    pub round: Option<u64>,
    pub item: Option<Value>,
    pub arguments: Vec<(u32, Value)>,
}

/// A `background` that stands in for a connection, and is running.
pub(crate) struct Feed {
    /// Its step, its device and its `args`.
    pub key: (Position, Option<Slot>, Value),
    pub closed: Rc<Notify>,
}

#[derive(Default)]
pub(crate) struct Absence {
    pub feeds: RefCell<Vec<Feed>>,
    pub joins: RefCell<Vec<Join>>,
    pub offline_periods: RefCell<Vec<OfflinePeriod>>,
    /// The connections that the user is bringing back.
    pub to_restore: RefCell<Vec<Slot>>,
    /// The start and end of the last `offline` or `pause_reading`. The end is `u64::MAX` while the
    /// user is still offline.
    pub chosen_us: Cell<(u64, u64)>,
    /// When the user began to reconnect, and whether the run should wait for it to finish.
    pub reconnecting: Cell<(u64, bool)>,
    /// Wakes waiting steps when the user goes offline or comes back.
    pub changed: Notify,
}

impl User {
    pub(crate) fn absence(&self) -> &Absence {
        &self.extras().absence
    }

    fn any_offline_period(&self, test: impl Fn(&OfflinePeriod) -> bool) -> bool {
        self.extras_if_any()
            .is_some_and(|extras| extras.absence.offline_periods.borrow().iter().any(test))
    }

    /// Whether that connection, or with None the whole user, is offline or still coming back.
    pub(crate) fn is_offline(&self, slot: Option<Slot>) -> bool {
        self.any_offline_period(|period| period.on.is_none() || period.on == slot)
    }

    /// Whether that device is coming back from being offline.
    pub(crate) fn is_returning(&self, slot: Slot) -> bool {
        self.any_offline_period(|it| it.is_returning && it.on.is_none_or(|on| on == slot))
    }

    /// Ends the feeds of one device, or with None all.
    pub(crate) fn close_feeds(&self, on: Option<Slot>) {
        let Some(extras) = self.extras_if_any() else { return };
        let mut feeds = extras.absence.feeds.borrow_mut();
        feeds
            .extract_if(.., |it| on.is_none() || it.key.1 == on)
            .for_each(|it| it.closed.notify_one());
    }

    pub(crate) fn is_partly_offline(&self) -> bool {
        self.any_offline_period(|_| true)
    }

    /// Whether that connection is offline, and it is not yet time to come back.
    pub(crate) fn stays_offline(&self, slot: Slot) -> bool {
        self.any_offline_period(|period| {
            !period.is_returning && period.on.is_none_or(|on| on == slot)
        })
    }

    fn chosen_us(&self) -> (u64, u64) {
        self.extras_if_any().map_or((0, 0), |it| it.absence.chosen_us.get())
    }

    /// The end of the last `offline` or `pause_reading`, which may be yet to come.
    pub(crate) fn absent_until_us(&self) -> u64 {
        self.chosen_us().1
    }

    /// Whether the user was offline or had paused reading at any point of that time.
    pub(crate) fn was_absent(&self, during_us: Range<u64>) -> bool {
        let (from_us, until_us) = self.chosen_us();
        from_us < during_us.end && during_us.start < until_us
    }

    /// When the user began to reconnect, if the run should wait for it to finish.
    pub(crate) fn awaited_since_us(&self) -> Option<u64> {
        let (since_us, is_awaited) =
            self.is_recovering.get().then(|| self.absence().reconnecting.get())?;
        is_awaited.then_some(since_us)
    }
}
