//! When to send a heartbeat, and when to give up on a silent server.

use chatstorm_core::failure::Failure;
use chatstorm_core::result::ErrorKind;

const NEVER: u64 = u64::MAX;
/// The shortest timeout. A scenario may set a short `heartbeat` to add load, and that must not make
/// a busy server look dead.
const MIN_TIMEOUT_US: u64 = 5_000_000;

pub(crate) struct Heartbeat {
    every_us: u64,
    next_us: u64,
    timeout_us: u64,
    give_up_us: u64,
    /// Whether the timeout runs from the heartbeat that we sent, and not from the last message
    /// received.
    asks: bool,
}

impl Heartbeat {
    pub(crate) const NONE: Self =
        Self { every_us: NEVER, next_us: NEVER, timeout_us: NEVER, give_up_us: NEVER, asks: false };

    /// A heartbeat that the server must answer, each time before the next is due.
    pub(crate) fn asking(every_us: u64) -> Self {
        Self { every_us, timeout_us: every_us.max(MIN_TIMEOUT_US), asks: true, ..Self::NONE }
    }

    /// Heartbeats that each side sends independently. None turns off our heartbeat, or the timeout
    /// for the server's.
    pub(crate) fn two_way(every_us: Option<u64>, timeout_us: Option<u64>) -> Self {
        let [every_us, timeout_us] = [every_us, timeout_us].map(|us| us.unwrap_or(NEVER));
        Self { every_us, timeout_us, ..Self::NONE }
    }

    /// The timeout for a server that sends something at this interval.
    pub(crate) fn timeout_for(interval_us: u64) -> u64 {
        interval_us.saturating_mul(2).max(MIN_TIMEOUT_US)
    }

    pub(crate) fn start(&mut self, now_us: u64) {
        self.next_us = now_us.saturating_add(self.every_us);
        self.heard(now_us);
    }

    #[inline]
    pub(crate) fn heard(&mut self, now_us: u64) {
        self.give_up_us = if self.asks { NEVER } else { now_us.saturating_add(self.timeout_us) };
    }

    #[inline]
    pub(crate) fn deadline_us(&self) -> Option<u64> {
        Some(self.next_us.min(self.give_up_us)).filter(|us| *us != NEVER)
    }

    /// Call this at the deadline. It fails if the server has timed out, and otherwise the caller
    /// must send a heartbeat.
    pub(crate) fn beat(&mut self, now_us: u64) -> Result<(), Failure> {
        if now_us >= self.give_up_us {
            let what = if self.asks { "did not answer a heartbeat" } else { "was silent" };
            let waited = chatstorm_core::format::duration(self.timeout_us);
            let words = format!("the server's heartbeat stopped: it {what} for {waited}");
            return Err(Failure::new(ErrorKind::Closed, words));
        }
        self.next_us = now_us.saturating_add(self.every_us);
        self.give_up_us = self.give_up_us.min(now_us.saturating_add(self.timeout_us));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000;

    #[test]
    fn a_heartbeat_that_we_sent_late_still_gets_its_full_time() {
        let mut heartbeat = Heartbeat::asking(10 * SECOND);
        heartbeat.start(0);
        assert!(heartbeat.beat(60 * SECOND).is_ok());
        assert_eq!(heartbeat.deadline_us(), Some(70 * SECOND));
        heartbeat.heard(61 * SECOND);
        assert!(heartbeat.beat(70 * SECOND).is_ok());
        assert!(heartbeat.beat(80 * SECOND).is_err());
    }

    #[test]
    fn our_own_heartbeats_do_not_excuse_a_silent_server() {
        let mut heartbeat = Heartbeat::two_way(Some(2 * SECOND), Some(3 * SECOND));
        heartbeat.start(0);
        assert!(heartbeat.beat(2 * SECOND).is_ok());
        assert_eq!(heartbeat.deadline_us(), Some(3 * SECOND));
        assert!(heartbeat.beat(3 * SECOND).is_err());
    }
}
