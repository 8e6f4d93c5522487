//! The timed `expect` steps that have timed out, and whose frames may still come.

use std::sync::Arc;

use crate::user::FrameQuery;
use chatstorm_frame::Pattern;
use chatstorm_scenario::step::Slot;

const MAX_OVERDUE: usize = 64;

pub(crate) struct OverdueExpect {
    pattern: Arc<Pattern>,
    on: Option<Slot>,
    /// When the request that it should have answered was sent.
    pub asked_us: u64,
}

#[derive(Default)]
pub(crate) struct Overdue {
    expects: Vec<OverdueExpect>,
    /// Whether the `expect` that is about to time out did get its frame, only too late.
    is_answered_late: bool,
}

impl Overdue {
    pub(crate) fn is_empty(&self) -> bool {
        self.expects.is_empty()
    }

    pub(crate) fn note_late_answer(&mut self) {
        self.is_answered_late = true;
    }

    /// An `expect` has timed out. With `is_tracked` it is kept, unless its frame has come already.
    pub(crate) fn note_timeout(&mut self, query: FrameQuery, asked_us: u64, is_tracked: bool) {
        let may_come = !std::mem::take(&mut self.is_answered_late);
        if is_tracked && may_come && self.expects.len() < MAX_OVERDUE {
            self.expects.push(OverdueExpect { pattern: query.pattern, on: query.on, asked_us });
        }
    }

    /// Takes out the steps that waited for the same frames as `query` does, oldest first.
    pub(crate) fn take_like(&mut self, query: &FrameQuery) -> Vec<OverdueExpect> {
        self.expects.extract_if(.., |it| it.pattern == query.pattern && it.on == query.on).collect()
    }

    pub(crate) fn put_back(&mut self, expects: Vec<OverdueExpect>) {
        self.expects.extend(expects);
    }
}
