//! A latency's whole distribution over time, which shows the second hump that percentiles hide.

use std::fmt::Write;

use super::axis::Axis;
use super::{AREA, Chart, Flag, Plot, Reading};
use crate::column::Column;
use crate::text::counted;
use chatstorm_core::format::{count, duration};
use chatstorm_core::result::{Distribution, Unit};

const ROWS: usize = 32;
/// Shades of one colour, so that the map can be read without colour vision.
const SHADES: usize = 6;

/// A heat map for each variant, all with the same axes.
pub(super) fn maps(name: &str, columns: &[&Column], time: &Axis, flags: &[Flag]) -> Vec<Chart> {
    let sampled = |column: &Column| -> Vec<(f64, f64, Distribution)> {
        let width = column.run.timeline.interval_us as f64;
        let intervals = column.run.timeline.intervals.iter().zip(0..);
        let span = |index: u32, it: &Distribution| {
            (f64::from(index) * width, f64::from(index + 1) * width, it.clone())
        };
        intervals.filter_map(|(it, index)| Some(span(index, it.latency.get(name)?))).collect()
    };
    let all: Vec<_> = columns.iter().map(|column| sampled(column)).collect();
    let extremes = all.iter().flatten().flat_map(|(.., it)| [it.min_us as f64, it.max_us as f64]);
    let y = Axis::log(extremes, Unit::Microseconds);

    let map = |(column, intervals): (&&Column, &Vec<(f64, f64, Distribution)>)| {
        let cells: Vec<[u64; ROWS]> =
            intervals.iter().map(|(.., it)| super::latency::bins(it, &y)).collect();
        let filled = || cells.iter().flatten().copied().filter(|samples| *samples > 0);
        let (least, most) = (filled().min()?, filled().max()?);
        let above_least = |samples: u64| (samples as f64 / least as f64).ln();
        let reading = |(from, to, it): &(f64, f64, Distribution)| {
            let times = [("p50", it.p50_us), ("p99", it.p99_us), ("max", it.max_us)];
            let mut lines = vec![format!("{} to {}", duration(*from as u64), duration(*to as u64))];
            lines.push(counted(it.count, "sample"));
            lines.extend(times.map(|(word, us)| format!("{word}: {}", duration(us))));
            Reading::new(time.share(*from), time.share(*to), lines)
        };
        let readings = intervals.iter().map(reading).collect();
        let flags: Vec<Flag> =
            flags.iter().filter(|flag| flag.style == column.style).cloned().collect();
        let whose = if columns.len() > 1 {
            format!(" of “{}”", column.run.variant)
        } else {
            String::new()
        };
        let caption = format!(
            "Samples by when they ended, from {} (faint) to {} (solid); log scales",
            count(least),
            count(most)
        );
        let plot =
            Plot { x: time.clone(), y: y.clone(), lines: Vec::new(), flags: &flags, readings };
        let mut chart = plot.framed(format!("{name}: heat map{whose}"), caption);

        let mut shades: [String; SHADES] = Default::default();
        let (width, height) =
            (f64::from(AREA.x.end - AREA.x.start), f64::from(AREA.y.end - AREA.y.start));
        let across = |at: f64| (f64::from(AREA.x.start) + time.share(at) * width).round();
        let up = |row: usize| (f64::from(AREA.y.end) - row as f64 * height / ROWS as f64).round();
        for ((from, to, _), rows) in intervals.iter().zip(&cells) {
            for (row, samples) in rows.iter().enumerate().filter(|(_, samples)| **samples > 0) {
                let share =
                    if most > least { above_least(*samples) / above_least(most) } else { 1.0 };
                let path = &mut shades[(share * (SHADES - 1) as f64).round() as usize];
                let (left, right) = (across(*from), across(*to));
                write!(path, "M{left} {}H{right}V{}H{left}z", up(row), up(row + 1))
                    .expect("it is memory");
            }
        }
        let paths = shades.iter().zip(1..).map(|(path, shade)| {
            let opacity = (f64::from(shade) / SHADES as f64).powf(1.2);
            format!("<path class=\"heat\" opacity=\"{opacity:.2}\" d=\"{path}\"/>")
        });
        chart.svg = chart.svg.replace("</svg>", &(paths.collect::<String>() + "</svg>"));
        Some(chart)
    };
    columns.iter().zip(&all).filter_map(map).collect()
}
