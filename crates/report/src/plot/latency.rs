//! One latency's histogram and percentile curve, with the variants laid over each other.

use super::axis::Axis;
use super::{Chart, Key, Line, Plot, readings};
use crate::column::Column;
use crate::soundness::missing;
use chatstorm_core::format::{duration, number};
use chatstorm_core::result::{Distribution, Samples, Unit};

const BINS: usize = 60;
/// Keeps a rounding error from tipping a quantile over into the next sample.
const HAIR: f64 = 1.0 + 1e-6;
const READ_AT: [f64; 12] =
    [10.0, 25.0, 50.0, 75.0, 90.0, 95.0, 99.0, 99.5, 99.9, 99.95, 99.99, 99.999];

pub(crate) fn charts(name: &str, columns: &[&Column]) -> Vec<Chart> {
    let sampled = columns.iter().filter_map(|&column| {
        let latency = column.run.latency.get(name).filter(|latency| latency.count > 0)?;
        let mut key = Key::from(column);
        if let Some((loss, true)) = missing(&column.run, name) {
            key.label += &format!(", without {loss}");
        }
        Some((key, latency))
    });
    let sampled: Vec<(Key, &Distribution)> = sampled.collect();
    let extremes = sampled.iter().flat_map(|(_, it)| [it.min_us as f64, it.max_us as f64]);
    let time = Axis::log(extremes, Unit::Microseconds);
    [histogram(name, &sampled, &time), percentiles(name, &sampled, &time)]
        .into_iter()
        .flatten()
        .collect()
}

fn histogram(name: &str, sampled: &[(Key, &Distribution)], time: &Axis) -> Option<Chart> {
    let line = |(key, latency): &(Key, &Distribution)| Line {
        shaded: true,
        ..Line::new(key.clone(), vec![outline(&shares(latency, time), time)])
    };
    let lines: Vec<Line> = sampled.iter().map(line).collect();
    let y = Axis::linear(super::heights(&lines), |share| number(share) + "%");
    let filled = |(key, latency): &(Key, &Distribution)| {
        let shares =
            shares(latency, time).into_iter().enumerate().filter(|(_, share)| *share > 0.0);
        Line::new(
            key.clone(),
            vec![shares.map(|(bin, share)| (edge(time, bin as f64 + 0.5), share)).collect()],
        )
    };
    let filled: Vec<Line> = sampled.iter().map(filled).collect();
    let readings = readings(
        &filled,
        time,
        |us| format!("about {}", duration(us as u64)),
        |share| number(share) + "%",
    );
    Plot { x: time.clone(), y, lines, flags: &[], readings }
        .chart(format!("{name}: histogram"), "Share of the samples, by latency on a log axis")
}

/// The percentage of the samples in each bin.
fn shares(latency: &Distribution, time: &Axis) -> [f64; BINS] {
    bins(latency, time).map(|samples| 100.0 * samples as f64 / latency.count as f64)
}

/// The samples in each of `N` equal parts of the axis.
pub(super) fn bins<const N: usize>(latency: &Distribution, time: &Axis) -> [u64; N] {
    let mut bins = [0; N];
    for bucket in latency.samples().histogram().iter_recorded() {
        let us = bucket.value_iterated_to().min(latency.max_us);
        let bin = (time.share(us as f64) * N as f64) as usize;
        bins[bin.min(N - 1)] += bucket.count_at_value();
    }
    bins
}

fn edge(time: &Axis, bin: f64) -> f64 {
    time.range.start * (time.range.end / time.range.start).powf(bin / BINS as f64)
}

/// The histogram's outline, from the first bin that has a sample to the last. It drops to the axis
/// at both ends.
fn outline(shares: &[f64; BINS], time: &Axis) -> Vec<(f64, f64)> {
    let edge = |bin: usize| edge(time, bin as f64);
    let first = shares.iter().position(|share| *share > 0.0).unwrap_or(0);
    let last = shares.iter().rposition(|share| *share > 0.0).unwrap_or(0);
    let steps =
        (first..=last).flat_map(|bin| [(edge(bin), shares[bin]), (edge(bin + 1), shares[bin])]);
    [(edge(first), 0.0)].into_iter().chain(steps).chain([(edge(last + 1), 0.0)]).collect()
}

fn percentiles(name: &str, sampled: &[(Key, &Distribution)], time: &Axis) -> Option<Chart> {
    // The axis counts nines: 1 is p90, 2 is p99.
    let most = sampled.iter().map(|(_, latency)| latency.count).max()?;
    let end = nines_of_maximum(most).max(1.0);
    let nines = (2..=end as usize).map(|n| (n as f64, format!("p99.{}", "9".repeat(n - 2))));
    let nines = nines.map(|(at, label)| (at, label.trim_end_matches('.').to_owned()));
    let ticks =
        [(2f64.log10(), "p50".to_owned()), (1.0, "p90".to_owned())].into_iter().chain(nines);
    let mut x = Axis { range: 0.0..end * 1.02, logarithmic: false, ticks: ticks.collect() };
    // Long labels need more room than the first three.
    x.ticks.retain(|(at, _)| end < 5.5 || *at < 3.0 || at % 2.0 == 0.0);

    let line = |(key, latency): &(Key, &Distribution)| {
        let largest = (nines_of_maximum(latency.count), latency.max_us as f64);
        let mut curve = curve(&latency.samples());
        curve.push(largest);
        Line::new(key.clone(), vec![curve, vec![largest]])
    };
    let at = |percent: f64| -(1.0 - percent / 100.0).log10();
    let usual = |(key, latency): &(Key, &Distribution)| {
        let (samples, within) =
            (latency.samples(), |it: &f64| at(*it) <= nines_of_maximum(latency.count));
        let point = |percent: f64| (at(percent), samples.quantile_us(percent / 100.0) as f64);
        Line::new(key.clone(), vec![READ_AT.into_iter().filter(within).map(point).collect()])
    };
    let name_of = |nines: f64| {
        READ_AT.iter().filter(|it| at(**it) == nines).map(|it| format!("p{it}")).collect()
    };
    let readings = readings(&sampled.iter().map(usual).collect::<Vec<_>>(), &x, name_of, |us| {
        duration(us as u64)
    });
    Plot { x, y: time.clone(), lines: sampled.iter().map(line).collect(), flags: &[], readings }
        .chart(format!("{name}: percentiles"), "Latency on a log axis; the marker is the maximum")
}

/// Of 100 samples, the p99 is the second largest, so the largest is drawn beyond it, at p99.5.
fn nines_of_maximum(count: u64) -> f64 {
    (2.0 * count as f64).log10()
}

fn curve(samples: &Samples) -> Vec<(f64, f64)> {
    let end = (samples.count() as f64).log10();
    // The steps are finest at the start, where most of the samples are.
    let nines = (0..=120).map(|step| end * (f64::from(step) / 120.0).powf(1.5));
    nines
        .map(|nines| (nines, samples.quantile_us(1.0 - 10f64.powf(-nines) * HAIR) as f64))
        .collect()
}
