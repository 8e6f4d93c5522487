//! The clock of a run.

use std::time::{Duration, Instant};

/// Tells the time in microseconds since the run began.
#[derive(Clone, Copy)]
pub struct Clock(pub(super) Instant);

impl Clock {
    /// The clock that stands at 0 until this one reaches `origin_us`.
    pub(crate) fn from(self, origin_us: u64) -> Self {
        Self(self.0 + Duration::from_micros(origin_us))
    }

    #[inline]
    pub fn now_us(self) -> u64 {
        let elapsed = self.0.elapsed();
        elapsed.as_secs() * 1_000_000 + u64::from(elapsed.subsec_micros())
    }
}
