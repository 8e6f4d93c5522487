//! Estimates the offset between this machine's clock and Redis' clock, which all machines of a run
//! use as their common time.
//!
//! Redis reads its clock between our request and its reply, so each exchange gives a lower and an
//! upper bound on the offset, whatever the network route. The bounds of many exchanges are
//! intersected. They widen as time passes, because clocks drift.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// How fast two clocks may drift apart between exchanges: 100 parts in a million.
const DRIFT_DIVISOR: i64 = 10_000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Estimate {
    origin: Instant,
    /// The current estimate of Redis' time at `origin`.
    pub offset_us: i64,
    /// The largest possible error of the estimate. If a clock has just jumped, it includes the size
    /// of the jump.
    pub uncertainty_us: u64,
}

impl Estimate {
    pub(crate) fn redis_us(&self, at: Instant) -> i64 {
        self.offset_us + at.duration_since(self.origin).as_micros() as i64
    }

    pub(crate) fn instant(&self, redis_us: i64) -> Instant {
        self.origin + Duration::from_micros((redis_us - self.offset_us).max(0) as u64)
    }
}

/// One `TIME` request: when it was sent, the time that Redis gave, and when the reply arrived.
pub(crate) struct Exchange(pub Instant, pub i64, pub Instant);

pub(crate) struct Estimator {
    origin: Instant,
    /// The bounds on the offset, and the local time at which they were found.
    known: Option<(RangeInclusive<i64>, i64)>,
}

fn middle(bounds: &RangeInclusive<i64>) -> i64 {
    bounds.start().midpoint(*bounds.end())
}

impl Estimator {
    pub(crate) fn new(origin: Instant) -> Self {
        Self { origin, known: None }
    }

    /// Updates the estimate from `exchanges`, which were made back to back. The uncertainty allows
    /// for drift until the next update, about `period` from now.
    pub(crate) fn add(&mut self, exchanges: &[Exchange], period: Duration) -> Estimate {
        let local_us = |at: Instant| at.duration_since(self.origin).as_micros() as i64;
        let (mut surprise_us, mut before) = (0, None);
        for Exchange(asked, redis_us, answered) in exchanges {
            let now_us = local_us(*answered);
            // Both clocks were cut to whole microseconds.
            let mut bounds = redis_us - now_us - 1..=redis_us - local_us(*asked) + 1;
            if let Some((known, since_us)) = self.known.take() {
                let drift_us = (now_us - since_us) / DRIFT_DIVISOR;
                let both = (known.start() - drift_us).max(*bounds.start())
                    ..=(known.end() + drift_us).min(*bounds.end());
                // Bounds that do not overlap mean that a clock was set or runs far too fast, so the
                // old bounds are dropped.
                if both.is_empty() {
                    before = before.or(Some(middle(&known)))
                } else {
                    bounds = both
                }
            }
            surprise_us = before.map_or(0, |before: i64| before.abs_diff(middle(&bounds)));
            self.known = Some((bounds, now_us));
        }
        let (bounds, _) = self.known.as_ref().expect("at least one exchange");
        let to_come_us = period.as_micros() as u64 / DRIFT_DIVISOR as u64;
        let uncertainty_us = bounds.end().abs_diff(*bounds.start()).div_ceil(2) + to_come_us;
        Estimate {
            origin: self.origin,
            offset_us: middle(bounds),
            uncertainty_us: uncertainty_us + surprise_us,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: Duration = Duration::from_millis(500);

    /// An exchange at `at_us` whose request and reply take these times, with Redis' clock
    /// `offset_us` ahead.
    fn exchange(
        origin: Instant,
        at_us: i64,
        (there, back): (i64, i64),
        offset_us: i64,
    ) -> Exchange {
        let instant = |us: i64| origin + Duration::from_micros(us as u64);
        Exchange(instant(at_us), at_us + there + offset_us, instant(at_us + there + back))
    }

    #[test]
    fn it_follows_a_drifting_clock_over_a_lopsided_route_and_is_never_surer_than_it_is_right() {
        let origin = Instant::now();
        let mut estimator = Estimator::new(origin);
        for round in 0..2000 {
            let (at_us, offset_us) = (round * 500_000, 5_000_000 + round * 25);
            let ways = if round % 4 == 0 { (40, 160) } else { (9000, 300) };
            let estimate = estimator.add(&[exchange(origin, at_us, ways, offset_us)], PERIOD);
            assert!(estimate.offset_us.abs_diff(offset_us) <= estimate.uncertainty_us);
            assert!(estimate.uncertainty_us < 350, "{estimate:?}");
        }
    }

    #[test]
    fn a_clock_that_is_set_shows_as_uncertainty_and_is_then_followed() {
        let origin = Instant::now();
        let mut estimator = Estimator::new(origin);
        let estimates =
            [(0, 0), (500_000, 70_000), (1_000_000, 70_000)].map(|(at_us, offset_us)| {
                let estimate =
                    estimator.add(&[exchange(origin, at_us, (50, 50), offset_us)], PERIOD);
                (estimate.offset_us, estimate.uncertainty_us)
            });
        assert_eq!(estimates, [(0, 101), (70_000, 70_101), (70_000, 101)]);
    }
}
