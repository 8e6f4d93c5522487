//! Counters: a number that users bump and watch, with no stamp to tell one bump from another.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

const NOTHING_SEEN: i64 = i64::MIN;

struct Bump {
    due_us: u64,
    /// Its step failed.
    withdrawn: AtomicBool,
}

/// What all workers share about one counter. Reading it takes no lock.
pub struct Tally {
    bumps: boxcar::Vec<Bump>,
    withdrawn: AtomicU64,
    first_sent_us: AtomicU64,
    highest_before: AtomicI64,
    /// The `from` that a watcher was given.
    given: OnceLock<i64>,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            bumps: boxcar::Vec::new(),
            withdrawn: AtomicU64::new(0),
            first_sent_us: AtomicU64::new(u64::MAX),
            highest_before: AtomicI64::new(NOTHING_SEEN),
            given: OnceLock::new(),
        }
    }
}

impl Tally {
    /// Call it before the bump leaves. Returns its index, for [`Self::withdraw`].
    pub fn bump(&self, due_us: u64, now_us: u64) -> usize {
        self.first_sent_us.fetch_min(now_us, SeqCst);
        self.bumps.push(Bump { due_us, withdrawn: AtomicBool::new(false) })
    }

    pub fn withdraw(&self, index: usize) {
        self.bumps[index].withdrawn.store(true, SeqCst);
        self.withdrawn.fetch_add(1, SeqCst);
    }

    pub fn unconfirmed(&self) -> u64 {
        self.withdrawn.load(SeqCst)
    }

    /// How many bumps there have been, confirmed or not.
    pub fn attempts(&self) -> usize {
        self.bumps.count()
    }

    pub fn sent(&self) -> u64 {
        self.sent_among(self.attempts())
    }

    fn sent_among(&self, attempts: usize) -> u64 {
        match self.unconfirmed() {
            0 => attempts as u64,
            all if attempts == self.attempts() => (attempts as u64).saturating_sub(all),
            _ => self
                .bumps
                .iter()
                .take(attempts)
                .filter(|(_, bump)| !bump.withdrawn.load(SeqCst))
                .count() as u64,
        }
    }

    /// How many bumps there had been before the first that was due at `at_us` or later.
    pub fn attempts_before(&self, at_us: u64) -> usize {
        self.bumps.iter().take_while(|(_, bump)| bump.due_us < at_us).count()
    }

    /// What it counted from, for the result.
    pub fn from(&self) -> i64 {
        self.given.get().copied().unwrap_or_else(|| self.stood_at())
    }

    /// The highest value seen before the first bump, or else 0.
    fn stood_at(&self) -> i64 {
        Some(self.highest_before.load(SeqCst)).filter(|seen| *seen != NOTHING_SEEN).unwrap_or(0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Behind { should_be: i64 },
    Exact,
    Ahead { should_be: i64 },
}

/// One user's view of one counter.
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
}

impl Watcher {
    pub fn new(tally: &Tally, from: Option<i64>) -> Self {
        from.into_iter().for_each(|from| _ = tally.given.set(from));
        Self { from, last: None, next: 0, reached: 0, first_timed: tally.attempts(), owed: None }
    }

    pub fn from(&self, tally: &Tally) -> i64 {
        self.from.unwrap_or_else(|| tally.stood_at())
    }

    /// Calls `sample` with the latency of each bump that this value shows for the first time.
    #[inline]
    pub fn see(&mut self, tally: &Tally, value: i64, at_us: u64, mut sample: impl FnMut(u64)) {
        self.last = Some(value);
        if at_us < tally.first_sent_us.load(SeqCst) {
            tally.highest_before.fetch_max(value, SeqCst);
            return;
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
        self.owed.is_some()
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
}
