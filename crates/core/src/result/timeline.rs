//! A run over time, in a bounded number of intervals whose width doubles as the run grows.

use std::num::NonZeroU64;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Distribution, Traffic, merge_by_name};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// The samples that ended in this interval, by name. A name with no samples is left out.
    pub latency: IndexMap<String, Distribution>,
    pub traffic: Traffic,
    pub errors: u64,
    /// Connections that dropped and were tried again.
    pub drops: u64,
    /// The most users that were running or connected at once.
    pub users: u64,
}

impl Interval {
    fn merge(&mut self, other: &Interval) {
        merge_by_name(&mut self.latency, &other.latency, Distribution::merge);
        self.traffic.merge(&other.traffic);
        self.errors += other.errors;
        self.drops += other.drops;
        self.users = self.users.max(other.users);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub at_us: u64,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    /// The width of each interval. The run may end part-way through the last.
    #[serde(deserialize_with = "above_zero")]
    pub interval_us: u64,
    pub intervals: Vec<Interval>,
    pub marks: Vec<Mark>,
}

fn above_zero<'de, D: Deserializer<'de>>(stored: D) -> Result<u64, D::Error> {
    NonZeroU64::deserialize(stored).map(NonZeroU64::get)
}

impl Default for Timeline {
    fn default() -> Self {
        Self { interval_us: Self::FIRST_INTERVAL_US, intervals: Vec::new(), marks: Vec::new() }
    }
}

impl Timeline {
    pub const FIRST_INTERVAL_US: u64 = 100_000;
    pub const MAX_INTERVALS: usize = 128;

    /// Adds what happened in the interval that holds `at_us`.
    pub fn add(&mut self, at_us: u64, interval: &Interval) {
        while at_us / self.interval_us >= Self::MAX_INTERVALS as u64 {
            self.widen();
        }
        let index = (at_us / self.interval_us) as usize;
        if self.intervals.len() <= index {
            self.intervals.resize_with(index + 1, Interval::default);
        }
        self.intervals[index].merge(interval);
    }

    /// Adds another round's timeline to this one, aligning their starts.
    pub fn merge(&mut self, other: &Timeline) {
        while self.interval_us < other.interval_us {
            self.widen();
        }
        for (index, interval) in (0..).zip(&other.intervals) {
            self.add(index * other.interval_us, interval);
        }
    }

    fn widen(&mut self) {
        self.interval_us *= 2;
        let mut narrow = std::mem::take(&mut self.intervals).into_iter();
        while let Some(mut wide) = narrow.next() {
            if let Some(second) = narrow.next() {
                wide.merge(&second);
            }
            self.intervals.push(wide);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_takes_no_more_intervals_than_a_minute_and_loses_nothing() {
        let mut timeline = Timeline::default();
        for second in 0..86_400 {
            timeline.add(second * 1_000_000, &Interval { errors: 1, ..Interval::default() });
        }
        assert!(timeline.intervals.len() <= Timeline::MAX_INTERVALS);
        assert_eq!(timeline.intervals.iter().map(|interval| interval.errors).sum::<u64>(), 86_400);
    }

    #[test]
    fn intervals_of_no_width_are_refused_when_read() {
        let stored = serde_json::to_string(&Timeline::default()).unwrap();
        assert!(serde_json::from_str::<Timeline>(&stored).is_ok());
        assert!(serde_json::from_str::<Timeline>(&stored.replace("100000", "0")).is_err());
    }
}
