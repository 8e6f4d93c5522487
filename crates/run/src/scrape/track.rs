//! One metric over a run: its figures, and curves of bounded length.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use indexmap::IndexMap;
use prometheus_parse::{Sample, Value};

use super::page::{MAX_SAMPLES, Page};
use chatstorm_core::format;
use chatstorm_core::result::{Point, Series, Unit};
use chatstorm_scenario::plan::Selector;

const MAX_POINTS: usize = 256;
const MAX_PARTS: usize = 32;
/// Readings above this are ignored. Servers use them to mean "no limit", and their sums could
/// overflow to infinity, which JSON cannot store.
const LARGEST: f64 = u64::MAX as f64;
/// A rate over a shorter time than this is dominated by the counter's rounding.
const SHORTEST_RATE_US: u64 = 50_000;

/// A curve with a bounded number of points. As the run grows, neighbouring readings are merged: a
/// gauge keeps their peak, and a rate their mean.
#[derive(Default)]
struct Curve {
    points: Vec<Point>,
    /// Each point covers 2^`halvings` readings, except the last, which covers `in_last` so far.
    halvings: u32,
    in_last: u32,
}

impl Curve {
    fn add(&mut self, new: Point, is_rate: bool) {
        let join = |old: Point, readings: u32, new: Point| match is_rate {
            true => Point(new.0, old.1 + (new.1 - old.1) / f64::from(readings + 1)),
            false => Point(new.0, old.1.max(new.1)),
        };
        match self.points.last_mut().filter(|_| self.in_last < 1 << self.halvings) {
            Some(last) => *last = join(*last, self.in_last, new),
            None => {
                if self.points.len() == MAX_POINTS {
                    self.points =
                        self.points.chunks(2).map(|pair| join(pair[0], 1, pair[1])).collect();
                    self.halvings += 1;
                }
                self.points.push(new);
                self.in_last = 0;
            }
        }
        self.in_last += 1;
    }
}

/// The last value of each of a counter's label sets at one endpoint, keyed by a hash of the labels.
/// When `recent` is full it replaces `older`, so a label set is forgotten only after at least
/// [`MAX_SAMPLES`] others have been seen since it last appeared.
#[derive(Default)]
struct LastValues {
    recent: HashMap<u64, f64>,
    older: HashMap<u64, f64>,
    has_forgotten: bool,
}

impl LastValues {
    /// Replaces `older` if `recent` is full. Call this between pages, never within one.
    fn make_room(&mut self) {
        if self.recent.len() >= MAX_SAMPLES {
            self.has_forgotten |= !self.older.is_empty();
            self.older = std::mem::take(&mut self.recent);
        }
    }

    fn replace(&mut self, sample: &Sample, value: f64) -> Option<f64> {
        let (mut labels, mut hasher) = (Vec::from_iter(sample.labels.iter()), DefaultHasher::new());
        labels.sort();
        labels.hash(&mut hasher);
        let key = hasher.finish();
        self.recent.insert(key, value).or_else(|| self.older.remove(&key))
    }
}

pub(crate) struct Track {
    selector: Selector,
    is_counter: bool,
    /// A counter's previous values at each endpoint.
    before: HashMap<usize, LastValues>,
    /// When each endpoint was last read.
    read_us: HashMap<usize, u64>,
    series: Series,
    sum: f64,
    whole: Curve,
    parts: IndexMap<String, Curve>,
}

impl Track {
    pub(crate) fn new(selector: Selector) -> Self {
        Self {
            is_counter: false,
            series: Series {
                metric: selector.source.clone(),
                unit: selector.unit,
                ..Series::default()
            },
            before: HashMap::new(),
            read_us: HashMap::new(),
            sum: 0.0,
            whole: Curve::default(),
            parts: IndexMap::new(),
            selector,
        }
    }

    pub(crate) fn metric(&self) -> &str {
        &self.selector.metric
    }

    fn value_of(&self, sample: &Sample) -> Option<f64> {
        let Selector { metric, labels, unit, .. } = &self.selector;
        let selected = sample.metric == *metric
            && labels.iter().all(|(name, value)| sample.labels.get(name) == Some(value));
        let (Value::Counter(value) | Value::Gauge(value) | Value::Untyped(value)) = sample.value
        else {
            return None;
        };
        let value = if *unit == Unit::Microseconds { value * 1e6 } else { value };
        (selected && value.abs() <= LARGEST).then_some(value)
    }

    /// Adds one reading, from the pages of the endpoints that answered the scrape at `at_us`.
    pub(crate) fn add(&mut self, at_us: u64, pages: &[(usize, Page)]) {
        let mut now = IndexMap::<String, f64>::new();
        for (endpoint, page) in pages {
            let since_us = self.read_us.insert(*endpoint, at_us).map(|read_us| at_us - read_us);
            // The first page that has the metric settles its type for the run.
            let has_metric = || page.samples.iter().any(|sample| sample.metric == self.metric());
            if self.series.readings == 0 && now.is_empty() && !self.is_counter && has_metric() {
                self.is_counter = page.is_counter(self.metric());
            }
            self.before.entry(*endpoint).or_default().make_room();
            for sample in &page.samples {
                let Some(mut value) = self.value_of(sample) else { continue };
                if self.is_counter {
                    // A counter that has just appeared, or that has fallen because its process
                    // restarted, is counted from 0.
                    let before = self.before.entry(*endpoint).or_default().replace(sample, value);
                    let before = before.filter(|before| *before <= value);
                    let Some(since_us) = since_us else { continue };
                    value -= before.unwrap_or(0.0);
                    *self.series.total.get_or_insert(0.0) += value;
                    if since_us < SHORTEST_RATE_US && self.series.readings > 0 {
                        continue;
                    }
                    value *= 1e6 / since_us.max(1) as f64;
                }
                let part = self.selector.by.as_ref().and_then(|label| sample.labels.get(label));
                *now.entry(part.unwrap_or_default().to_owned()).or_default() += value;
            }
        }
        if now.is_empty() {
            return;
        }
        let (value, series) = (now.values().sum(), &mut self.series);
        series.max = if series.readings == 0 { value } else { series.max.max(value) };
        (series.last, series.readings, self.sum) = (value, series.readings + 1, self.sum + value);
        self.whole.add(Point(at_us, value), self.is_counter);
        for (part, value) in now.into_iter().filter(|(part, _)| !part.is_empty()) {
            if self.parts.len() < MAX_PARTS || self.parts.contains_key(&part) {
                self.parts.entry(part).or_default().add(Point(at_us, value), self.is_counter);
            }
        }
    }

    pub(crate) fn note(&self) -> Option<String> {
        let (name, most) = (&self.selector.name, format::count(MAX_SAMPLES as u64));
        self.before.values().any(|it| it.has_forgotten).then(|| {
            format!("The labels of the scraped series `{name}` kept changing. A set of labels that came back after {most} others was counted as new.")
        })
    }

    /// Returns the series with its name. `mask` hides secrets in the labels, which may hold the
    /// server's URLs.
    pub(crate) fn finish(mut self, mask: impl Fn(&str) -> String) -> (String, Series) {
        let read_for_us = self.read_us.values().copied().max().unwrap_or(0).max(1);
        let mean = match self.series.total {
            Some(total) => total * 1e6 / read_for_us as f64,
            None => self.sum / self.series.readings.max(1) as f64,
        };
        self.parts.sort_by(|a, _, b, _| (a.len(), a).cmp(&(b.len(), b)));
        let mut parts = IndexMap::new();
        for (place, (part, curve)) in (1..).zip(self.parts) {
            // Labels that differ only in a secret would look alike.
            let shown = mask(&part);
            let shown =
                if parts.contains_key(&shown) { format!("{shown} ({place})") } else { shown };
            parts.insert(shown, curve.points);
        }
        let (metric, points) = (mask(&self.series.metric), self.whole.points);
        (self.selector.name, Series { metric, mean, points, parts, ..self.series })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn follow(metric: &str, pages: impl IntoIterator<Item = String>) -> Series {
        let (name, source, labels) =
            (String::new(), String::new(), vec![("kind".into(), "read".into())]);
        let mut track = Track::new(Selector {
            name,
            source,
            metric: metric.into(),
            labels,
            by: Some("node".into()),
            unit: Unit::Count,
        });
        for (second, page) in (0..).zip(pages) {
            track.add(second * 1_000_000, &[(0, Page::read(&page, &[metric]).unwrap())]);
        }
        track.finish(|text| chatstorm_secrets::mask(text, [])).1
    }

    #[test]
    fn a_counter_counts_from_where_it_stood_through_new_labels_and_a_restart() {
        let line =
            |node, kind, value| format!("q_total{{node=\"{node}\",kind=\"{kind}\"}} {value}\n");
        let series = follow(
            "q_total",
            [
                line(1, "read", 500),
                line(1, "read", 510) + &line(1, "write", 99) + &line(2, "read", 5),
                line(1, "read", 3) + &line(2, "read", 5),
            ],
        );
        assert_eq!((series.total, series.max, series.mean), (Some(18.0), 15.0, 9.0));
        assert_eq!(series.parts["1"], [Point(1_000_000, 10.0), Point(2_000_000, 3.0)]);
    }

    #[test]
    fn what_a_server_reports_can_always_be_stored_and_holds_no_secret() {
        let line = |value| format!("g{{kind=\"read\",node=\"/in?token=hush\"}} {value}");
        let series = follow("g", ["1.7e308", "1.7e308", "NaN", "+Inf", "4"].map(line));
        assert_eq!((series.mean, series.max, series.readings), (4.0, 4.0, 1));
        assert_eq!(Vec::from_iter(series.parts.keys()), ["/in?token=***"]);
    }

    #[test]
    fn label_sets_are_remembered_through_an_absence_but_not_without_bound() {
        let sample = |id: usize| {
            Page::read(&format!("q{{id=\"{id}\"}} 1"), &["q"]).unwrap().samples.remove(0)
        };
        let (mut values, steady) = (LastValues::default(), sample(0));
        values.replace(&steady, 7.0);
        for page in 0..5 {
            values.make_room();
            for id in 1..=MAX_SAMPLES / 2 {
                values.replace(&sample(page * MAX_SAMPLES + id), 1.0);
            }
            assert!(page % 2 == 0 || values.replace(&steady, 7.0) == Some(7.0));
            assert!(values.recent.len() + values.older.len() <= 2 * MAX_SAMPLES + 2);
        }
        assert!(values.has_forgotten && values.replace(&sample(1), 1.0).is_none());
    }

    #[test]
    fn a_long_gauge_keeps_its_spike_in_few_points() {
        let series = follow(
            "lag",
            (0..2000).map(|at| format!("lag{{kind=\"read\"}} {}", if at == 701 { 90 } else { 1 })),
        );
        assert!(series.points.len() <= MAX_POINTS);
        assert_eq!(series.points.iter().filter(|point| point.1 == 90.0).count(), 1);
        assert_eq!(
            (series.total, series.max, series.last, series.readings),
            (None, 90.0, 1.0, 2000)
        );
    }
}
