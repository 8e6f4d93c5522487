//! `match`, `at` and `decode`: where in a frame a stamp counts.

use std::sync::Arc;

use crate::engine::worker::Worker;
use crate::failure::Failure;
use crate::frame::{Decode, Frame, JsonPath, Pattern, Unwrapper, json};
use crate::measure::Stamp;
use crate::scenario::step::Slot;

/// For the channels of one `listen`.
#[derive(Default)]
pub struct Filter {
    pub pattern: Option<Arc<Pattern>>,
    pub at: Option<Arc<JsonPath>>,
    pub decode: Option<Decode>,
    pub on: Option<Slot>,
}

impl PartialEq for Filter {
    fn eq(&self, other: &Self) -> bool {
        let at = |filter: &Self| filter.at.as_ref().map(Arc::as_ptr);
        (&self.pattern, at(self), self.decode, self.on)
            == (&other.pattern, at(other), other.decode, other.on)
    }
}

impl Filter {
    /// Calls `each` with the stamps that count in this frame.
    pub(super) fn find(
        &self,
        worker: &Worker,
        frame: &Frame,
        each: &mut dyn FnMut(Stamp),
    ) -> Result<(), Failure> {
        let unwrapper = self.decode.map(Unwrapper::new);
        match unwrapper.as_ref().and_then(|unwrapper| unwrapper.whole(frame.bytes)) {
            Some(unwrapped) => self.find_in(worker, &Frame::bare(&unwrapped), None, each),
            None => self.find_in(worker, frame, unwrapper.as_ref(), each),
        }
        unwrapper.map_or(Ok(()), |unwrapper| unwrapper.outcome())
    }

    fn find_in(
        &self,
        worker: &Worker,
        frame: &Frame,
        unwrapper: Option<&Unwrapper>,
        each: &mut dyn FnMut(Stamp),
    ) {
        if self.pattern.as_ref().is_some_and(|pattern| !pattern.matches(frame)) {
            return;
        }
        let mut search = |bytes: &[u8]| {
            worker.find_stamps(bytes, &mut *each);
            unwrapper
                .iter()
                .flat_map(|unwrapper| unwrapper.parts(bytes))
                .for_each(|part| worker.find_stamps(&part, &mut *each));
        };
        match (&self.at, frame.json()) {
            (Some(path), Some(json)) => path.select(json).iter().for_each(|value| {
                search(json::text(value).as_deref().unwrap_or(value).as_bytes());
            }),
            (Some(_), None) => {}
            (None, _) => search(frame.bytes),
        }
    }
}
