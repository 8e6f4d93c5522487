//! A headline figure along the swept param, as a curve for each variant.

use indexmap::IndexSet;

use super::axis::{Axis, bounds, short};
use super::{Chart, Line, Plot, Points, heights};
use crate::report::column::{Column, grouped};
use crate::report::headline::Headline;
use crate::report::text::{shortened, visible};

pub fn chart(headline: &Headline, param: &str, columns: &[Column]) -> Option<Chart> {
    let values: IndexSet<&str> = columns.iter().filter_map(|it| it.value.as_deref()).collect();
    let (places, x) = places(&values);
    let curve = |variant: Vec<&Column>| {
        let point = |column: &&Column| {
            let place = places[values.get_index_of(column.value.as_deref()?)?];
            Some((place, headline.value(column).filter(|_| column.is_trusted())?))
        };
        let mut points: Points = variant.iter().filter_map(point).collect();
        points.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        let markers = points.iter().map(|point| vec![*point]);
        Line::new(variant[0], markers.chain([points.clone()]).collect())
    };
    let variants = grouped(columns, |column| column.style).into_iter();
    let lines: Vec<Line> = variants.filter(|it| headline.compares(it[0])).map(curve).collect();

    let (low, high) = bounds(heights(&lines));
    let mut caption = format!("By {param}");
    let y = if low >= 1.0 && high > low * 30.0 {
        caption += "; log axis";
        Axis::log(heights(&lines), headline.unit())
    } else {
        Axis::linear(heights(&lines), |value| short(value, headline.unit()))
    };
    if !columns.iter().all(Column::is_trusted) {
        caption += "; invalid and partial runs are left out";
    }
    Plot { x, y, lines, flags: &[] }.chart(headline.label.clone(), caption)
}

/// Numbers stand at their size, on a log axis if they span much. Other values stand evenly.
fn places(values: &IndexSet<&str>) -> (Vec<f64>, Axis) {
    let number = |value: &&str| value.parse().ok().filter(|number: &f64| number.is_finite());
    let numbers: Option<Vec<f64>> = values.iter().map(number).collect();
    let numeric = numbers.is_some();
    let places = numbers.unwrap_or_else(|| (0..values.len()).map(|index| index as f64).collect());
    let (low, high) = bounds(places.iter().copied());
    let logarithmic = numeric && low > 0.0 && high >= low * 8.0;
    let margin = if high > low { (high - low) / 25.0 } else { 1.0 };
    let range = if logarithmic { low / 1.15..high * 1.15 } else { low - margin..high + margin };
    let labels = values.iter().map(|value| shortened(&visible(value), 10));
    let mut ticks: Vec<(f64, String)> = places.iter().copied().zip(labels).collect();
    ticks.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    let longest = ticks.iter().map(|(_, label)| label.chars().count()).max().unwrap_or(0);
    (places, Axis { range, logarithmic, ticks }.thinned(0.022 * (longest + 1) as f64))
}
