//! The clock of a run.

use std::time::Instant;

/// Tells the time in microseconds since the run began.
#[derive(Clone, Copy)]
pub struct Clock(pub(super) Instant);

impl Clock {
    #[inline]
    pub fn now_us(self) -> u64 {
        let elapsed = self.0.elapsed();
        elapsed.as_secs() * 1_000_000 + u64::from(elapsed.subsec_micros())
    }
}
