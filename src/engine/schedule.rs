//! When things are due, as pure functions: a stall moves nothing and skips nothing.

/// When the user at `index` is due, of `users` spread evenly over `over_us`.
pub fn spread_us(index: u64, users: u64, over_us: u64) -> u64 {
    (u128::from(index) * u128::from(over_us) / u128::from(users)) as u64
}

/// How many rounds of `every` fit in a length of time.
pub fn rounds(length_us: u64, interval_us: u64) -> u64 {
    length_us.div_ceil(interval_us)
}

/// The pause before a reconnect attempt, counted from 0: it doubles up to the longest, and `jitter`,
/// from 0 to 1, spreads it over its upper half so that users do not return in step.
pub fn backoff_us((first_us, longest_us): (u64, u64), attempt: u64, jitter: f64) -> u64 {
    let full = (first_us as f64 * 2f64.powi(attempt.min(64) as i32)).min(longest_us as f64);
    (full * (0.5 + jitter / 2.0)) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spread_is_even_and_does_not_overflow() {
        assert_eq!([0, 1, 2, 3].map(|index| spread_us(index, 4, 1000)), [0, 250, 500, 750]);
        assert_eq!(spread_us(1 << 31, 1 << 32, 1 << 48), 1 << 47);
    }

    #[test]
    fn rounds_are_those_that_start_before_the_end() {
        assert_eq!([0, 1000, 1001].map(|length| rounds(length, 100)), [0, 10, 11]);
    }

    #[test]
    fn backoff_doubles_up_to_its_limit() {
        assert_eq!(
            [0, 1, 2, 3, 999].map(|attempt| backoff_us((100, 500), attempt, 1.0)),
            [100, 200, 400, 500, 500]
        );
        assert_eq!(backoff_us((100, 500), 1, 0.0), 100);
    }
}
