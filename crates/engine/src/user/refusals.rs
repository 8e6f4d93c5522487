//! `fail_on`: frames by which the server refuses something.

use std::sync::Arc;

use super::User;
use crate::slice::Recorder;
use crate::trace::Event;
use chatstorm_core::failure::{Failure, excerpt};
use chatstorm_core::result::ErrorKind;
use chatstorm_frame::{Frame, Pattern};
use chatstorm_scenario::step::{Place, Slot};

/// The `fail_on` of one connection.
pub(super) struct Refusals {
    slot: Slot,
    pattern: Arc<Pattern>,
    place: Place,
    /// The latest refusal that has ended no `expect` yet, and when it came.
    last: Option<Box<(Failure, u64)>>,
}

impl User {
    pub(crate) fn fail_on(&self, slot: Slot, pattern: Option<Arc<Pattern>>, place: &Place) {
        let mut all = self.refusals.borrow_mut();
        let others = std::mem::take(&mut *all).into_iter().filter(|it| it.slot != slot);
        let new =
            pattern.map(|pattern| Refusals { slot, pattern, place: place.clone(), last: None });
        *all = others.chain(new).collect();
    }

    pub(super) fn look_for_refusal(
        &self,
        frame: &Frame,
        slot: Option<Slot>,
        at_us: u64,
        recorder: &mut Recorder,
    ) {
        let mut all = self.refusals.borrow_mut();
        let found = all.iter_mut().find(|it| Some(it.slot) == slot && it.pattern.matches(frame));
        let Some(Refusals { place, last, .. }) = found else { return };
        let words = format!("the server refused: {}", excerpt(frame.bytes));
        let failure = Failure::new(ErrorKind::Refused, words);
        self.trace(|| Event::Failed { place, failure: &failure });
        recorder.error(place, &failure, |message| self.mask(message));
        *last = Some(Box::new((failure, at_us)));
        self.inbox.borrow().wake_all();
    }

    /// Takes the refusal that has come by that connection, or with None by any, since `since_us`.
    pub(crate) fn take_refusal(&self, on: Option<Slot>, since_us: u64) -> Option<Failure> {
        let mut all = self.refusals.borrow_mut();
        let mut chosen = all.iter_mut().filter(|it| on.is_none_or(|slot| slot == it.slot));
        chosen.find_map(|it| it.last.take_if(|last| last.1 >= since_us)).map(|last| last.0)
    }
}
