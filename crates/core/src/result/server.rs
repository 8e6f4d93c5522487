//! The server's own metrics, scraped from its Prometheus endpoint.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    #[default]
    Count,
    Microseconds,
    Bytes,
}

/// Microseconds since the run began, and the value then.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point(pub u64, pub f64);

/// One metric, summed over its labels and over the endpoints that were scraped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Series {
    /// The selector that the scenario gave.
    pub metric: String,
    /// Seconds are stored as microseconds, so 1,000,000 of CPU time per second is one core.
    pub unit: Unit,
    /// For a Prometheus counter, what it gained over the run; its other figures are then rates
    /// per second. None for a gauge.
    pub total: Option<f64>,
    pub max: f64,
    pub mean: f64,
    pub last: f64,
    /// How many readings the figures rest on.
    pub readings: u64,
    /// Empty if the server never gave this metric, and then no figure means anything.
    pub points: Vec<Point>,
    /// A separate curve for each value of the label that the scenario named in `by`.
    pub parts: IndexMap<String, Vec<Point>>,
}

impl Series {
    /// Merges in the figures of another round. The curves remain those of the first round that has
    /// any.
    pub fn merge(&mut self, other: &Series) {
        if self.points.is_empty() {
            *self = other.clone();
        } else if !other.points.is_empty() {
            self.total = self.total.zip(other.total).map(|(ours, theirs)| ours + theirs);
            self.max = self.max.max(other.max);
            self.last = other.last;
            self.readings += other.readings;
            let share = other.readings as f64 / self.readings.max(1) as f64;
            self.mean += (other.mean - self.mean) * share;
        }
    }
}
