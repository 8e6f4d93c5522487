//! Holds back faults that a later `listen` may excuse.
//!
//! A stamp that reaches a user who is not listening on its channel is a leak, unless the user had
//! already asked to join. A scenario does not mark the step that joins, so that is known only when
//! the user reaches `listen`.

use rustc_hash::FxHashMap;

use super::auditor::Auditor;
use super::clues::Example;
use super::stamp::{Stamp, Stream};
use chatstorm_core::result::Fault;

/// How many of one user's cases keep their frame for an example.
const MOST_FRAMES: usize = 4;

/// Identifies a run of steps that may turn out to be a request to join, by the time when it began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Asking(pub(super) u64);

impl Asking {
    /// Stands for any later time, so that any later `listen` on the channel excuses the arrival.
    pub(super) const EVER: Self = Self(u64::MAX);
}

/// Arrivals of one sort that the same `listen` would excuse.
struct Cases {
    /// The latest run of steps that had begun when they came.
    during: Asking,
    count: u64,
    example: Example,
}

#[derive(Default)]
pub(crate) struct Unexcused {
    by_stream: FxHashMap<Stream, Vec<Cases>>,
}

impl Cases {
    fn count(self, auditor: &mut Auditor) {
        let Example { fault, stamp, .. } = self.example;
        auditor.fault(fault, &stamp, self.count, || self.example);
    }
}

impl Unexcused {
    /// `example` is told whether to keep the frame.
    pub(crate) fn add(
        &mut self,
        (fault, stamp): (Fault, &Stamp),
        during: Asking,
        example: impl FnOnce(bool) -> Example,
    ) {
        let keeps_frame = self.by_stream.len() < MOST_FRAMES;
        let all = self.by_stream.entry(stamp.stream).or_default();
        match all.iter_mut().find(|it| it.during == during && it.example.fault == fault) {
            Some(cases) => cases.count += 1,
            None => all.push(Cases { during, count: 1, example: example(keeps_frame) }),
        }
    }

    /// Drops the stream's held faults that arrived since `asking` began, because the user now
    /// listens there and that run of steps was its request to join.
    pub(crate) fn excuse(&mut self, stream: Stream, asking: Option<Asking>) {
        let Some(all) = self.by_stream.get_mut(&stream) else { return };
        all.retain(|cases| cases.during < asking.unwrap_or(Asking::EVER));
        if all.is_empty() {
            self.by_stream.remove(&stream);
        }
    }

    /// Call it when the run of steps `ended` can no longer lead to `listen`. The faults held during
    /// it are counted now, unless an `earlier` run of steps may still excuse them.
    pub(crate) fn end_run(
        &mut self,
        auditor: &mut Auditor,
        ended: Asking,
        earlier: Option<Asking>,
    ) {
        for (stream, all) in std::mem::take(&mut self.by_stream) {
            for mut cases in all {
                match earlier {
                    _ if cases.during != ended => {}
                    Some(earlier) => cases.during = earlier,
                    None => {
                        cases.count(auditor);
                        continue;
                    }
                }
                let kept = self.by_stream.entry(stream).or_default();
                let sort = |it: &Cases| (it.during, it.example.fault);
                match kept.iter_mut().find(|it| sort(it) == sort(&cases)) {
                    Some(same) => same.count += cases.count,
                    None => kept.push(cases),
                }
            }
        }
    }

    /// Counts every held fault. Call it when the user will never listen again.
    pub(crate) fn count_all(self, auditor: &mut Auditor) {
        self.by_stream.into_values().flatten().for_each(|cases| cases.count(auditor));
    }
}
