//! One user's view of one counter.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;

use super::Tally;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Behind { should_be: i64 },
    Exact,
    Ahead { should_be: i64 },
}

pub struct Watcher {
    from: Option<i64>,
    pub last: Option<i64>,
    /// The next bump to reach it, and how many have.
    next: usize,
    reached: i64,
    /// Bumps from before it watched are owed, but their wait was not the server's doing.
    first_timed: usize,
    /// Once it has left: how many bumps it is owed.
    owed: Option<usize>,
    backlog: Option<Box<Backlog>>,
}

/// What waits to be judged until the tally has been told that far.
#[derive(Default)]
struct Backlog {
    began_us: Option<u64>,
    left_us: Option<u64>,
    values: VecDeque<(i64, u64)>,
}

impl Watcher {
    pub fn new(tally: &Tally, from: Option<i64>) -> Self {
        from.into_iter().for_each(|from| _ = tally.given.set(from));
        let first_timed = tally.attempts();
        Self { from, last: None, next: 0, reached: 0, first_timed, owed: None, backlog: None }
    }

    /// For a tally that is told later. It judges nothing but in [`Self::catch_up`].
    pub fn patient(tally: &Tally, from: Option<i64>, now_us: u64) -> Self {
        let backlog = Backlog { began_us: Some(now_us), ..Backlog::default() };
        Self { first_timed: usize::MAX, backlog: Some(Box::new(backlog)), ..Self::new(tally, from) }
    }

    /// The last value that it saw, judged or not.
    pub fn latest(&self) -> Option<i64> {
        let waiting = self.backlog.as_ref().and_then(|backlog| backlog.values.back());
        waiting.map(|(value, _)| *value).or(self.last)
    }

    /// Calls `sample` with each latency, and when it ended.
    pub fn catch_up(&mut self, tally: &Tally, mut sample: impl FnMut(u64, u64)) {
        let Some(mut backlog) = self.backlog.take() else { return };
        let known_us = tally.known_us.load(SeqCst);
        if let Some(began_us) = backlog.began_us.take_if(|at_us| *at_us <= known_us) {
            self.first_timed = tally.attempts_by(began_us);
        }
        if let Some(left_us) = backlog.left_us.take_if(|at_us| *at_us <= known_us) {
            self.limit(tally.attempts_by(left_us));
        }
        // Its own first values may be what tells the tally where the counter stood.
        while backlog.began_us.is_none()
            && let Some((value, at_us)) = backlog.values.pop_front_if(|it| it.1 <= known_us)
        {
            self.see(tally, value, at_us, |us| sample(us, at_us));
        }
        self.backlog = Some(backlog);
    }

    pub fn has_caught_up(&self) -> bool {
        self.backlog.as_ref().is_none_or(|it| it.left_us.is_none() && it.values.is_empty())
    }

    /// It is owed no bump from now on.
    pub fn leave(&mut self, tally: &Tally, now_us: u64) {
        match &mut self.backlog {
            Some(backlog) if self.owed.is_none() => _ = backlog.left_us.get_or_insert(now_us),
            _ => self.limit(tally.attempts()),
        }
    }

    /// Whether something may still be to come.
    pub fn is_behind(&self, tally: &Tally) -> bool {
        let is_leaving = self.backlog.as_ref().is_some_and(|backlog| backlog.left_us.is_some());
        is_leaving || matches!(self.standing(tally), Standing::Behind { .. })
    }

    pub fn from(&self, tally: &Tally) -> i64 {
        self.from.unwrap_or_else(|| tally.stood_at())
    }

    /// Calls `sample` with the latency of each bump that this value shows for the first time.
    #[inline]
    pub fn see(&mut self, tally: &Tally, value: i64, at_us: u64, mut sample: impl FnMut(u64)) {
        if let Some(backlog) = &mut self.backlog {
            return backlog.values.push_back((value, at_us));
        }
        self.last = Some(value);
        if at_us < tally.first_sent_us.load(SeqCst) {
            return tally.stood_at_least_at(value);
        }
        let shown = value.saturating_sub(self.from(tally));
        while self.reached < shown
            && let Some(bump) = tally.bumps.get(self.next)
        {
            if !bump.withdrawn.load(SeqCst) {
                self.reached += 1;
                if self.next >= self.first_timed {
                    sample(at_us.saturating_sub(bump.due_us));
                }
            }
            self.next += 1;
        }
    }

    /// It is owed nothing after the first `attempts` bumps.
    pub fn limit(&mut self, attempts: usize) {
        self.owed = Some(self.owed.map_or(attempts, |owed| owed.min(attempts)));
    }

    pub fn has_left(&self) -> bool {
        self.owed.is_some() || self.backlog.as_ref().is_some_and(|it| it.left_us.is_some())
    }

    pub fn standing(&self, tally: &Tally) -> Standing {
        let from = self.from(tally);
        let should_be =
            from.saturating_add(tally.sent_among(self.owed.unwrap_or(tally.attempts())) as i64);
        match self.last.unwrap_or(from) {
            last if last < should_be => Standing::Behind { should_be },
            // A bump whose step failed may have counted all the same.
            last if last > from.saturating_add(tally.attempts() as i64) => {
                Standing::Ahead { should_be }
            }
            _ => Standing::Exact,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn see(watcher: &mut Watcher, tally: &Tally, value: i64, at_us: u64) -> Vec<u64> {
        let mut samples = Vec::new();
        watcher.see(tally, value, at_us, |us| samples.push(us));
        samples
    }

    #[test]
    fn it_counts_from_where_it_stood_and_each_bump_gives_one_sample() {
        let tally = Tally::default();
        let mut watcher = Watcher::new(&tally, None);
        assert!(see(&mut watcher, &tally, 1000, 5).is_empty());
        [10, 20, 30].into_iter().for_each(|at| _ = tally.bump(at, at));
        assert_eq!(see(&mut watcher, &tally, 1002, 100), [90, 80]);
        assert!(see(&mut watcher, &tally, 1002, 110).is_empty());
        assert_eq!(watcher.standing(&tally), Standing::Behind { should_be: 1003 });
        assert_eq!(see(&mut watcher, &tally, 1003, 130), [100]);
        assert_eq!(watcher.standing(&tally), Standing::Exact);
        assert!(see(&mut watcher, &tally, 1004, 140).is_empty());
        assert_eq!(watcher.standing(&tally), Standing::Ahead { should_be: 1003 });
    }

    #[test]
    fn a_refused_bump_is_owed_to_nobody_and_times_nothing() {
        let tally = Tally::default();
        let mut watcher = Watcher::new(&tally, None);
        tally.withdraw(tally.bump(10, 10));
        tally.bump(500, 500);
        assert_eq!(see(&mut watcher, &tally, 1, 505), [5]);
        assert_eq!(
            (watcher.standing(&tally), tally.sent(), tally.unconfirmed()),
            (Standing::Exact, 1, 1)
        );
    }

    #[test]
    fn a_watcher_is_timed_and_owed_only_while_it_watches() {
        let tally = Tally::default();
        tally.bump(10, 10);
        let mut watcher = Watcher::new(&tally, None);
        tally.bump(9000, 9000);
        assert_eq!(see(&mut watcher, &tally, 2, 9007), [7]);
        watcher.limit(tally.attempts());
        tally.bump(9500, 9500);
        assert_eq!(watcher.standing(&tally), Standing::Exact);
    }

    #[test]
    fn a_tally_that_is_told_later_gives_the_same_samples() {
        let (tally, mut samples) = (Tally::told_later(), Vec::new());
        let mut watcher = Watcher::patient(&tally, None, 15);
        [(1000, 5), (1002, 100), (1003, 130)].into_iter().for_each(|(value, at_us)| {
            assert!(see(&mut watcher, &tally, value, at_us).is_empty());
        });
        watcher.leave(&tally, 140);
        tally.stood_at_least_at(1000);
        [10, 20, 30, 150].into_iter().for_each(|at| _ = tally.bump(at, at));

        tally.is_told_until(120);
        watcher.catch_up(&tally, |us, _| samples.push(us));
        assert_eq!((&samples[..], watcher.is_behind(&tally)), (&[80][..], true));
        tally.is_told_until(160);
        watcher.catch_up(&tally, |us, _| samples.push(us));
        assert_eq!((&samples[..], watcher.standing(&tally)), (&[80, 100][..], Standing::Exact));
    }
}
