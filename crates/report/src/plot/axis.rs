//! Axes with round, labelled ticks. An axis never has zero width, whatever the data.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use chatstorm_core::format::{duration, number, quantity};
use chatstorm_core::result::Unit;

#[derive(Clone)]
pub(crate) struct Axis {
    pub range: Range<f64>,
    pub logarithmic: bool,
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    /// A linear axis that includes 0 and every value.
    pub(crate) fn linear(values: impl Iterator<Item = f64>, label: impl Fn(f64) -> String) -> Self {
        let (low, high) = bounds(values.chain([0.0]));
        // A decaying average can end on a number too small to divide into steps.
        let (low, high) = if high - low > 1e-12 { (low, high) } else { (0.0, 1.0) };
        let step = round_up(high / 5.0 - low / 5.0);
        let (first, last) = ((low / step).floor() as i32, (high / step).ceil() as i32);
        let ticks = (first..=last).map(|n| f64::from(n) * step).map(|at| (at, label(at))).collect();
        Self { range: f64::from(first) * step..f64::from(last) * step, logarithmic: false, ticks }
    }

    /// Values below 1 are drawn at 1.
    pub(crate) fn log(values: impl Iterator<Item = f64>, unit: Unit) -> Self {
        let (low, high) = bounds(values.map(|value| value.max(1.0)));
        let (low, high) = if low <= high { (low, high) } else { (1.0, 1.0) };
        let round =
            || (0..20).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)));
        let start = round().rfind(|at| *at < low).unwrap_or(1.0);
        let end = round().find(|at| *at > high).unwrap_or(high * 2.0);
        let inside = |at: &f64| (start..=end).contains(at);
        let mut strides = [1, 3, 6, 12]
            .into_iter()
            .map(|stride| round().step_by(stride).filter(inside).collect());
        let ticks: Vec<f64> = strides.find(|ticks: &Vec<f64>| ticks.len() <= 7).unwrap_or_default();
        let ticks = ticks.into_iter().map(|at| (at, short(at, unit))).collect();
        Self { range: start..end, logarithmic: true, ticks }
    }

    /// A log axis if the values cover a wide range, or else a linear one.
    pub(crate) fn fitting(values: &[f64], unit: Unit) -> Self {
        let values = values.iter().copied();
        match bounds(values.clone()) {
            (low, high) if low >= 1.0 && high > low * 30.0 => Self::log(values, unit),
            _ => Self::linear(values, |value| short(value, unit)),
        }
    }

    /// The time since the run began.
    pub(crate) fn elapsed(end_us: u64) -> Self {
        let end = end_us.max(1000) as f64;
        let clock = [15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0].map(|seconds| seconds * 1e6);
        let step = match end / 6.0 {
            least if least <= 10e6 => round_up(least),
            least => clock
                .into_iter()
                .find(|step| *step >= least)
                .unwrap_or(round_up(least / 3600e6).ceil() * 3600e6),
        };
        let ticks = (0..=(end / step) as u32).map(|n| f64::from(n) * step);
        let label = |at: f64| if at == 0.0 { "0".to_owned() } else { duration(at as u64) };
        Self {
            range: 0.0..end,
            logarithmic: false,
            ticks: ticks.map(|at| (at, label(at))).collect(),
        }
    }

    /// How far along the axis a value lies, from 0 to 1.
    pub(crate) fn share(&self, value: f64) -> f64 {
        let scaled = |value: f64| if self.logarithmic { value.ln() } else { value };
        let Range { start, end } = self.range;
        (scaled(value.max(start).min(end)) - scaled(start)) / (scaled(end) - scaled(start))
    }

    /// Drops each tick that is closer than `gap` to the previous one. `gap` is a share of the axis.
    pub(crate) fn thinned(mut self, gap: f64) -> Self {
        let mut ticks = std::mem::take(&mut self.ticks);
        ticks.dedup_by(|(next, _), (kept, _)| (self.share(*next) - self.share(*kept)).abs() < gap);
        Self { ticks, ..self }
    }
}

/// A label that fits beside an axis: "200k", "1,000 s".
pub(crate) fn short(value: f64, unit: Unit) -> String {
    match unit {
        _ if value == 0.0 => "0".to_owned(),
        Unit::Microseconds if value > 100e6 => number(value / 1e6) + " s",
        Unit::Count if value.abs() >= 1e9 => number(value / 1e9) + "G",
        Unit::Count if value.abs() >= 1e6 => number(value / 1e6) + "M",
        Unit::Count if value.abs() >= 1e4 => number(value / 1e3) + "k",
        _ => quantity(value, unit),
    }
}

pub(crate) fn bounds(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let finite = values.filter(|value| value.is_finite());
    finite.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)))
}

/// The next of 1, 2, 5, 10, 20 and so on.
fn round_up(value: f64) -> f64 {
    let power = 10f64.powf(value.log10().floor());
    [1.0, 2.0, 5.0]
        .map(|digit| digit * power)
        .into_iter()
        .find(|round| *round >= value)
        .unwrap_or(10.0 * power)
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (from, to): (i32, i32)) -> i32 {
        from + (self.share(*value) * f64::from(to - from)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let ticks = self.ticks.iter().map(|(at, _)| *at);
        if hint.weight().allow_light_points() { Vec::new() } else { ticks.collect() }
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks
            .iter()
            .find(|(at, _)| at == value)
            .map_or(String::new(), |(_, label)| label.clone())
    }
}
