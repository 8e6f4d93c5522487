//! A user that is away: dropped, offline, or not reading.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use tokio::sync::Notify;

use super::User;
use crate::scenario::step::Slot;

/// One `offline` step that has not ended.
#[derive(Clone, Copy, PartialEq)]
pub struct Spell {
    /// None for the whole user.
    pub on: Option<Slot>,
    pub is_returning: bool,
}

#[derive(Default)]
pub struct Absence {
    pub spells: RefCell<Vec<Spell>>,
    /// The connections that the user is bringing back.
    pub to_restore: RefCell<Vec<Slot>>,
    /// When it last chose not to receive. The end is `u64::MAX` while that lasts.
    pub chosen_us: Cell<(u64, u64)>,
    /// While it reconnects: since when, and whether the run should wait for that.
    pub reconnecting: Cell<(u64, bool)>,
    /// Wakes the steps that wait, when the user has gone or is back.
    pub changed: Notify,
}

impl User {
    pub fn absence(&self) -> &Absence {
        &self.extras().absence
    }

    fn any_spell(&self, test: impl Fn(&Spell) -> bool) -> bool {
        self.extras_if_any().is_some_and(|extras| extras.absence.spells.borrow().iter().any(test))
    }

    /// Whether that connection is, or with None the whole user, until it is quite back.
    pub fn is_offline(&self, slot: Option<Slot>) -> bool {
        self.any_spell(|spell| spell.on.is_none() || spell.on == slot)
    }

    pub fn is_partly_offline(&self) -> bool {
        self.any_spell(|_| true)
    }

    /// Whether that connection is offline, and it is not yet time to come back.
    pub fn stays_offline(&self, slot: Slot) -> bool {
        self.any_spell(|spell| !spell.is_returning && spell.on.is_none_or(|on| on == slot))
    }

    /// Whether it chose not to receive at some point of that time.
    pub fn was_absent(&self, during_us: Range<u64>) -> bool {
        let (from_us, until_us) =
            self.extras_if_any().map_or((0, 0), |it| it.absence.chosen_us.get());
        from_us < during_us.end && during_us.start < until_us
    }

    /// Since when it has been reconnecting, if the run should wait for that.
    pub fn awaited_since_us(&self) -> Option<u64> {
        let (since_us, is_awaited) =
            self.is_recovering.get().then(|| self.absence().reconnecting.get())?;
        is_awaited.then_some(since_us)
    }
}
