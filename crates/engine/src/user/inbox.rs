//! Frames that a later step may want, and the `expect` steps that are waiting now.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use super::unmatched::Unmatched;
use chatstorm_frame::{Frame, KeptFrame, Pattern};
use chatstorm_scenario::plan::Want;
use chatstorm_scenario::step::Slot;

const MAX_BYTES: usize = 1 << 20;
/// This many frames are kept even if together they exceed `MAX_BYTES`.
const FEWEST_FRAMES: usize = 4;

pub(crate) struct Kept {
    pub frame: KeptFrame,
    pub from: Option<Slot>,
    pub at_us: u64,
    /// Whether an `expect` has already used this frame.
    pub taken: bool,
}

/// The frames that an `expect` or a `react` is waiting for.
#[derive(Clone)]
pub(crate) struct FrameQuery {
    pub pattern: Arc<Pattern>,
    pub on: Option<Slot>,
    pub since_us: u64,
}

impl FrameQuery {
    pub(crate) fn fits(&self, frame: &Frame, from: Option<Slot>, at_us: u64) -> bool {
        at_us >= self.since_us
            && self.on.is_none_or(|slot| from == Some(slot))
            && self.pattern.matches(frame)
    }
}

struct Waiting {
    id: u64,
    query: FrameQuery,
    reconnects: bool,
    waker: Waker,
    found: Option<(KeptFrame, u64)>,
}

#[derive(Default)]
pub(crate) struct Inbox {
    kept: VecDeque<Kept>,
    bytes: usize,
    waiting: Vec<Waiting>,
    /// Kept only while a step that may time out is waiting, or still to come.
    unmatched: Option<Box<Unmatched>>,
    /// Whether frames were ever dropped for want of room.
    pub overflowed: bool,
}

fn is_wanted(wants: &[Want], steps_started: u32, frame: &Frame, taken: bool) -> bool {
    wants.iter().any(|want| {
        steps_started < want.before_step
            && (want.even_if_taken || !taken)
            && want.sieve.matches(frame)
    })
}

fn may_expect(wants: &[Want], steps_started: u32) -> bool {
    wants.iter().any(|want| steps_started < want.before_step && !want.even_if_taken)
}

impl Inbox {
    /// The start of the latest frames that came for a query, and that no `expect` took.
    pub(crate) fn quote_unmatched(&self, query: &FrameQuery) -> Vec<String> {
        self.unmatched.as_ref().map_or(Vec::new(), |it| it.quote(query.on, query.since_us))
    }

    pub(crate) fn offer(
        &mut self,
        frame: &Frame,
        from: Option<Slot>,
        at_us: u64,
        wants: &[Want],
        steps_started: u32,
    ) {
        let mut taken = frame.is_acknowledgement;
        // Reconnecting repeats steps, and one frame must serve the step that was cut off as well.
        for reconnects in [false, true].into_iter().filter(|_| !frame.is_acknowledgement) {
            let fits = |it: &&mut Waiting| {
                it.reconnects == reconnects
                    && it.found.is_none()
                    && it.query.fits(frame, from, at_us)
            };
            if let Some(waiting) = self.waiting.iter_mut().find(fits) {
                waiting.found = Some((frame.keep(), at_us));
                waiting.waker.wake_by_ref();
                taken = true;
            }
        }
        if !taken && (!self.waiting.is_empty() || may_expect(wants, steps_started)) {
            self.unmatched.get_or_insert_default().add(frame, from, at_us);
        }
        if is_wanted(wants, steps_started, frame, taken) {
            self.bytes += frame.bytes.len();
            self.kept.push_back(Kept { frame: frame.keep(), from, at_us, taken });
            while self.bytes + self.kept.len() * size_of::<Kept>() > MAX_BYTES
                && self.kept.len() > FEWEST_FRAMES
            {
                self.bytes -=
                    self.kept.pop_front().map_or(0, |oldest| oldest.frame.frame().bytes.len());
                self.overflowed = true;
            }
        }
    }

    pub(crate) fn kept(&self) -> impl Iterator<Item = &Kept> {
        self.kept.iter()
    }

    /// Takes the earliest kept frame that fits.
    pub(crate) fn take(
        &mut self,
        query: &FrameQuery,
        wants: &[Want],
        steps_started: u32,
    ) -> Option<(KeptFrame, u64)> {
        let index = self
            .kept
            .iter()
            .position(|it| !it.taken && query.fits(&it.frame.frame(), it.from, it.at_us))?;
        let kept = &mut self.kept[index];
        kept.taken = true;
        if is_wanted(wants, steps_started, &kept.frame.frame(), true) {
            return Some((kept.frame.clone(), kept.at_us));
        }
        self.bytes -= kept.frame.frame().bytes.len();
        self.kept.remove(index).map(|kept| (kept.frame, kept.at_us))
    }

    /// Drops what no later step can want.
    pub(crate) fn tidy(&mut self, wants: &[Want], steps_started: u32) {
        self.unmatched.take_if(|_| self.waiting.is_empty() && !may_expect(wants, steps_started));
        if self.kept.capacity() > 0 {
            self.kept.retain(|it| is_wanted(wants, steps_started, &it.frame.frame(), it.taken));
            self.kept.shrink_to_fit();
            self.bytes = self.kept.iter().map(|it| it.frame.frame().bytes.len()).sum();
        }
    }

    /// Drops the frames of a connection that has gone, or with None, those from HTTP replies.
    pub(crate) fn forget(&mut self, from: Option<Slot>) {
        self.kept.retain(|it| it.from != from);
        self.bytes = self.kept.iter().map(|it| it.frame.frame().bytes.len()).sum();
    }

    pub(crate) fn start_waiting(
        &mut self,
        id: u64,
        query: FrameQuery,
        reconnects: bool,
        waker: Waker,
    ) {
        self.waiting.reserve_exact(1);
        self.waiting.push(Waiting { id, query, reconnects, waker, found: None });
    }

    pub(crate) fn found(&mut self, id: u64) -> Option<(KeptFrame, u64)> {
        self.waiting.iter_mut().find(|it| it.id == id)?.found.take()
    }

    pub(crate) fn stop_waiting(&mut self, id: u64) {
        self.waiting.retain(|it| it.id != id);
        self.waiting.shrink_to_fit();
    }

    /// Wakes every waiting `expect`. Call it when a connection has opened or ended.
    pub(crate) fn wake_all(&self) {
        self.waiting.iter().for_each(|it| it.waker.wake_by_ref());
    }
}
