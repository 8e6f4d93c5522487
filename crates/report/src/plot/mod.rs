//! Charts as SVG. Titles and legends are left to the page, since plotters only guesses text widths.

mod axis;
pub(crate) mod capacity;
mod heat;
pub(crate) mod latency;
mod reading;
pub(crate) mod sequence;
mod style;
pub(crate) mod sweep;
pub(crate) mod timeline;

use std::ops::Range;

use plotters::coord::Shift;
use plotters::prelude::*;
use serde::Serialize;

use self::axis::Axis;
pub(crate) use self::axis::bounds;
use self::reading::{Reading, readings};
pub(crate) use self::style::STYLES;
use self::style::Style;
use super::column::Column;

/// The drawing's size. It is twice the size at which it is shown, since plotters rounds to whole
/// units.
const SIZE: (u32, u32) = (1080, 500);
/// The part of the drawing that lies inside the axes.
const AREA: Area = Area { x: 146..1014, y: 34..448 };

struct Area {
    x: Range<u32>,
    y: Range<u32>,
}

#[derive(Serialize)]
pub(crate) struct Chart {
    pub title: String,
    pub caption: String,
    /// The only value that the page inserts without escaping. plotters has already escaped the text
    /// in it.
    pub svg: String,
    pub legend: Vec<Key>,
    pub readings: Vec<Reading>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Key {
    pub label: String,
    pub style: usize,
}

impl From<&Column<'_>> for Key {
    fn from(column: &Column) -> Self {
        Self { label: column.run.variant.clone(), style: column.style }
    }
}

type Points = Vec<(f64, f64)>;

struct Line {
    key: Key,
    /// Each stretch is a connected run of points, with a gap before the next. A stretch of one
    /// point is drawn as a marker.
    stretches: Vec<Points>,
    shaded: bool,
}

impl Line {
    fn new(key: impl Into<Key>, stretches: Vec<Points>) -> Self {
        Self { key: key.into(), stretches, shaded: false }
    }

    /// One curve from left to right, with a marker on each point.
    fn marked(key: impl Into<Key>, mut points: Points) -> Self {
        points.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        let markers = points.iter().map(|point| vec![*point]);
        Self::new(key, markers.chain([points.clone()]).collect())
    }

    fn points(&self) -> impl Iterator<Item = (f64, f64)> {
        self.stretches.iter().flatten().copied()
    }
}

fn heights(lines: &[Line]) -> impl Iterator<Item = f64> {
    lines.iter().flat_map(Line::points).map(|(_, y)| y)
}

/// A labelled vertical line.
#[derive(Clone)]
struct Flag {
    at: f64,
    label: String,
    style: usize,
}

struct Plot<'a> {
    x: Axis,
    y: Axis,
    lines: Vec<Line>,
    flags: &'a [Flag],
    readings: Vec<Reading>,
}

impl Plot<'_> {
    /// None if there is nothing to draw.
    fn chart(mut self, title: String, caption: impl Into<String>) -> Option<Chart> {
        self.lines.retain(|line| line.stretches.iter().any(|stretch| !stretch.is_empty()));
        (!self.lines.is_empty()).then(|| self.framed(title, caption.into()))
    }

    fn framed(self, title: String, caption: String) -> Chart {
        let mut svg = String::new();
        self.draw(SVGBackend::with_string(&mut svg, SIZE).into_drawing_area())
            .expect("writing to memory cannot fail");
        let legend = self.lines.into_iter().map(|line| line.key).collect();
        Chart { title, caption, svg, legend, readings: self.readings }
    }

    fn draw(&self, area: DrawingArea<SVGBackend, Shift>) -> Result<(), Box<dyn std::error::Error>> {
        let mut chart = ChartBuilder::on(&area)
            .margin_top(AREA.y.start)
            .margin_right(SIZE.0 - AREA.x.end)
            .x_label_area_size(SIZE.1 - AREA.y.end)
            .y_label_area_size(AREA.x.start)
            .build_cartesian_2d(self.x.clone(), self.y.clone())?;
        chart
            .configure_mesh()
            .set_all_tick_mark_size(8)
            .axis_style(TRANSPARENT)
            .label_style(("sans-serif", 28))
            .draw()?;

        for flag in self.flags {
            let (bottom, top) = ((flag.at, self.y.range.start), (flag.at, self.y.range.end));
            let colour = Style::nth(flag.style).colour();
            chart.draw_series([PathElement::new([bottom, top], colour.stroke_width(1))])?;
            let half_width = 6 * flag.label.len() as i32;
            let label = Text::new(flag.label.clone(), (-half_width, -28), ("sans-serif", 28));
            chart.draw_series([EmptyElement::at(top) + label])?;
        }
        for line in &self.lines {
            let style = Style::nth(line.key.style);
            for stretch in &line.stretches {
                if line.shaded {
                    chart.draw_series([Polygon::new(stretch.clone(), style.colour().mix(0.14))])?;
                }
                if let [point] = stretch[..] {
                    chart.draw_series([
                        EmptyElement::at(point) + Polygon::new(style.marker, style.colour())
                    ])?;
                } else {
                    chart.draw_series([PathElement::new(
                        stretch.clone(),
                        style.colour().stroke_width(2),
                    )])?;
                }
            }
        }
        Ok(area.present()?)
    }
}
