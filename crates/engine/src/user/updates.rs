//! What the frames of a counter cost one user: how often they come, and how they grow.

/// The frames that a user got for one counter, or for one family of counters.
#[derive(Clone, Copy, Default)]
pub(super) struct Rate {
    frames: u64,
    first_us: u64,
    last_us: u64,
}

impl Rate {
    pub(super) fn add(&mut self, at_us: u64) {
        if self.frames == 0 {
            self.first_us = at_us;
        }
        (self.frames, self.last_us) = (self.frames + 1, at_us);
    }

    /// The mean from the first frame to the last, over at least a second. From 10 up it is a whole
    /// number, so that the jitter of a 100 ms timer does not read as over 10.
    pub(super) fn per_second(self) -> Option<f64> {
        let seconds = (self.last_us.saturating_sub(self.first_us) as f64 / 1e6).max(1.0);
        let rate = self.frames.checked_sub(1)? as f64 / seconds;
        Some(if rate < 10.0 { (rate * 100.0).round() / 100.0 } else { rate.round() })
    }
}

/// A counter's value, and the size of the update that showed it.
type Point = (i64, u32);

/// Follows the size of the updates over the later part of a count. The earlier part is left out,
/// because an update with a bounded list, such as the last ten names, grows only at first.
#[derive(Clone, Copy)]
pub(super) struct Growth {
    first_value: i64,
    /// Each time the count has doubled, `newer` becomes `older`.
    older: Point,
    newer: Point,
    last: Point,
}

impl Growth {
    pub(super) fn new(point: Point) -> Self {
        Self { first_value: point.0, older: point, newer: point, last: point }
    }

    pub(super) fn add(&mut self, point: Point) {
        let risen = |(value, _): Point| value.saturating_sub(self.first_value);
        if risen(point) > risen(self.newer).saturating_mul(2) {
            self.older = std::mem::replace(&mut self.newer, point);
        }
        self.last = point;
    }

    pub(super) fn bytes_for_each(self) -> f64 {
        let added = self.last.0.saturating_sub(self.older.0);
        if added > 0 {
            (f64::from(self.last.1) - f64::from(self.older.1)) / added as f64
        } else {
            0.0
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn growth(size: impl Fn(u32) -> u32) -> f64 {
        let mut growth = Growth::new((1, size(1)));
        (2..=100).for_each(|likes| growth.add((likes.into(), size(likes))));
        growth.bytes_for_each()
    }

    #[test]
    fn a_list_grows_and_a_count_or_a_bounded_list_does_not() {
        assert_eq!(growth(|likes| 50 + 14 * likes), 14.0);
        assert_eq!(growth(|likes| 50 + 30 * likes.min(20)), 0.0);
        assert!(growth(|likes| 50 + likes.ilog10()) < 0.02);
    }

    #[test]
    fn a_rate_allows_for_jitter_but_not_for_a_burst() {
        let rate = |times_ms: &mut dyn Iterator<Item = u64>| {
            let mut rate = Rate::default();
            times_ms.for_each(|ms| rate.add(ms * 1000));
            rate.per_second()
        };
        assert_eq!(rate(&mut [40].into_iter().chain((1..50).map(|it| it * 100))), Some(10.0));
        assert_eq!(rate(&mut (0..201)), Some(200.0));
        assert_eq!(rate(&mut [0, 4000].into_iter()), Some(0.25));
        assert_eq!(rate(&mut (0..0)), None);
    }
}
