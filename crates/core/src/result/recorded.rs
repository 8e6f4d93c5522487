//! A figure of the scenario's own, made of the values that its `record` steps gave.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The count, sum, minimum and maximum are exact. If `count` is 0, the others are 0 and
/// meaningless.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recorded {
    pub count: u64,
    pub sum: f64,
    pub min: f64,
    pub max: f64,
    buckets: Buckets,
}

impl Recorded {
    /// A value that is not finite is left out, because JSON could not store it.
    pub fn add(&mut self, value: f64) {
        if value.is_finite() {
            self.widen(1, value, value, value);
            self.buckets.add(Bucket::of(value), 1);
        }
    }

    pub fn merge(&mut self, other: &Recorded) {
        if other.count > 0 {
            self.widen(other.count, other.sum, other.min, other.max);
            other.buckets.0.iter().for_each(|(bucket, times)| self.buckets.add(*bucket, *times));
        }
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.within_range(self.sum / self.count as f64))
    }

    /// The value at a quantile from 0 to 1, to four significant digits. None if there is no value.
    pub fn quantile(&self, quantile: f64) -> Option<f64> {
        // In floating point 0.07 × 100 is just over 7, which must not round up to the eighth value.
        let rank = (quantile * self.count as f64 * (1.0 - f64::EPSILON)).ceil() as u64;
        let mut seen = 0u64;
        let (bucket, _) = self.buckets.0.iter().find(|(_, times)| {
            seen = seen.saturating_add(**times);
            seen >= rank
        })?;
        Some(match rank {
            0 | 1 => self.min,
            _ if rank >= self.count => self.max,
            _ => self.within_range(bucket.value()),
        })
    }

    fn within_range(&self, value: f64) -> f64 {
        value.max(self.min).min(self.max)
    }

    fn widen(&mut self, count: u64, sum: f64, min: f64, max: f64) {
        (self.min, self.max) =
            if self.count == 0 { (min, max) } else { (self.min.min(min), self.max.max(max)) };
        self.count = self.count.saturating_add(count);
        self.sum = (self.sum + sum).clamp(f64::MIN, f64::MAX);
    }
}

/// A value rounded to four significant digits, packed so that buckets sort as their values do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Bucket(i32);

impl Bucket {
    /// Added to the power of ten, to make it positive.
    const BIAS: i32 = 400;

    fn of(value: f64) -> Self {
        if !value.is_normal() {
            return Self(0);
        }
        let power = value.abs().log10().floor();
        let (power, digits) = match (value.abs() / 10f64.powf(power) * 1000.0).round() as i32 {
            10_000.. => (power as i32 + 1, 1000),
            digits => (power as i32, digits),
        };
        Self(((power + Self::BIAS) * 10_000 + digits) * value.signum() as i32)
    }

    fn value(self) -> f64 {
        let (power, digits) = (self.0.abs() / 10_000 - Self::BIAS, self.0 % 10_000);
        // Parsing gives the nearest number to the decimal, which multiplying does not.
        let value: f64 = format!("{digits}e{}", power - 3).parse().expect("it is a number");
        value.clamp(f64::MIN, f64::MAX)
    }
}

/// How many values fell in each bucket. There are at most 9,000 buckets for each power of ten,
/// however many values are added. They are stored as pairs of a value and a count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(f64, u64)>", into = "Vec<(f64, u64)>")]
struct Buckets(BTreeMap<Bucket, u64>);

impl Buckets {
    fn add(&mut self, bucket: Bucket, times: u64) {
        let count = self.0.entry(bucket).or_default();
        *count = count.saturating_add(times);
    }
}

impl From<Vec<(f64, u64)>> for Buckets {
    fn from(pairs: Vec<(f64, u64)>) -> Self {
        let mut buckets = Self::default();
        pairs.into_iter().for_each(|(value, times)| buckets.add(Bucket::of(value), times));
        buckets
    }
}

impl From<Buckets> for Vec<(f64, u64)> {
    fn from(buckets: Buckets) -> Self {
        buckets.0.into_iter().map(|(bucket, times)| (bucket.value(), times)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: impl IntoIterator<Item = f64>) -> Recorded {
        let mut recorded = Recorded::default();
        values.into_iter().for_each(|value| recorded.add(value));
        recorded
    }

    #[test]
    fn percentiles_keep_four_digits_and_the_ends_are_exact() {
        let it = of([-123_456.0, -2.5, 0.0, 0.001_234_56, 99_996.0, 123_456.0, 7_654_321.0]);
        let all = (1..=7).map(|nth| it.quantile(f64::from(nth) / 7.0).unwrap());
        let expected = [-123_456.0, -2.5, 0.0, 0.001_235, 100_000.0, 123_500.0, 7_654_321.0];
        assert_eq!(Vec::from_iter(all), expected);
        assert_eq!(of((1..=100).map(f64::from)).quantile(0.07), Some(7.0));
        assert_eq!(of([123_456.0; 9]).quantile(0.5), Some(123_456.0));
    }

    #[test]
    fn merging_is_the_same_as_adding_to_one() {
        let mut merged = Recorded::default();
        assert_eq!((merged.mean(), merged.quantile(0.5)), (None, None));
        for part in [of([5.0, 7.0]), of([]), of([3.0, f64::NAN, f64::INFINITY])] {
            merged.merge(&part);
        }
        assert_eq!(merged, of([5.0, 7.0, 3.0]));
        assert_eq!((merged.count, merged.sum, merged.min, merged.max), (3, 15.0, 3.0, 7.0));
    }

    #[test]
    fn a_power_of_ten_has_a_bounded_number_of_buckets() {
        assert_eq!(of((100_000..999_000).map(f64::from)).buckets.0.len(), 8991);
    }

    #[test]
    fn the_most_extreme_values_can_be_stored() {
        let it = of([f64::MAX, f64::MAX, f64::MIN, 1e-300, 5e-324, -0.0, 0.1, 1000.0, 999.99]);
        let stored = serde_json::to_string(&it).unwrap();
        assert_eq!(serde_json::from_str::<Recorded>(&stored).unwrap(), it);
    }
}
