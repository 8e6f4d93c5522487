//! Computes when users start, how many rounds a loop has, and how long to pause before reconnecting.
//! These are pure functions, so a stalled server cannot move or skip anything in the schedule.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use chatstorm_scenario::plan::{Group, Start, Stretch};

/// When each of a group's users is due, in order. Every thread computes the same times.
///
/// Poisson arrivals are drawn given their number, which makes them independent uniform draws in
/// sorted order. So a group has as many users, over as long a time, however they are spaced.
pub(crate) fn starts_us(group: &Group, seed: u64) -> impl Iterator<Item = u64> {
    let over_us = if let Start::Spread(over_us) = group.start { over_us } else { 0 };
    let even = Stretch { length_us: over_us, users: group.users as f64, rise: 0.0 };
    let stretches = if group.stages.is_empty() { vec![even] } else { group.stages.clone() };
    let all: f64 = stretches.iter().map(|stretch| stretch.users).sum();
    let mut random = SmallRng::seed_from_u64(seed ^ (!group.first_id).rotate_left(32));
    let mut share_left = 1.0;
    (0..group.users).map(move |index| match () {
        () if group.is_poisson => {
            share_left *= random.random::<f64>().powf(1.0 / (group.users - index) as f64);
            staged_us(&stretches, (1.0 - share_left) * all)
        }
        () if group.stages.is_empty() => spread_us(index, group.users, over_us),
        () => staged_us(&stretches, index as f64),
    })
}

/// The time by which `place` users have started.
fn staged_us(stretches: &[Stretch], mut place: f64) -> u64 {
    let mut start_us = 0u64;
    for &Stretch { length_us, users, rise } in stretches {
        if place < users {
            // By a share `t` of the time, `(1 - rise) t + rise t²` of its users are due.
            let (share, slope) = (place / users, 1.0 - rise);
            let root = slope + (slope * slope + 4.0 * rise * share).sqrt();
            let time = if share > 0.0 { 2.0 * share / root } else { 0.0 };
            return start_us + (time * length_us as f64).round() as u64;
        }
        (place, start_us) = (place - users, start_us.saturating_add(length_us));
    }
    start_us
}

/// When the user at `index` is due, of `users` spread evenly over `over_us`.
fn spread_us(index: u64, users: u64, over_us: u64) -> u64 {
    (u128::from(index) * u128::from(over_us) / u128::from(users)) as u64
}

/// How many rounds of `every` start within a length of time, when the first is at `offset_us`.
pub(crate) fn rounds(length_us: u64, interval_us: u64, offset_us: u64) -> u64 {
    length_us.saturating_sub(offset_us).div_ceil(interval_us)
}

/// The pause before a reconnect attempt, counted from 0: it doubles up to the longest, and `jitter`,
/// from 0 to 1, spreads it over its upper half so that users do not return in step.
pub(crate) fn backoff_us((first_us, longest_us): (u64, u64), attempt: u64, jitter: f64) -> u64 {
    let full = (first_us as f64 * 2f64.powi(attempt.min(64) as i32)).min(longest_us as f64);
    (full * (0.5 + jitter / 2.0)) as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use chatstorm_scenario::{Choices, Scenario};

    fn starts(size: &str, seed: u64) -> Vec<u64> {
        let text =
            format!("{{ target: 'ws://a', groups: {{ g: {{ {size}, steps: [get: /] }} }} }}");
        let suite = Scenario::from_text("t", text).plan(&Choices::default()).unwrap();
        let starts: Vec<u64> = starts_us(&suite.stages[0].plans[0].groups[0], seed).collect();
        assert!(starts.is_sorted());
        starts
    }

    fn counts(starts: &[u64], width_us: u64) -> Vec<usize> {
        let mut counts = vec![0; (starts[starts.len() - 1] / width_us + 1) as usize];
        starts.iter().for_each(|at_us| counts[(at_us / width_us) as usize] += 1);
        counts
    }

    #[test]
    fn a_rate_ramps_holds_spikes_and_returns() {
        let stages = "arrive: 0/s, stages: [{ ramp: 2s, to: 400/s }, hold: 1s, \
            { spike: 1s, to: 900/s }, hold: 1s, { spike: 1s, to: 0/s }, { ramp: 2s, to: 0/s }]";
        assert_eq!(counts(&starts(stages, 0), 1_000_000), [100, 300, 400, 900, 400, 0, 300, 100]);
    }

    #[test]
    fn users_are_added_stage_by_stage() {
        let stages = "users: 1, stages: [hold: 1s, { ramp: 1s, to: 3 }, { spike: 1s, to: 5 }, { ramp: 1s, to: 6 }]";
        assert_eq!(starts(stages, 0), [0, 1000, 1500, 2000, 2000, 3000].map(|ms| ms * 1000));
    }

    #[test]
    fn poisson_arrivals_have_exponential_gaps_and_follow_the_seed_and_the_stages() {
        let steady = "arrive: 1000/s, for: 20s, spacing: poisson";
        let all = starts(steady, 1);
        assert!(all.len() == 20_000 && all[19_999] <= 20_000_000);
        for gap_us in [100, 1000, 3000] {
            let longer = all.windows(2).filter(|two| two[1] - two[0] > gap_us).count();
            let expected = (-(gap_us as f64) / 1000.0).exp();
            assert!((longer as f64 / 20_000.0 - expected).abs() < 0.01, "{gap_us}: {longer}");
        }
        assert!(all == starts(steady, 1) && all != starts(steady, 2));

        let ramp = "arrive: 0/s, stages: [{ ramp: 2s, to: 4000/s }], spacing: poisson";
        assert!(counts(&starts(ramp, 1), 1_000_000)[0].abs_diff(1000) < 100);
    }

    #[test]
    fn a_spread_is_even_and_does_not_overflow() {
        assert_eq!([0, 1, 2, 3].map(|index| spread_us(index, 4, 1000)), [0, 250, 500, 750]);
        assert_eq!(spread_us(1 << 31, 1 << 32, 1 << 48), 1 << 47);
    }

    #[test]
    fn rounds_are_those_that_start_before_the_end() {
        assert_eq!([0, 1000, 1001].map(|length| rounds(length, 100, 0)), [0, 10, 11]);
        assert_eq!([0, 1000, 1001].map(|length| rounds(length, 100, 99)), [0, 10, 10]);
    }

    #[test]
    fn users_slower_than_the_loop_is_long_still_add_up_to_their_rate() {
        assert_eq!((0..100).map(|offset| rounds(30, 100, offset)).sum::<u64>(), 30);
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
