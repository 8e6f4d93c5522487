//! Judges what one device sees of one counter: how long each bump took to reach it, and whether its
//! final count is right.

use std::collections::VecDeque;

use super::auditor::Auditor;
use super::counter::{CounterId, CounterOutcome, Miscount, Tally};
use super::frame_count::{FrameCount, Matches};
use super::receipts::Interruption;
use chatstorm_core::result::Fault;

/// How a watcher learns of bumps.
#[derive(Clone, Copy)]
pub enum Counting {
    /// From a number in frames. Counting starts at `from`, or else at the value before the first
    /// bump.
    Values { from: Option<i64> },
    /// From one frame for each bump. `own` says that the user's own bumps send it one too.
    Frames { own: bool },
}

enum Count {
    Values {
        from: Option<i64>,
        /// The index of the next bump to reach the watcher, and how many bumps have reached it.
        next: usize,
        reached: i64,
    },
    Frames(Box<FrameCount>),
}

#[derive(Clone, Copy)]
enum Event {
    Start,
    Value(i64),
    Frame,
    Interrupt,
    Resume(Interruption),
    Leave,
}

pub struct Watcher {
    counter: CounterId,
    user: u32,
    latency: usize,
    /// Whether other counters give samples to the same latency.
    shares_latency: bool,
    count: Count,
    /// The last value seen, or the number of frames counted, whether or not it has been judged.
    latest: Option<i64>,
    /// Like `latest`, but only of the events that have been judged.
    judged: Option<i64>,
    /// When `latest` last changed.
    pub changed_us: u64,
    has_left: bool,
    /// Events, each with its time, that wait until the news has told of every earlier bump.
    queue: VecDeque<(Event, u64)>,
    /// The index of the first bump that gives a latency sample. Earlier ones were sent before the
    /// watcher began or while it was away, so their delay is not the server's.
    first_timed: usize,
    /// How many bumps the watcher is owed in all. Set once it has left.
    owed: Option<usize>,
}

impl Watcher {
    pub fn new(
        auditor: &mut Auditor,
        (counter, user): (CounterId, u32),
        (latency, shares_latency): (usize, bool),
        counting: Counting,
        now_us: u64,
    ) -> Self {
        if let Counting::Values { from: Some(from) } = counting {
            let _ = auditor.audit.tallies[counter].given_from.set(from);
        }
        let mut watcher = Self {
            counter,
            user,
            latency,
            shares_latency,
            count: match counting {
                Counting::Values { from } => Count::Values { from, next: 0, reached: 0 },
                Counting::Frames { own } => Count::Frames(Box::new(FrameCount::new(user, own))),
            },
            latest: None,
            judged: None,
            changed_us: 0,
            has_left: false,
            queue: VecDeque::new(),
            first_timed: usize::MAX,
            owed: None,
        };
        watcher.push(auditor, Event::Start, now_us);
        watcher
    }

    pub fn counter(&self) -> CounterId {
        self.counter
    }

    /// Records a frame. `value` is the counter's value in it, or None if the watcher counts frames.
    #[inline]
    pub fn see(&mut self, auditor: &mut Auditor, value: Option<i64>, at_us: u64) {
        let latest = value.unwrap_or(self.latest.unwrap_or(0) + 1);
        if self.latest.replace(latest) != Some(latest) {
            self.changed_us = at_us;
            auditor.last_arrival_us = auditor.last_arrival_us.max(at_us);
            auditor.last_progress_us = auditor.last_progress_us.max(at_us);
        }
        value.into_iter().for_each(|value| auditor.note_value(self.counter, value, at_us));
        self.push(auditor, value.map_or(Event::Frame, Event::Value), at_us);
    }

    /// The user has gone offline or paused its reading.
    pub fn interrupt(&mut self, auditor: &mut Auditor, now_us: u64) {
        self.push(auditor, Event::Interrupt, now_us);
    }

    pub fn resume(&mut self, auditor: &mut Auditor, from: Interruption, now_us: u64) {
        self.push(auditor, Event::Resume(from), now_us);
    }

    /// The watcher is owed no bump from now on.
    pub fn leave(&mut self, auditor: &mut Auditor, now_us: u64) {
        if !std::mem::replace(&mut self.has_left, true) {
            self.push(auditor, Event::Leave, now_us);
        }
    }

    pub fn has_left(&self) -> bool {
        self.has_left
    }

    /// Whether the watcher has left, and does not know yet which bumps came before that.
    pub fn is_leaving(&self) -> bool {
        self.has_left && self.owed.is_none()
    }

    pub fn is_waiting_for_news(&self) -> bool {
        !self.queue.is_empty()
    }

    #[inline]
    fn push(&mut self, auditor: &mut Auditor, event: Event, at_us: u64) {
        if self.queue.is_empty() && at_us <= auditor.known_us {
            self.apply(auditor, event, at_us);
        } else {
            self.queue.push_back((event, at_us));
            auditor.waiting.insert(self.user);
        }
    }

    /// Judges the events that were waiting for news. Call it for each user that
    /// [`Auditor::read_news`] returns.
    pub fn catch_up(&mut self, auditor: &mut Auditor) {
        while let Some((event, at_us)) = self.queue.pop_front_if(|it| it.1 <= auditor.known_us) {
            self.apply(auditor, event, at_us);
        }
        auditor.waiting.extend(self.is_waiting_for_news().then_some(self.user));
    }

    #[inline]
    fn apply(&mut self, auditor: &mut Auditor, event: Event, at_us: u64) {
        match event {
            Event::Value(value) => {
                self.judged = Some(value);
                while let Some(bump) = self.reach_next(&auditor.audit.tallies[self.counter], value)
                {
                    self.time(auditor, bump, at_us);
                }
            }
            Event::Frame => {
                self.judged = Some(self.judged.unwrap_or(0) + 1);
                let margin_us = auditor.audit.clock_margin_us();
                self.time_frames(auditor, |frames, tally| frames.count(tally, at_us, margin_us));
            }
            Event::Interrupt => {
                self.time_frames(auditor, FrameCount::end_doubt);
                self.first_timed = usize::MAX;
            }
            Event::Resume(Interruption::Paused) => {
                self.first_timed = auditor.audit.tallies[self.counter].attempts_by(at_us)
            }
            Event::Start | Event::Resume(_) => {
                self.time_frames(auditor, FrameCount::end_doubt);
                let tally = &auditor.audit.tallies[self.counter];
                self.first_timed = tally.attempts_by(at_us);
                if let Count::Frames(frames) = &mut self.count {
                    let old =
                        tally.attempts_by(at_us.saturating_sub(auditor.audit.settings.drain_us));
                    frames.begin_at(self.first_timed, self.first_timed - old);
                }
            }
            Event::Leave => {
                self.owed = Some(auditor.audit.tallies[self.counter].attempts_by(at_us));
                if let Count::Frames(frames) = &mut self.count {
                    frames.has_left = true;
                }
            }
        }
    }

    /// Moves past the next bump if `value` includes it, and returns its index.
    #[inline]
    fn reach_next(&mut self, tally: &Tally, value: i64) -> Option<usize> {
        let shown = value.saturating_sub(self.from(tally));
        let Count::Values { next, reached, .. } = &mut self.count else { return None };
        let bump = tally.bumps.get(*next).filter(|_| *reached < shown)?;
        (*next, *reached) = (*next + 1, *reached + i64::from(!bump.is_withdrawn()));
        Some(*next - 1)
    }

    fn time_frames(
        &mut self,
        auditor: &mut Auditor,
        matches: impl FnOnce(&mut FrameCount, &Tally) -> Matches,
    ) {
        let Count::Frames(frames) = &mut self.count else { return };
        // A frame that was kept may belong to a warmup that is over by now.
        let warmup_us = auditor.audit.warm_us();
        let timed_from_us = if auditor.last_arrival_us >= warmup_us { warmup_us } else { 0 };
        for (bump, at_us) in matches(frames, &auditor.audit.tallies[self.counter]) {
            if at_us >= timed_from_us {
                self.time(auditor, bump, at_us);
            }
        }
    }

    #[inline]
    fn time(&self, auditor: &mut Auditor, index: usize, at_us: u64) {
        let bump = &auditor.audit.tallies[self.counter].bumps[index];
        let due_us = bump.due_us;
        if bump.is_withdrawn() || index < self.first_timed {
            return;
        }
        auditor.sample(self.latency, due_us, at_us);
        if self.shares_latency
            && at_us >= auditor.audit.warm_us()
            && auditor.audit.tallies.count() <= CounterOutcome::MOST_TIMED_APART
        {
            auditor.outcome(self.counter).sample(at_us.saturating_sub(due_us));
        }
    }

    fn from(&self, tally: &Tally) -> i64 {
        match self.count {
            Count::Values { from, .. } => from.unwrap_or_else(|| tally.stood_at()),
            Count::Frames(_) => 0,
        }
    }

    fn should_be(&self, tally: &Tally, owed: usize) -> i64 {
        match &self.count {
            Count::Values { .. } => self.from(tally).saturating_add(tally.sent_among(owed) as i64),
            Count::Frames(frames) => frames.should_be(tally, owed),
        }
    }

    fn is_behind_among(&self, tally: &Tally, owed: usize) -> bool {
        match &self.count {
            Count::Values { .. } => {
                self.latest.unwrap_or(self.from(tally)) < self.should_be(tally, owed)
            }
            Count::Frames(frames) => frames.is_behind(tally, owed),
        }
    }

    /// Whether something is still to come, as far as the news has told.
    pub fn is_behind(&self, auditor: &Auditor) -> bool {
        let tally = &auditor.audit.tallies[self.counter];
        self.is_behind_among(tally, self.owed.unwrap_or(tally.attempts()))
    }

    /// Judges the final count. Bumps sent from `in_flight_from_us` on had no time to arrive, and
    /// are not owed. If that is None, the number of bumps is unknown and the count is not judged.
    /// `at` gives the JSONPath to show in an example.
    pub fn finish(
        mut self,
        auditor: &mut Auditor,
        in_flight_from_us: Option<u64>,
        at: impl FnOnce() -> Option<String>,
    ) {
        self.time_frames(auditor, FrameCount::end_doubt);
        let tally = &auditor.audit.tallies[self.counter];
        let miscount = in_flight_from_us.and_then(|from_us| {
            let owed = tally.attempts_by(from_us).min(self.owed.unwrap_or(usize::MAX));
            // The server may have counted a bump even though its step failed.
            let most = self.from(tally).saturating_add(tally.attempts() as i64);
            let is_ahead = self.judged.is_some_and(|judged| judged > most);
            let is_behind = self.is_behind_among(tally, owed);
            let fault = if is_behind { Fault::Behind } else { is_ahead.then_some(Fault::Ahead)? };
            let should_be = self.should_be(tally, owed);
            Some(Miscount { fault, user: self.user, last: self.latest, should_be, at: at() })
        });
        let outcome = auditor.outcome(self.counter);
        (outcome.latency, outcome.watchers) = (Some(self.latency), outcome.watchers + 1);
        if let Some(miscount) = miscount {
            *if miscount.fault == Fault::Behind {
                &mut outcome.behind
            } else {
                &mut outcome.ahead
            } += 1;
            outcome.add_miscount(miscount);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Audit, Settings};

    const VALUES: Counting = Counting::Values { from: None };
    const FRAMES: Counting = Counting::Frames { own: false };
    const WATCHER: u32 = 7;

    struct Counted(Auditor);

    impl Counted {
        fn new() -> Self {
            Self::with_drain(0)
        }

        fn with_drain(drain_us: u64) -> Self {
            let settings =
                Settings { machines: 1, threads: 1, latencies: 1, drain_us, ..Settings::default() };
            let mut auditor = Auditor::new(Audit::new(settings), 0);
            auditor.counter("votes");
            Self(auditor)
        }

        fn watch(&mut self, counting: Counting, now_us: u64) -> Watcher {
            Watcher::new(&mut self.0, (0, WATCHER), (0, false), counting, now_us)
        }

        fn bump(&mut self, user: u32, times_us: &[u64]) {
            times_us.iter().for_each(|at_us| _ = self.0.bump(0, user, *at_us, *at_us));
        }

        /// Returns the samples that it gives, longest first.
        fn see(&mut self, watcher: &mut Watcher, value: Option<i64>, at_us: u64) -> Vec<u64> {
            watcher.see(&mut self.0, value, at_us);
            self.samples()
        }

        fn samples(&mut self) -> Vec<u64> {
            let samples = self.0.latencies.get(0);
            let mut all = Vec::from_iter(
                samples.histogram().iter_recorded().map(|it| it.value_iterated_to()),
            );
            samples.clear();
            all.reverse();
            all
        }

        fn end(&mut self, watcher: Watcher) -> Option<(Fault, i64)> {
            watcher.finish(&mut self.0, Some(u64::MAX), || None);
            self.0.outcome(0).miscounts.pop().map(|it| (it.fault, it.should_be))
        }
    }

    #[test]
    fn it_counts_from_where_it_stood_and_each_bump_gives_one_sample() {
        for (last, ending) in
            [(1002, Some((Fault::Behind, 1003))), (1003, None), (1004, Some((Fault::Ahead, 1003)))]
        {
            let mut counted = Counted::new();
            let mut watcher = counted.watch(VALUES, 0);
            assert!(counted.see(&mut watcher, Some(1000), 5).is_empty());
            counted.bump(0, &[10, 20, 30]);
            assert_eq!(counted.see(&mut watcher, Some(1002), 100), [90, 80]);
            assert!(counted.see(&mut watcher, Some(1002), 110).is_empty());
            assert_eq!(counted.see(&mut watcher, Some(last), 130) == [100], last > 1002);
            assert_eq!(counted.end(watcher), ending);
        }
    }

    #[test]
    fn a_refused_bump_is_owed_to_nobody_and_times_nothing() {
        for (counting, value) in [(VALUES, Some(1)), (FRAMES, None)] {
            let mut counted = Counted::new();
            let mut watcher = counted.watch(counting, 0);
            counted.bump(0, &[10, 500]);
            counted.0.withdraw(0, 0, 501);
            assert_eq!(counted.see(&mut watcher, value, 505), [5]);
            assert_eq!(counted.end(watcher), None);
        }
    }

    #[test]
    fn a_watcher_is_timed_and_owed_only_while_it_watches() {
        for (counting, value) in [(VALUES, Some(2)), (FRAMES, None)] {
            let mut counted = Counted::new();
            counted.bump(0, &[10]);
            let mut watcher = counted.watch(counting, 20);
            counted.bump(0, &[900]);
            assert_eq!(counted.see(&mut watcher, value, 907), [7]);
            watcher.leave(&mut counted.0, 910);
            counted.bump(0, &[950]);
            assert_eq!(counted.end(watcher), None);
        }
    }

    #[test]
    fn what_waited_for_a_pause_is_owed_and_not_timed() {
        let mut counted = Counted::new();
        let mut watcher = counted.watch(FRAMES, 0);
        watcher.interrupt(&mut counted.0, 5);
        counted.bump(0, &[10, 20]);
        watcher.resume(&mut counted.0, Interruption::Paused, 900);
        assert!(counted.see(&mut watcher, None, 900).is_empty());
        assert_eq!(counted.end(watcher), Some((Fault::Behind, 2)));
    }

    #[test]
    fn frames_are_matched_to_others_bumps_whether_or_not_the_server_sends_users_their_own() {
        for echoes in [false, true] {
            let mut counted = Counted::new();
            let mut watcher = counted.watch(FRAMES, 0);
            counted.bump(WATCHER, &[10]);
            if echoes {
                watcher.see(&mut counted.0, None, 12);
            }
            counted.bump(0, &[20]);
            watcher.see(&mut counted.0, None, 23);
            assert_eq!(counted.end(watcher), None);
            assert_eq!(counted.samples(), if echoes { vec![3, 2] } else { vec![3] });
        }
    }

    /// Each frame takes 35 µs. Returns the fault at the end, and the distinct samples.
    fn count_slow_frames(
        start_us: u64,
        users: [u32; 8],
        frames: usize,
    ) -> (Option<Fault>, Vec<u64>) {
        let mut counted = Counted::with_drain(100);
        (1..).zip(users).for_each(|(nth, user)| counted.bump(user, &[10 * nth]));
        let mut watcher = counted.watch(FRAMES, start_us);
        (1..=8).take(frames).for_each(|nth| watcher.see(&mut counted.0, None, 10 * nth + 35));
        (counted.end(watcher).map(|it| it.0), counted.samples())
    }

    #[test]
    fn frames_for_earlier_or_own_bumps_do_not_make_a_slow_server_look_fast() {
        assert_eq!(count_slow_frames(35, [0; 8], 8), (None, vec![35]));
        let half_own = [WATCHER, 0, WATCHER, 0, WATCHER, 0, WATCHER, 0];
        assert_eq!(count_slow_frames(0, half_own, 8), (None, vec![35]));
        assert_eq!(count_slow_frames(0, half_own, 6).0, Some(Fault::Behind));
    }
}
