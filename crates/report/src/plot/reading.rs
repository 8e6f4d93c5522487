//! The values that a chart shows under the pointer. CSS alone shows them, with no script.

use serde::Serialize;

use super::axis::Axis;
use super::{AREA, Line, SIZE};

/// Points closer than this share of the axis are shown in one reading.
const NEAR: f64 = 1.0 / 150.0;

/// A strip of the chart, placed in percent of its width.
#[derive(Serialize)]
pub(crate) struct Reading {
    left: f64,
    width: f64,
    /// Where the point is, in percent of the strip.
    at: f64,
    lines: Vec<String>,
}

impl Reading {
    /// The strip between two positions along the axis, each from 0 to 1.
    pub(super) fn new(from: f64, to: f64, lines: Vec<String>) -> Self {
        let percent = |share: f64| {
            let x = f64::from(AREA.x.start) + share * f64::from(AREA.x.end - AREA.x.start);
            (x * 1e4 / f64::from(SIZE.0)).round() / 100.0
        };
        let width = ((percent(to) - percent(from)) * 100.0).round() / 100.0;
        Self { left: percent(from), width, at: 50.0, lines }
    }
}

/// Makes a strip around each position where any line has a point.
pub(super) fn readings(
    lines: &[Line],
    x: &Axis,
    place: impl Fn(f64) -> String,
    value: impl Fn(f64) -> String,
) -> Vec<Reading> {
    let mut places: Vec<f64> = lines.iter().flat_map(Line::points).map(|(at, _)| at).collect();
    places.sort_by(f64::total_cmp);
    places.dedup_by(|next, kept| x.share(*next) - x.share(*kept) < NEAR);
    let reading = |(index, at): (usize, &f64)| {
        let here = x.share(*at);
        let read = |line: &Line| {
            let near =
                line.points().filter(|(other, _)| (0.0..NEAR).contains(&(x.share(*other) - here)));
            let (other, y) = near.min_by(|(a, _), (b, _)| a.total_cmp(b))?;
            let elsewhere = if place(other) == place(*at) {
                String::new()
            } else {
                format!(" at {}", place(other))
            };
            let whose =
                if lines.len() > 1 { format!("{}: ", line.key.label) } else { String::new() };
            Some(format!("{whose}{}{elsewhere}", value(y)))
        };
        let halfway =
            |other: Option<&f64>, end: f64| other.map_or(end, |it| (x.share(*it) + here) / 2.0);
        let from = halfway(index.checked_sub(1).map(|before| &places[before]), 0.0);
        let to = halfway(places.get(index + 1), 1.0);
        let text = [place(*at)].into_iter().chain(lines.iter().filter_map(read)).collect();
        Reading {
            at: (100.0 * (here - from) / (to - from)).round(),
            ..Reading::new(from, to, text)
        }
    };
    places.iter().enumerate().map(reading).collect()
}
