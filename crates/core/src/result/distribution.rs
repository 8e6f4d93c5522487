//! A finished latency distribution: its usual figures, and the whole histogram.

use data_encoding::BASE64;
use hdrhistogram::Histogram;
use hdrhistogram::iterators::IterationValue;
use hdrhistogram::serialization::{Deserializer, Serializer, V2DeflateSerializer};
use serde::{Deserialize, Serialize};

/// The largest latency that a histogram holds: one day. Longer samples are counted in the last
/// bucket, and `max_us` stays exact.
pub const MAX_LATENCY_US: u64 = 86_400_000_000;

#[derive(Clone, Copy, Debug)]
pub enum Precision {
    /// Three significant digits, for a whole run.
    Run = 3,
    /// Two significant digits, for one interval of a timeline.
    Interval = 2,
}

/// A histogram that is still being recorded into. The minimum, maximum and sum are kept beside it,
/// because its buckets would round them.
#[derive(Clone, Debug)]
pub struct Samples {
    histogram: Histogram<u64>,
    min_us: u64,
    max_us: u64,
    sum_us: u64,
}

/// [`Samples`] without the empty buckets, small enough to send between threads or machines many
/// times a second.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sparse {
    buckets: Vec<(u64, u64)>,
    min_us: u64,
    max_us: u64,
    sum_us: u64,
}

impl Samples {
    pub fn new(precision: Precision) -> Self {
        // Every histogram has the same fixed bounds, because a deserialised one cannot resize when
        // another is added to it.
        let histogram = Histogram::new_with_bounds(1, MAX_LATENCY_US, precision as u8)
            .expect("the bounds are valid");
        Self { histogram, min_us: u64::MAX, max_us: 0, sum_us: 0 }
    }

    #[inline]
    pub fn record(&mut self, us: u64, times: u64) {
        self.histogram.saturating_record_n(us, times);
        self.min_us = self.min_us.min(us);
        self.max_us = self.max_us.max(us);
        self.sum_us = self.sum_us.saturating_add(us.saturating_mul(times));
    }

    pub fn sparse(&self) -> Sparse {
        // Each bucket's value is clamped to the minimum and maximum that were recorded, so that a
        // coarser histogram puts it in the same bucket as the original samples.
        let bucket = |it: IterationValue<u64>| {
            (self.exact_range(it.value_iterated_to()), it.count_at_value())
        };
        let buckets = self.histogram.iter_recorded().map(bucket).collect();
        Sparse { buckets, min_us: self.min_us, max_us: self.max_us, sum_us: self.sum_us }
    }

    pub fn add(&mut self, other: &Sparse) {
        for (value, count) in &other.buckets {
            self.histogram.saturating_record_n(*value, *count);
        }
        self.min_us = self.min_us.min(other.min_us);
        self.max_us = self.max_us.max(other.max_us);
        self.sum_us = self.sum_us.saturating_add(other.sum_us);
    }

    pub fn clear(&mut self) {
        self.histogram.reset();
        (self.min_us, self.max_us, self.sum_us) = (u64::MAX, 0, 0);
    }

    pub fn count(&self) -> u64 {
        self.histogram.len()
    }

    pub fn histogram(&self) -> &Histogram<u64> {
        &self.histogram
    }

    /// The value at a quantile from 0 to 1, clamped to the recorded minimum and maximum.
    pub fn quantile_us(&self, quantile: f64) -> u64 {
        self.exact_range(self.histogram.value_at_quantile(quantile))
    }

    fn exact_range(&self, us: u64) -> u64 {
        us.max(self.min_us).min(self.max_us)
    }

    pub fn finish(&self) -> Distribution {
        let mut encoded = Vec::new();
        V2DeflateSerializer::new()
            .serialize(&self.histogram, &mut encoded)
            .expect("writing to memory cannot fail");
        Distribution {
            count: self.count(),
            min_us: self.min_us.min(self.max_us),
            mean_us: self.sum_us.checked_div(self.count()).unwrap_or(0),
            p50_us: self.quantile_us(0.5),
            p90_us: self.quantile_us(0.9),
            p99_us: self.quantile_us(0.99),
            p999_us: self.quantile_us(0.999),
            max_us: self.max_us,
            sum_us: self.sum_us,
            hdr: Encoded(BASE64.encode(&encoded)),
        }
    }
}

/// A finished histogram and its usual statistics. If `count` is 0, they are all 0 and meaningless.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Distribution {
    pub count: u64,
    pub min_us: u64,
    pub mean_us: u64,
    pub p50_us: u64,
    pub p90_us: u64,
    pub p99_us: u64,
    pub p999_us: u64,
    pub max_us: u64,
    pub sum_us: u64,
    hdr: Encoded,
}

impl Default for Distribution {
    fn default() -> Self {
        Samples::new(Precision::Run).finish()
    }
}

impl Distribution {
    pub fn samples(&self) -> Samples {
        let histogram = decode(&self.hdr.0).expect("checked when it was read");
        let min_us = if self.count == 0 { u64::MAX } else { self.min_us };
        Samples { histogram, min_us, max_us: self.max_us, sum_us: self.sum_us }
    }

    pub fn merge(&mut self, other: &Distribution) {
        let mut samples = self.samples();
        samples.add(&other.samples().sparse());
        *self = samples.finish();
    }
}

/// HdrHistogram's compressed V2 encoding, in base64. The text is checked when it is deserialised,
/// so decoding it later cannot fail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
struct Encoded(String);

impl TryFrom<String> for Encoded {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        decode(&text).map(|_| Self(text)).ok_or("`hdr` is not an encoded histogram")
    }
}

fn decode(text: &str) -> Option<Histogram<u64>> {
    let bytes = BASE64.decode(text.as_bytes()).ok()?;
    Deserializer::new().deserialize(&mut bytes.as_slice()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(us: u64, times: u64) -> Distribution {
        let mut samples = Samples::new(Precision::Run);
        samples.record(us, times);
        samples.finish()
    }

    #[test]
    fn merging_adds_histograms_and_never_averages_percentiles() {
        let mut merged = of(10_000, 900);
        merged.merge(&of(500_000, 100));
        assert_eq!((merged.count, merged.min_us, merged.max_us), (1000, 10_000, 500_000));
        assert!((10_000..10_010).contains(&merged.p50_us));
        assert_eq!((merged.p99_us, merged.mean_us), (500_000, 59_000));
    }

    #[test]
    fn an_empty_side_changes_nothing() {
        let mut merged = Distribution::default();
        assert_eq!((merged.count, merged.min_us, merged.p99_us), (0, 0, 0));
        merged.merge(&of(123_456, 3));
        assert_eq!(merged, of(123_456, 3));
    }

    #[test]
    fn the_maximum_stays_exact_past_the_last_bucket() {
        assert_eq!(of(MAX_LATENCY_US * 3, 1).max_us, MAX_LATENCY_US * 3);
    }

    #[test]
    fn a_damaged_histogram_is_refused_when_read() {
        let stored = serde_json::to_string(&of(5, 1)).unwrap();
        assert!(stored.contains("HISTF"));
        assert!(serde_json::from_str::<Distribution>(&stored.replace("HISTF", "AAAAA")).is_err());
    }
}
